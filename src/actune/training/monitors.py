"""Monitors watch training: they add figures to its curves, and warn. They never change the weights."""

from collections.abc import Callable

from actune.evaluation.rank import effective_rank
from actune.progress import log
from actune.training.objectives.base import Objective

Figures = dict[str, float]
# Called after each epoch, with its number from 1 and its figures so far. Returns further figures.
Monitor = Callable[[Objective, int, Figures], Figures]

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


PRETRAINING_MONITORS = (watch_collapse, watch_whitening)
