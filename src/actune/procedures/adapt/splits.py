"""A classifier for a dataset that is split: judged on what it has not seen, and then fitted to all labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from actune.data.imageset import SPLITS, UNLABELLED, ImageSet
from actune.data.splits import per_class_sample
from actune.evaluation.balanced import balanced_accuracy
from actune.evaluation.rows import Row
from actune.models.adapted import Head
from actune.procedures.adapt.study import DEFAULT, PROBE, VARIANTS, Study
from actune.procedures.explore import explore


class Splits:
    """The labels of a feature set, whose rows are the training, validation and test images in turn."""

    def __init__(self, splits: dict[str, ImageSet]) -> None:
        self.classes = splits["train"].classes
        self.labels = np.concatenate([splits[name].labels for name in SPLITS])
        ends = np.cumsum([len(splits[name]) for name in SPLITS])
        self.train, self.val, self.test = np.split(np.arange(ends[-1]), ends[:-1])

    def only(self, *rows: np.ndarray) -> np.ndarray:
        """With all other labels hidden."""
        labels, shown = np.full_like(self.labels, UNLABELLED), np.concatenate(rows)
        labels[shown] = self.labels[shown]
        return labels


@dataclass(frozen=True)
class Adaptation:
    head: Head
    rows: list[Row]
    # For the contest and the report: what `explore` finds, `correct_on_val`, `test_probabilities`, `refit_labels`.
    review: dict[str, np.ndarray]


def adapt(study: Study, splits: Splits, refit: bool, protocol: str = DEFAULT) -> Adaptation:
    """The scores are from before the `refit`, which adds the test images' labels."""
    classes, rows, review = splits.classes, [], {}
    if not classes:
        head = Head(study.learner.branches, [])
    else:
        head = study.fit(splits.only(splits.train), classes)
        predicted = study.apply(head, splits.val).argmax(1).numpy()
        review["correct_on_val"] = predicted == splits.labels[splits.val]
        if len(splits.val):
            rows += _scores(protocol, predicted, splits.labels[splits.val], prefix="val_")
            head = study.fit(splits.only(splits.train, splits.val), classes)
        review["test_probabilities"] = study.apply(head, splits.test).softmax(1).numpy()
        if len(splits.test):
            rows += _scores(protocol, review["test_probabilities"].argmax(1), splits.labels[splits.test])
        if len(splits.test) and refit:
            head = study.fit(splits.labels, classes)
            review["refit_labels"] = np.array((splits.labels != UNLABELLED).sum())
    labels = splits.labels[splits.train]
    review |= explore(lambda chosen: study.apply(head.branches, chosen).to(study.device), head, labels)
    return Adaptation(head, rows, review)


def score_controls(study: Study, splits: Splits, shots: Sequence[int], draws: int) -> list[Row]:
    """On the test images: each control with all labels, and they and the classifier with fewer."""
    if not splits.classes or not len(splits.test):
        return []
    everything, truth, rows = splits.only(splits.train, splits.val), splits.labels[splits.test], []
    for count, draw in [(None, None), *((count, draw) for count in shots for draw in range(draws))]:
        labels = everything if draw is None else splits.only(per_class_sample(everything, count, draw))
        for name in [*VARIANTS, PROBE]:
            if count or name != DEFAULT:
                rows += _scores(name, study.predict(name, labels, splits.classes, splits.test), truth, count, draw)
    return rows


def _scores(
    name: str,
    predicted: np.ndarray,
    truth: np.ndarray,
    shots: int | None = None,
    draw: int | None = None,
    prefix: str = "",
) -> list[Row]:
    correct = predicted == truth
    scores = {"top1": 100 * float(correct.mean()), "balanced_top1": balanced_accuracy(correct, truth)}
    return [Row(name, prefix + metric, value, shots, draw) for metric, value in scores.items()]
