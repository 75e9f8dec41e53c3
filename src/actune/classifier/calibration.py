"""Probabilities that mean what they say, and what they are good for."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, softmax

from actune.classifier.balanced import even_weights
from actune.classifier.precision import best_thresholds
from actune.data.catalogue import Catalogue
from actune.errors import ActuneError, unknown

USUAL_SCALE = 0.85  # of the logits, over the benchmark's training images
DOUBT = 0.25  # the deviation of its logarithm
BINS = 10
# With several classes an image: how far one class's scale and shift may be from what all share, and its threshold.
DOUBT_OF_ONE_SCALE, DOUBT_OF_ONE_SHIFT = 0.2, 0.5
USUAL_SCALE_OF_SEVERAL, USUAL_THRESHOLD, LEAST_THRESHOLD = 0.7, 0.4, 0.05


class Calibration(NamedTuple):
    """Turns a fit's logits into probabilities."""

    scale: float | np.ndarray
    shift: np.ndarray  # of each class
    thresholds: np.ndarray | None = None  # of each class, if an image may have several

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        values = self.scale * logits + self.shift
        if self.thresholds is not None:
            return np.asarray(expit(values))
        return np.asarray(softmax(values, -1) if values.size else values)


def log_shares(shares: str | dict[str, float], catalogue: Catalogue) -> np.ndarray:
    """Gives what Bayes' rule adds to the logits of a classifier that was fitted for even classes.

    Where an image may have several classes, each is taken to be as common as among the labels.
    """
    classes = catalogue.classes
    if isinstance(shares, dict):
        if catalogue.about.several:
            raise ActuneError("head.class_shares is for images with one class each. Remove it.")
        if strangers := shares.keys() - set(classes):
            raise ActuneError(f"head.class_shares: {unknown('class', min(strangers), classes)}")
        if missing := set(classes) - shares.keys():
            raise ActuneError(f"head.class_shares has no share for the class {min(missing)!r}.")
        values = np.array([shares[name] for name in classes])
    elif shares == "labels" and not catalogue.about.several:
        values = catalogue.counts.clip(min=1)
    else:
        return np.zeros(len(classes), np.float32)
    return np.asarray(np.log(values / values.mean()), np.float32)


def calibrate_each(logits: np.ndarray, truth: np.ndarray) -> Calibration:
    """Does Platt's scaling of each class, from held-out logits (repeats, images, classes) and bool (images, classes).

    The classes share a scale as far as their labels are few. A logit of minus infinity says nothing.
    """
    known, classes = np.isfinite(logits), truth.shape[1]
    values = np.where(known, logits, 0).astype(float)
    doubts = np.repeat([DOUBT, DOUBT_OF_ONE_SCALE, DOUBT_OF_ONE_SHIFT], [1, classes, classes])

    def unpacked(found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return USUAL_SCALE_OF_SEVERAL * np.exp(found[0] + found[1 : 1 + classes]), found[1 + classes :]

    def cost(found: np.ndarray) -> tuple[float, np.ndarray]:
        scale, shift = unpacked(found)
        scaled = scale * values + shift
        errors = known * (expit(scaled) - truth) / len(logits)
        loss = (known * (np.logaddexp(0, scaled) - truth * scaled)).sum() / len(logits)
        by_scale = (errors * values).sum((0, 1)) * scale
        gradient = np.concatenate([[by_scale.sum()], by_scale, errors.sum((0, 1))])
        return loss + np.square(found / doubts).sum() / 2, gradient + found / doubts**2

    scale, shift = unpacked(minimize(cost, np.zeros(len(doubts)), jac=True, method="L-BFGS-B").x)
    thresholds = np.full(classes, USUAL_THRESHOLD)
    if (judged := known.all((0, 1)) & truth.any(0)).any():
        thresholds[judged] = best_thresholds(np.concatenate(expit(scale * values + shift))[:, judged])
    return Calibration(scale, shift, thresholds.clip(min=LEAST_THRESHOLD))


def fit_scale(logits: np.ndarray, truth: np.ndarray) -> float:
    """The inverse temperature for held-out logits (repeats, images, classes), with every class counting alike.

    It is drawn towards the usual one, since a few images without a mistake would send it to infinity.
    """
    if not len(truth):
        return USUAL_SCALE
    weights = even_weights(truth)
    images = 1 / (weights @ weights)

    def cost(log_scale: float) -> float:
        own = log_softmax(np.exp(log_scale) * logits, axis=2)[:, np.arange(len(truth)), truth]
        return float(-images * own.mean(0) @ weights + (log_scale - np.log(USUAL_SCALE)) ** 2 / (2 * DOUBT**2))

    return float(np.exp(minimize_scalar(cost, bounds=(-5, 2), method="bounded").x))


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in ten bins of confidence."""
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == truth
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(truth))


def leaving_to_a_person(confidence: np.ndarray, correct: np.ndarray, share: float) -> tuple[float, float]:
    """The confidence below which that share of images falls, and the accuracy on the others, in percent."""
    confidence, correct = confidence.ravel(), correct.ravel()
    kept = np.argsort(confidence, kind="stable")[int(share * len(confidence)) :]
    return float(confidence[kept[0]]), 100 * float(correct[kept].mean())
