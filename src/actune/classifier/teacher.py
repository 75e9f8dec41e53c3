"""What a classifier hands to its student: its guesses, and the images that are kept from both to judge the student."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from actune.classifier.estimates import Estimate
from actune.classifier.fit import Fit
from actune.classifier.settings import MANY_LABELS
from actune.classifier.validation import FOLDS
from actune.data.catalogue import Catalogue
from actune.data.imageset import UNLABELLED

MOST_GUESSED = 20_000
FEWEST_OF_A_CLASS = 10  # labels, for some to be spared
MOST_LABELS_HELD = 1000
OTHERS_HELD, MOST_OTHERS_HELD, FEWEST_HELD = 0.1, 200, 10


class Plan(NamedTuple):
    """Rows of a catalogue."""

    learnt: np.ndarray
    held: np.ndarray  # they judge the student: all by their labels, or all by the teacher's guesses
    groups: np.ndarray  # of every row


class Teacher(NamedTuple):
    plan: Plan
    probabilities: np.ndarray  # (rows, classes), calibrated for even classes, where the plan needs them
    thresholds: np.ndarray | None
    log_shares: np.ndarray
    estimate: Estimate | None
    safe_changes: list[str]


def plan_lessons(catalogue: Catalogue, rows: np.ndarray, groups: np.ndarray, may_hold_labels: bool) -> Plan:
    """Holds whole groups out of those rows: labelled ones if there are many, and otherwise ones without any label."""
    rows = catalogue.by_lot(rows)
    is_labelled = catalogue.labels[rows] != UNLABELLED
    fair = rows[is_labelled & ~catalogue.picked[rows]]
    held = _spare_labels(fair, catalogue.strata[fair], groups[fair]) if may_hold_labels else rows[:0]
    if not len(held):
        candidates = rows[~np.isin(groups[rows], groups[catalogue.labelled])]
        count = min(MOST_OTHERS_HELD, OTHERS_HELD * len(rows))
        sizes = pd.Series(groups[candidates]).value_counts(sort=False).loc[lambda each: each <= count]
        held = candidates[np.isin(groups[candidates], sizes.index[sizes.cumsum() <= count])]
        held = held if len(held) >= FEWEST_HELD else held[:0]
    is_free = ~np.isin(groups[rows], groups[held])
    return Plan(
        np.union1d(rows[is_free & is_labelled], rows[is_free & ~is_labelled][:MOST_GUESSED]), np.sort(held), groups
    )


def _spare_labels(rows: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Gives the first fold that has every class and leaves each most of its labels, or else no rows."""
    counts, folds = np.bincount(strata, minlength=1), max(FOLDS, len(rows) // MOST_LABELS_HELD)
    if len(rows) >= MANY_LABELS and counts[strata].min() >= FEWEST_OF_A_CLASS and len(set(groups)) >= folds:
        with warnings.catch_warnings(action="ignore"):  # that a class has fewer images than there are folds
            for _, held in StratifiedGroupKFold(folds).split(rows, strata, pd.factorize(groups)[0]):
                shares = np.bincount(strata[held], minlength=len(counts))[strata] / counts[strata]
                if shares.min() > 0 and shares.max() <= 0.5:
                    return np.asarray(rows[held])
    return rows[:0]


def teacher_of(fit: Fit) -> Teacher:
    """Fits the classifier once more, without the images that are held out, so that their labels reach no student."""
    plan = plan_lessons(fit.learnt, fit.fitter.target.rows, fit.validation.groups, may_hold_labels=True)
    unseen, asked = np.flatnonzero(np.isin(plan.groups, plan.groups[plan.held])), np.union1d(plan.learnt, plan.held)
    logits = fit.fitter.logits(replace(fit.learnt.only(plan.learnt), groups=plan.groups), asked, unseen=unseen)
    calibration, shares = fit.calibration, fit.fitter.log_shares(fit.learnt)
    probabilities = np.zeros((len(fit.catalogue), len(fit.catalogue.classes)), np.float32)
    probabilities[asked] = calibration._replace(shift=calibration.shift - shares).probabilities(logits)
    return Teacher(plan, probabilities, calibration.thresholds, shares, fit.judged.estimate(), fit.safe_changes)
