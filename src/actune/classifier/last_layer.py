"""The one linear layer that is exported. It learns from all labels, and from the guesses of all other evidence."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.classifier.cases import Case
from actune.classifier.ridge import ridge_solver, solve_ridge
from actune.data.features import runs

LOGIT_SCALE = 10
LABEL_WEIGHT = 5  # against a guess
# The factor of the branches' logits in a guess: alone, beside good names, and if they have seen no real label.
SHARPENING, BESIDE_NAMES, OF_STAND_INS = 2.0, 0.7, 0.3
# A class with few images drifts in further rounds, so it takes so many guesses of each class to allow one.
GUESSES_FOR_A_ROUND, MOST_ROUNDS, SETTLED = 20, 20, 0.003
RARE = 0.3  # of the mean class. A smaller one keeps its first guesses, since it would draw in more with each round
RESHARPENING = 1.5  # in those rounds. Good names sharpen the guesses enough
LEAST_MASS = 0.2  # against the mean, of a class that has no labels
NAMES_KEPT = 0.8  # the weight of the names beside this layer, which has already learnt from their guesses
LABELS_TO_HALVE, LEAST_KEPT = 5, 0.5  # labels of each class that halve that weight, and the least that they leave
# With several classes an image:
RIDGE_OF_SEVERAL = 5
MOST_PLACED = 4000  # labels that the logits are placed by
TYPICAL_LOGIT, LEAST_GAP = 7, 1
CLASSES_OF_AN_IMAGE = 1.2  # while nothing else says so


class Layer(NamedTuple):
    weight: Tensor  # (dim, classes), on the branches
    bias: Tensor
    of_names: Tensor  # (classes,): how much of the names' logits is added


class Evidence(NamedTuple):
    """What a last layer learns from, beside the labels. The functions take rows."""

    guessed: np.ndarray  # the rows without a label
    embed: Callable[[np.ndarray], Tensor]
    weight: Tensor  # (dim, classes): the branches' classifiers, which are 0 for a class that they have not learnt
    bias: Tensor
    learnt: Tensor  # whether they have, for each class
    names: Callable[[np.ndarray], Tensor] | None = None  # their logits, at their weight
    weight_of_names: float = 0


def for_one_class(case: Case, evidence: Evidence) -> Layer:
    """Fits ridge regression to the labels and the guesses, in which a rare class counts as much as a common one.

    Then it guesses again with that fit, for some rounds. The images keep their first weights, so a round costs little.
    """
    embedded, classes, device = evidence.embed(evidence.guessed), case.classes, evidence.bias.device
    names = evidence.names(evidence.guessed) if evidence.names else embedded.new_zeros(len(embedded), classes)
    sharpening = SHARPENING + evidence.weight_of_names * (BESIDE_NAMES - SHARPENING) if len(case.rows) else OF_STAND_INS
    guesses = _with_names(sharpening * (embedded @ evidence.weight + evidence.bias), names, evidence.learnt).softmax(1)
    counts = torch.from_numpy(np.bincount(case.truth, minlength=classes)).to(device)

    def evening(guesses: Tensor) -> Tensor:
        """A class that has only a name may not be there at all, so a few faint guesses must not be made much of."""
        masses = (LABEL_WEIGHT * counts + guesses.sum(0)).clamp(min=1)
        return masses.mean() / torch.where(counts > 0, masses, masses.clamp(min=LEAST_MASS * masses.mean()))

    def labelled(weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for run in runs(np.arange(len(case.rows))):
            truth = torch.from_numpy(case.truth[run]).to(device)
            roots, inputs = weights[truth, None].sqrt(), F.pad(evidence.embed(case.rows[run]), (0, 1), value=1)
            yield inputs.mul_(roots), roots * (F.one_hot(truth, classes) - 1 / classes)

    first_evening = evening(guesses)
    roots, is_few = (guesses @ first_evening)[:, None].sqrt(), len(embedded) + len(case.rows) <= len(evidence.weight)
    inputs = F.pad(embedded, (0, 1), value=1).mul_(roots)
    solve = ridge_solver(inputs, labelled(LABEL_WEIGHT * first_evening), is_few)
    kept = NAMES_KEPT * max(LEAST_KEPT, 1 / (1 + len(case.rows) / classes / LABELS_TO_HALVE))
    sharpening = RESHARPENING + evidence.weight_of_names * (1 - RESHARPENING)
    is_common = first_evening < 1 / RARE
    for _ in range(np.clip(round(len(embedded) / classes / GUESSES_FOR_A_ROUND), 1, MOST_ROUNDS)):
        solution = LOGIT_SCALE * solve(roots * (F.normalize(guesses * evening(guesses), p=1) - 1 / classes))
        logits = (sharpening * (inputs @ solution / roots + kept * names)).masked_fill(~is_common, -torch.inf)
        before, guesses = (
            guesses,
            torch.where(is_common, logits.softmax(1) * (guesses * is_common).sum(1, True), guesses),
        )
        if (guesses - before).abs().sum() <= SETTLED * len(guesses):
            break
    return Layer(solution[:-1], solution[-1], torch.full_like(evidence.bias, kept))


def _with_names(logits: Tensor, names: Tensor, learnt: Tensor) -> Tensor:
    """Adds the two. Where the branches have not learnt a class, the names alone say how likely it is."""
    if not learnt.any():
        return names
    joint = (logits + names)[:, learnt].log_softmax(1) + names[:, learnt].logsumexp(1, keepdim=True)
    return names.index_copy(1, learnt.nonzero()[:, 0], joint)


def for_any_classes(case: Case, evidence: Evidence) -> Layer:
    """Fits one ridge regression for all classes, and then makes a logit of each class's output."""
    placed = np.linspace(0, len(case.rows), min(len(case.rows), MOST_PLACED), endpoint=False).astype(int)
    rows, marks = np.concatenate([case.rows[placed], evidence.guessed]), torch.from_numpy(case.truth).to(evidence.bias)
    embedded = evidence.embed(rows)
    names = evidence.names(rows) if evidence.names else embedded.new_zeros(len(rows), case.classes)
    prior = names.sigmoid() if evidence.names else None
    scores = (1 if len(case.rows) else OF_STAND_INS) * embedded @ evidence.weight + names
    scale, shift = as_logits(scores, marks[placed], prior)

    def batches() -> Iterator[tuple[Tensor, Tensor]]:
        yield F.pad(embedded[len(placed) :], (0, 1), value=1), (scale * scores + shift)[len(placed) :].sigmoid()
        for run in runs(np.arange(len(case.rows))):
            inputs = F.pad(evidence.embed(case.rows[run]), (0, 1), value=1)
            yield LABEL_WEIGHT**0.5 * inputs, LABEL_WEIGHT**0.5 * marks[run]

    is_few = len(evidence.guessed) + len(case.rows) <= len(evidence.weight)
    weight = LOGIT_SCALE * solve_ridge(batches(), is_few, RIDGE_OF_SEVERAL)[:-1]
    scale, shift = as_logits(embedded @ weight + NAMES_KEPT * names, marks[placed], prior)
    return Layer(scale * weight, shift, scale * NAMES_KEPT)


def as_logits(scores: Tensor, marks: Tensor, prior: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Gives each class the scale and shift that put its images at the typical logit, and the others as far below 0.

    The first rows of `scores` have the `marks`. The guesses in `prior` count as one more image on each side, so a class
    needs no label. Without those, the images with the highest scores stand in.
    """
    if prior is None:
        share = min(0.5, CLASSES_OF_AN_IMAGE / scores.shape[1])
        prior = (scores >= scores.quantile(1 - share, 0)).to(scores)

    def mean(known: Tensor, guessed: Tensor) -> Tensor:
        stand_in = (F.normalize(guessed.clamp(min=1e-9), p=1, dim=0) * scores).sum(0)
        return ((known * scores[: len(known)]).sum(0) + stand_in) / (known.sum(0) + 1)

    high, low = mean(marks, prior), mean(1 - marks, 1 - prior)
    scale = 2 * TYPICAL_LOGIT / (high - low).clamp(min=LEAST_GAP)
    shares = (marks.sum(0) + 2 * prior.mean(0)) / (len(marks) + 2)
    return scale, shares.logit(1e-4) - scale * (high + low) / 2
