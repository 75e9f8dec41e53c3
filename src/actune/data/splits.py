"""Seeded, stratified choices of images."""

import numpy as np

from actune.data.imageset import UNLABELLED


def apportion(sizes: np.ndarray, total: int) -> np.ndarray:
    """Shares `total` in proportion to `sizes`, by largest remainder."""
    shares, remainders = np.divmod(sizes * total, max(1, sizes.sum()))
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares


def stratified_sample(labels: np.ndarray, count: int | None, seed: int) -> np.ndarray:
    """Sorted positions of `count` images, with the classes in their proportions."""
    if count is None or count >= len(labels):
        return np.arange(len(labels))
    classes, sizes = np.unique(labels, return_counts=True)
    return _draw(labels, dict(zip(classes, apportion(sizes, count), strict=True)), [seed])


def per_class_sample(labels: np.ndarray, limit: int | None, *seed: int) -> np.ndarray:
    """Sorted positions of at most `limit` labelled images per class. A larger limit keeps the same ones."""
    classes = np.unique(labels[labels != UNLABELLED])
    return _draw(labels, dict.fromkeys(classes, limit or len(labels)), list(seed))


def _draw(labels: np.ndarray, counts: dict[int, int], seed: list[int]) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(labels))
    shuffled = labels[order]
    chosen = [order[shuffled == label][:count] for label, count in counts.items()]
    return np.sort(np.concatenate([order[:0], *chosen]))
