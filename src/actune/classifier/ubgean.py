"""UBGEAN on one of ACT's branches, for several sets of labels at once."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.classifier.examples import Examples
from actune.papers.evaluation.linear import adam_on
from actune.papers.losses.linear_ubgean import Problems, ubgean_gradient

STEPS, RATE = 40, 0.01
Classifier = Literal["ubgean", "label term", "templates"]


class Lesson(NamedTuple):
    """What one branch learns from, for one head."""

    rows: np.ndarray  # the labelled ones
    examples: Examples
    views: Tensor  # of those: (1 + views, rows, dim)
    seen: Tensor  # the places in the pool that it may learn from
    paired: Tensor  # those of them whose partners it may learn from too


def fit_branch(lessons: list[Lesson], pool: Tensor, classifier: Classifier, beta: float) -> list[tuple[Tensor, Tensor]]:
    """Gives each lesson a weight (dim, classes) and a bias. `pool` has the clean images, and then their partners."""
    if classifier == "templates":  # ACT's Algorithm 2: the mean embedding of a class's images and their views
        means = [each.views.mean(0).T @ F.normalize(each.examples.marks, p=1, dim=0) for each in lessons]
        return [(mean, mean.new_zeros(mean.shape[1])) for mean in means]
    starts = [each.examples.start(each.views, pool[0].index_select(0, each.seen)) for each in lessons]
    weights, centres = map(list, zip(*starts, strict=True))
    if len(pool) > 1:
        outputs = max(weight.shape[2] for weight in weights)
        first = torch.cat([F.pad(weight, (0, outputs - weight.shape[2])) for weight in weights])
        problems = _problems(lessons, pool, torch.cat(centres), outputs, beta if classifier == "ubgean" else 0)
        weights = list(_descend(first, problems, lessons[0].examples.scale).split([len(each) for each in centres]))
    return [each.examples.as_layer(*found) for each, *found in zip(lessons, weights, centres, strict=True)]


def _problems(lessons: list[Lesson], pool: Tensor, centres: Tensor, outputs: int, beta: float) -> Problems:
    rows, start = np.unique(np.concatenate([each.rows for each in lessons])), 0
    labelled = pool.new_empty(len(lessons[0].views), len(rows), pool.shape[2])
    targets, absent = pool.new_zeros(len(centres), outputs, len(rows)), pool.new_zeros(len(centres), outputs)
    pool_weights = pool.new_zeros(len(centres), pool.shape[1])
    for own_rows, examples, views, _, paired in lessons:
        places, term = torch.from_numpy(np.searchsorted(rows, own_rows)).to(pool.device), examples.label_term
        own = slice(start, start := start + len(term))
        labelled[:, places], targets[own, : term.shape[1], places] = views, term
        pool_weights[own, paired], absent[own, term.shape[1] :] = beta / max(1, len(paired)), -torch.inf
    return Problems(labelled, targets, pool if beta else pool[:, :0], pool_weights, centres, absent)


def _descend(start: Tensor, problems: Problems, scale: float) -> Tensor:
    """Fits cosine classifiers (classifiers, dim, outputs) by the label term and the consistency term."""
    weight = start.mT.contiguous()
    step = adam_on(weight)
    for _ in range(STEPS):
        lengths = weight.norm(dim=2, keepdim=True).clamp(min=1e-12)
        unit = weight / lengths
        gradient = scale * ubgean_gradient(scale * unit, problems)
        step((gradient - unit * (gradient * unit).sum(2, keepdim=True)) / lengths, RATE)
    return F.normalize(weight, dim=2).mT
