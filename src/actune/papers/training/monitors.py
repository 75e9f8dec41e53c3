"""Monitors watch training: they add figures to its curves, and warn. They never change the weights."""

import math
from collections.abc import Callable

import numpy as np
import torch

from actune.data.imageset import ImageSet
from actune.data.splits import stratified_sample
from actune.models.model import Model
from actune.papers.evaluation.diagnostics import effective_rank
from actune.papers.evaluation.features import apply_frozen, top1
from actune.papers.evaluation.knn import votes
from actune.papers.training.objectives.base import Objective
from actune.papers.training.objectives.pretraining import Pretraining
from actune.papers.training.settings import PretrainSettings
from actune.progress import log

Figures = dict[str, float]
# Called after each epoch, with its number from 1 and its figures so far. Returns further figures.
Monitor = Callable[[Objective, int, Figures], Figures]

KNN_MEASUREMENTS = 10  # in a run, by default
KNN_BANK, KNN_QUERIES = 5000, 2000  # at most, so that watching costs little beside training
COLLAPSED_RANK = 3
COLLAPSED_DEVIATION = 0.02


def watch_collapse(objective: Objective, epoch: int, figures: Figures) -> Figures:
    assert objective.last_embeddings is not None
    embeddings = objective.last_embeddings.float()
    rank = effective_rank(embeddings)
    # Small whether the embeddings gather at a far point or shrink towards zero.
    deviation = float(embeddings.var(0).mean().sqrt() / embeddings.square().mean().sqrt().clamp(min=1))
    collapsing = rank < min(COLLAPSED_RANK, min(embeddings.shape) / 2) or deviation < COLLAPSED_DEVIATION
    if collapsing:
        log.warning(
            "epoch %d: the embeddings are collapsing (effective rank %.1f, relative deviation %.3f)",
            epoch,
            rank,
            deviation,
        )
    return {"effective_rank": rank, "collapsing": float(collapsing)}


def watch_whitening(objective: Objective, epoch: int, figures: Figures) -> Figures:
    if share := figures.get("singular_slices"):
        log.warning("%.3g%% of the whitening slices were singular, and were given a ridge", 100 * share)
    return {}


def knn_interval(settings: PretrainSettings) -> int:
    """Gives the epochs between measurements of k-NN accuracy; 0 means never."""
    return math.ceil(settings.epochs / KNN_MEASUREMENTS) if settings.knn_every is None else settings.knn_every


def knn_top1(network: Model, train: ImageSet, bank: np.ndarray, asked: ImageSet, queries: np.ndarray) -> float:
    """Gives the 5-NN accuracy on the rows `queries` of `asked`, among the rows `bank` of `train`."""
    known = apply_frozen(network, train.images, bank)
    labels = torch.from_numpy(train.labels[bank]).to(known.device)
    counted = votes(known, labels, apply_frozen(network, asked.images, queries), len(train.classes))
    return top1(counted.cpu(), torch.from_numpy(asked.labels[queries]))


def watch_knn(train: ImageSet, val: ImageSet, every: int, last: int) -> Monitor:
    """Makes a monitor of 5-NN accuracy, after each `every` epochs and after the `last`.

    Without validation images it asks about training images that do not vote. Pretraining has seen no label of either.
    """
    asked, name, queries = val, "val_knn_top1", stratified_sample(val.labels, KNN_QUERIES, 0)
    voters = train.labelled
    if not len(val):
        queries = voters[stratified_sample(train.labels[voters], min(KNN_QUERIES, len(voters) // 4), 0)]
        asked, name, voters = train, "train_knn_top1", np.setdiff1d(voters, queries)
    bank = voters[stratified_sample(train.labels[voters], KNN_BANK, 0)]

    def watch(objective: Objective, epoch: int, figures: Figures) -> Figures:
        if (epoch % every and epoch != last) or not len(queries):
            return {}
        assert isinstance(objective, Pretraining)
        return {name: knn_top1(objective.network, train, bank, asked, queries)}

    return watch


def snapshots(every: int, save: Callable[[Model, torch.nn.Module, int], None]) -> Monitor:
    """Makes a monitor that gives `save` the encoder, the head and the epoch."""

    def watch(objective: Objective, epoch: int, figures: Figures) -> Figures:
        assert isinstance(objective, Pretraining)
        if epoch % every == 0:
            save(objective.network, objective.head, epoch)
        return {}

    return watch


PRETRAINING_MONITORS = (watch_collapse, watch_whitening)
