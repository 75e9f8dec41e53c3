"""Balanced accuracy: the mean of the classes' recalls, so that a rare class counts as much as a common one.

`correct` says whether each image was classified correctly: (images,), or (repeats, images) for a cross-validation.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

MISTAKES_TO_TRUST = 5  # with so many, what they show about the groups counts half


class Interval(NamedTuple):
    """In percent, or in points; with 95% confidence."""

    value: float
    low: float
    high: float


class ClassScore(NamedTuple):
    count: int  # type: ignore[assignment]  # the public name, though tuples have such a method
    recall: float | None
    precision: float | None


def even_weights(labels: np.ndarray) -> np.ndarray:
    """They add up to 1, and to the same for each class."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return 1 / (len(counts) * counts[inverse])


def balanced_accuracy(correct: np.ndarray, labels: np.ndarray) -> float:
    """In percent, over the classes that `labels` has."""
    return 100 * float(np.mean([correct[..., labels == label].mean() for label in np.unique(labels)]))


def balanced_interval(
    correct: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None, widening: float = 1
) -> Interval:
    """Wilson's interval, for as many independent images of even classes as would give the same variance.

    Repeats see the same images, and so do not narrow it. `widening` multiplies the variance.
    """
    share, weights = min(1, balanced_accuracy(correct, labels) / 100), even_weights(labels)
    images, quantile = 1 / (weights @ weights), ndtri(0.975)
    if groups is not None and (count := len(np.unique(groups))) < len(groups):
        # As Korn and Graubard do for surveys. Only mistakes show that a group's images differ at all, so while those
        # are few, the groups count nearly as if their images were alike.
        variance = _variance(np.atleast_2d(correct) - share, weights, groups)
        if_all_alike, telling = np.square(sums_by_group(weights, groups)).sum(), min(share, 1 - share) * len(labels)
        shown = np.clip(variance / (share * (1 - share)), 1 / images, if_all_alike) if telling else 0
        images = (telling + MISTAKES_TO_TRUST) / (telling * shown + MISTAKES_TO_TRUST * if_all_alike)
        quantile = stdtrit(max(1, count - 1), 0.975)
    pull = widening * quantile**2 / images
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = 100 * (centre - half) / (1 + pull), 100 * (centre + half) / (1 + pull)
    return Interval(100 * share, float(np.clip(low, 0, 100 * share)), float(np.clip(high, 100 * share, 100)))


def balanced_gain(correct: np.ndarray, other: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Interval:
    """Over `other`, on the same images. Half an image is added on each side, since no disagreement proves nothing."""
    weights, differences = even_weights(labels), np.atleast_2d(correct.astype(float) - other)
    gain = float((differences @ weights).mean())
    variance = _variance(differences - gain, weights, groups) + np.square(sums_by_group(weights, groups)).sum() ** 2
    half = float(stdtrit(max(1, len(np.unique(groups)) - 1), 0.975) * np.sqrt(variance))
    return Interval(100 * gain, 100 * max(-1, gain - half), 100 * min(1, gain + half))


def by_class(truth: np.ndarray, predicted: np.ndarray) -> list[ClassScore]:
    """Gives each class's scores in percent, or None where there is nothing to divide by. Both are (images, classes)."""
    counts = zip(*(each.sum(0).tolist() for each in (truth & predicted, truth, predicted)), strict=True)
    return [
        ClassScore(actual, 100 * right / actual if actual else None, 100 * right / chosen if chosen else None)
        for right, actual, chosen in counts
    ]


def sums_by_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def _variance(residuals: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """Of a weighted mean, where whole groups are drawn."""
    count = len(np.unique(groups))
    return (
        float(np.mean([np.square(sums_by_group(row * weights, groups)).sum() for row in residuals]))
        * count
        / max(1, count - 1)
    )
