"""Balanced accuracy: the mean of the classes' recalls, so that a rare class counts as much as a common one."""

import numpy as np
from scipy.special import ndtri


def balanced_accuracy(correct: np.ndarray, labels: np.ndarray) -> float:
    """In percent, over the classes that `labels` has."""
    return 100 * float(np.mean([correct[labels == label].mean() for label in np.unique(labels)]))


def balanced_interval(correct: np.ndarray, labels: np.ndarray) -> tuple[float, float, float]:
    """With its 95% Wilson interval, for as many images as would give its variance if the classes were even."""
    counts = np.unique(labels, return_counts=True)[1]
    share, images = balanced_accuracy(correct, labels) / 100, len(counts) ** 2 / (1 / counts).sum()
    pull = ndtri(0.975) ** 2 / images
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return 100 * share, max(0.0, float(100 * (centre - half) / (1 + pull))), float(100 * (centre + half) / (1 + pull))
