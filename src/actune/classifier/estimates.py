"""How good a classifier is, from its predictions for images that it has not learnt from."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from actune.classifier.balanced import (
    ClassScore,
    Interval,
    balanced_accuracy,
    balanced_gain,
    balanced_interval,
    by_class,
)
from actune.classifier.precision import f1_credits, precision_credits
from actune.models.decisions import decide

FEWEST_IMAGES = 6
Method = Literal["cross-validation", "test images", "test folder", "held-out labels", "its teacher"]


@dataclass(frozen=True)
class AccuracyEstimate:
    """The score that model.json holds, in percent and with a 95% interval."""

    title: ClassVar[str] = "balanced accuracy"
    balanced_accuracy: float
    low: float
    high: float
    images: int
    method: Method

    @property
    def score(self) -> float:
        return self.balanced_accuracy


@dataclass(frozen=True)
class PrecisionEstimate:
    """The same for a model that gives an image any number of classes."""

    title: ClassVar[str] = "mean average precision"
    mean_average_precision: float
    low: float
    high: float
    macro_f1: float
    f1_low: float
    f1_high: float
    images: int
    method: Method

    @property
    def score(self) -> float:
        return self.mean_average_precision


Estimate = AccuracyEstimate | PrecisionEstimate


def estimate_in(description: dict[str, Any]) -> Estimate | None:
    """Reads the estimate from the content of a model.json."""
    estimate: Estimate | None = TypeAdapter(Estimate | None).validate_python(description.get("estimate"))
    return estimate


class Credits(NamedTuple):
    """Has a value for each pair of an image and one of its classes. The score is the mean of the classes' means."""

    values: np.ndarray  # (repeats, pairs)
    classes: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class HeldOutPredictions:
    rows: np.ndarray  # of the catalogue
    probabilities: np.ndarray  # (repeats, rows, classes)
    truth: np.ndarray  # as `Catalogue.truth` gives it
    groups: np.ndarray
    method: Method
    thresholds: np.ndarray | None = None  # of each class, if an image may have several

    @property
    def several(self) -> bool:
        return self.thresholds is not None

    @property
    def title(self) -> str:
        return (PrecisionEstimate if self.several else AccuracyEstimate).title

    @property
    def predicted(self) -> np.ndarray:
        return decide(self.probabilities, self.thresholds)

    @property
    def correct(self) -> np.ndarray:
        """Tells, as (repeats, rows), whether the whole label is right."""
        correct: np.ndarray = self.predicted == self.truth
        return np.asarray(correct.all(2)) if self.several else correct

    @cached_property
    def credits(self) -> Credits:
        if not self.several:
            return Credits(self.correct, self.truth, self.groups)
        places, classes = self.truth.nonzero()
        return Credits(precision_credits(self.probabilities, self.truth), classes, self.groups[places])

    @property
    def score(self) -> float:
        """Gives the balanced accuracy, or the mean average precision, in percent."""
        return balanced_accuracy(*self.credits[:2]) if len(self.credits.classes) else 0.0

    @property
    def by_guessing(self) -> float:
        """Gives the score of a classifier that does not look at the images."""
        if not self.several:
            return 100 / len(np.unique(self.truth))
        return 100 * float(self.truth[:, self.truth.any(0)].mean())

    def among(self, rows: np.ndarray) -> "HeldOutPredictions":
        """Keeps those rows, in ascending order."""
        places = np.intersect1d(self.rows, rows, return_indices=True)[1]
        kept = self.rows[places], self.probabilities[:, places], self.truth[places], self.groups[places]
        return HeldOutPredictions(*kept, self.method, self.thresholds)

    def beside(self, other: "HeldOutPredictions") -> "HeldOutPredictions":
        """Keeps the rows and the classes that both were judged on."""
        ours, theirs = self.among(other.rows), other.among(self.rows)
        return replace(ours, truth=ours.truth & theirs.truth) if self.several else ours

    def estimate(self) -> Estimate | None:
        """Gives None if cross-validation had too little to go by. Test images were meant for this, however few."""
        is_enough = len(self.rows) >= FEWEST_IMAGES and len(np.unique(self.truth)) > 1
        if not len(self.rows) or not len(self.credits.classes) or (self.method == "cross-validation" and not is_enough):
            return None
        if self.several:
            return PrecisionEstimate(*self.interval(), *self.f1_interval(), len(self.rows), self.method)
        return AccuracyEstimate(*self.interval(), len(self.rows), self.method)

    def estimate_beside(self, other: "HeldOutPredictions", theirs: Estimate) -> Estimate:
        """Moves the `other` model's estimate down by what this one loses against it on these images.

        Their labels may be that model's own guesses, which favour it. So the upper end stays where it was.
        """

        def lowered(interval: Interval, change: float) -> Interval:
            value = max(0, interval.value + min(0, change))
            return Interval(
                value, max(0, value - math.hypot(interval.value - interval.low, gain.value - gain.low)), interval.high
            )

        gain = self.gain_over(other)
        score = lowered(Interval(theirs.score, theirs.low, theirs.high), gain.value)
        if not isinstance(theirs, PrecisionEstimate):
            return AccuracyEstimate(*score, theirs.images, "its teacher")
        change = self.f1_interval().value - other.f1_interval().value
        f1 = lowered(Interval(theirs.macro_f1, theirs.f1_low, theirs.f1_high), change)
        return PrecisionEstimate(*score, *f1, theirs.images, "its teacher")

    def interval(self) -> Interval:
        return balanced_interval(*self.credits, self._widening())

    def f1_interval(self) -> Interval:
        return balanced_interval(f1_credits(self.predicted, self.truth), *self.credits[1:], self._widening())

    def plain_interval(self) -> Interval:
        """Gives that of the accuracy, where every image counts alike."""
        return balanced_interval(self.correct, np.zeros(len(self.rows), int), self.groups, self._widening())

    def by_class(self) -> list[ClassScore]:
        """Counts each image once, however many repeats there are."""
        repeats, _, classes = self.probabilities.shape
        truth, predicted = np.concatenate([self.truth] * repeats), np.concatenate(self.predicted)
        if not self.several:
            truth, predicted = (each[:, None] == np.arange(classes) for each in (truth, predicted))
        return [each._replace(count=each.count // repeats) for each in by_class(truth, predicted)]

    def confusion(self) -> np.ndarray:
        """Counts the predictions of all repeats, by label and then by prediction. It is for one class an image."""
        classes = self.probabilities.shape[2]
        return np.bincount((classes * self.truth + self.predicted).ravel(), minlength=classes**2).reshape(classes, -1)

    def by_class_score(self) -> list[float | None]:
        """Gives each class's part of the score: its recall, or its average precision."""
        values, classes, _ = self.credits
        members = (classes == number for number in range(self.probabilities.shape[2]))
        return [100 * float(values[:, own].mean()) if own.any() else None for own in members]

    def gain_over(self, other: "HeldOutPredictions") -> Interval:
        """Pairs the two on the rows that both have. The `other` has as many repeats, or one."""
        ours, theirs = self.beside(other).credits, other.beside(self).credits
        return balanced_gain(ours.values, theirs.values, ours.classes, ours.groups)

    def interval_of(self, other: "HeldOutPredictions") -> Interval:
        """Gives the other's score as this one's less its gain, so that the three figures always agree.

        That is the other's own score, unless it was judged on only some of these images.
        """
        own = other.interval()
        shift = self.score - self.gain_over(other).value - own.value
        return Interval(*np.clip(np.add(own, shift), 0, 100).tolist())

    def _widening(self) -> float:
        """Folds learn from each other, so their mistakes are not independent: if one image misleads about another,
        that one misleads about it too. This may double the variance, and counts as far as the classifier guesses.
        """
        if self.method != "cross-validation":
            return 1
        by_guessing = self.by_guessing if self.several else 100 / self.probabilities.shape[2]
        return 1 + min(1, (100 - self.score) / max(1, 100 - by_guessing))
