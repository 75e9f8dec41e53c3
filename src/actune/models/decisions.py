"""From a model's probabilities to its answers. Only a model for several classes an image has `thresholds`."""

from collections.abc import Sequence

import numpy as np

from actune.data.several import JOIN


def decide(probabilities: np.ndarray, thresholds: np.ndarray | None) -> np.ndarray:
    """Gives the likeliest class of each row of probabilities; or says of every class whether the image has it."""
    return np.asarray(probabilities.argmax(-1) if thresholds is None else probabilities >= thresholds)


def confidence(probabilities: np.ndarray, thresholds: np.ndarray | None) -> np.ndarray:
    """Gives the probability that the whole answer is right."""
    if thresholds is None:
        return np.asarray(probabilities.max(-1))
    return np.asarray(np.where(probabilities >= thresholds, probabilities, 1 - probabilities).prod(-1))


def as_labels(probabilities: np.ndarray, thresholds: np.ndarray | None, classes: Sequence[str]) -> list[str]:
    """Gives each answer as text. It is empty for an image that has no class."""
    answers = decide(probabilities, thresholds)
    if thresholds is None:
        return [classes[number] for number in answers]
    return [JOIN.join(classes[number] for number in np.flatnonzero(row).tolist()) for row in answers]
