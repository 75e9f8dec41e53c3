"""Scores for images with several classes: mean average precision and macro F1.

Each is a mean over the classes of a mean over that class's images, as balanced accuracy is. So both are given as a
credit for each pair of an image and one of its classes, and the same intervals and tests serve all three.
"""

import numpy as np
from scipy.stats import rankdata


def precision_credits(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Gives the precision among the images that score at least as high for the class, in the order of `truth.nonzero`.

    `scores` are (repeats, images, classes), and `truth` is bool (images, classes).
    """
    hits = rankdata(np.where(truth, -scores, np.inf), "max", axis=1)
    credits: np.ndarray = (hits / rankdata(-scores, "max", axis=1))[:, truth]
    return credits


def f1_credits(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Gives nothing for a miss, and less for a hit the more often its class is predicted."""
    counts = truth.sum(0)
    credits: np.ndarray = (2 * predicted * counts / (counts + predicted.sum(1, keepdims=True)).clip(min=1))[:, truth]
    return credits


def best_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Gives each class the threshold with the best F1, if these probabilities (images, classes) are right.

    That is half of the best F1 itself. No label is spent on finding it.
    """
    hits = np.sort(probabilities, 0)[::-1].cumsum(0)
    thresholds: np.ndarray = (hits / (hits[-1] + np.arange(1, len(hits) + 1)[:, None])).max(0)
    return thresholds
