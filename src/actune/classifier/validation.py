"""Repeated cross-validation of the classifier, over all labels.

Every step that sees labels is repeated in each fold, and the fold's images leave the unlabelled pool. ACT's embedding
sees no label, and is fitted once.
"""

import warnings
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from actune.classifier.calibration import Calibration, calibrate_each, fit_scale
from actune.classifier.cases import Case
from actune.classifier.estimates import HeldOutPredictions
from actune.classifier.findings import Suspects, Validated
from actune.classifier.fitter import DEFAULT, Fitter
from actune.data.catalogue import Catalogue
from actune.models.decisions import confidence, decide
from actune.progress import progress

FOLDS = 5
SHARES = (0.25, 0.5)  # of the labels, on the learning curve
NEAR = 1.1  # times as many labels, which makes no further point
MOST_REPEATS, LABELS_OVER_ALL_REPEATS = 3, 400
MOST_LABELS_IN_A_FIT = 5000
CLASSIFIED_AT_ONCE = 200_000  # images times classes, of the folds that are fitted together
LABELS_FOR_ONE_FOLD = 10_000  # with more, one fold has images enough to judge a control by


class Validation:
    def __init__(self, fitter: Fitter, catalogue: Catalogue, repeats: int | None = None) -> None:
        self.fitter, self.catalogue = fitter, catalogue
        self.rows = catalogue.by_content(catalogue.labelled)
        self.truth, self.strata = catalogue.truth(self.rows), catalogue.strata[self.rows]
        self.repeats = repeats or int(np.clip(round(LABELS_OVER_ALL_REPEATS / max(1, len(self.rows))), 1, MOST_REPEATS))
        self._logits = cache(self._cross_validate)

    @cached_property
    def groups(self) -> np.ndarray:
        return self.fitter.groups(self.catalogue)

    @cached_property
    def calibration(self) -> Calibration:
        logits, truth = self._repeated()[:, self._can_be_judged], self.truth[self._can_be_judged]
        shift = self.fitter.log_shares(self.catalogue)
        return calibrate_each(logits, truth) if truth.ndim == 2 else Calibration(fit_scale(logits, truth), shift)

    def judged(self, name: str = DEFAULT, share: float = 1) -> HeldOutPredictions:
        """Predicts the labels that are a fair sample, from that `share` of the others."""
        logits = self._logits(name, share)
        # The images that a model picked are harder than most, and their labels may be its own guesses.
        scored = self._can_be_judged & ~self.catalogue.picked[self.rows] & np.isfinite(logits[0]).any(1)
        # Without the names, a control cannot learn a class whose only label is held out.
        if not self.catalogue.about.several:
            scored &= np.isfinite(logits[:, np.arange(len(self.rows)), self.truth]).all(0)
        rows, truth, logits = self.rows[scored], self.truth[scored], logits[:, scored]
        probabilities, thresholds = self.calibration.probabilities(logits), self.calibration.thresholds
        if self.catalogue.about.several:
            learnt = np.isfinite(logits).all((0, 1))
            truth, probabilities = truth & learnt, probabilities * learnt
        return HeldOutPredictions(rows, probabilities, truth, self.groups[rows], "cross-validation", thresholds)

    def suspects(self) -> Suspects:
        rows, truth = self.rows[self._can_be_judged], self.truth[self._can_be_judged]
        if not len(rows):
            return Suspects(rows, truth, np.zeros(0))
        logits, (scale, _, thresholds) = self._repeated()[:, self._can_be_judged], self.calibration
        if thresholds is None:
            probabilities = Calibration(scale, np.zeros(1)).probabilities(logits).mean(0)
            belief = probabilities[np.arange(len(rows)), truth] / probabilities.max(1)
        else:
            probabilities = np.where(
                np.isfinite(logits).all((0, 1)), self.calibration.probabilities(logits).mean(0), truth
            )
            is_disputed = decide(probabilities, thresholds) != truth
            belief = np.where(is_disputed, np.where(truth, probabilities, 1 - probabilities), 1).min(1)
        order = np.argsort(belief, kind="stable")[: (belief < 1).sum()]
        doubted = probabilities[order]
        return Suspects(rows[order], decide(doubted, thresholds), confidence(doubted, thresholds))

    def examine(self, groups: np.ndarray) -> Validated:
        """`groups` gives every row's group, and may cover test images that no fold sees."""
        judged, near_duplicates = self.judged(), None
        if self.catalogue.groups is None:
            _, sets, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            near_duplicates = np.stack([np.arange(len(sets)), sets])[:, sizes[sets] > 1]
        if not (estimate := judged.estimate()):
            return Validated(suspects=self.suspects(), near_duplicates=near_duplicates)
        # A class keeps one label at least, so a smaller share need not have many fewer.
        shares = {self._labels_in_a_fit(share): share for share in (*SHARES, 1)}
        shares = {
            count: share for count, share in shares.items() if not any(count < more < NEAR * count for more in shares)
        }
        points = {count: point for count, share in shares.items() if (point := self.judged(share=share)).estimate()}
        curve = {count: judged.interval_of(point) for count, point in points.items()}
        last_step = judged.gain_over(list(points.values())[-2]) if len(points) > 1 else None
        return Validated(estimate, curve, last_step, suspects=self.suspects(), near_duplicates=near_duplicates)

    def _labels_in_a_fit(self, share: float) -> int:
        """Counts the labels that a fold learns from, on average."""
        return round(np.mean([len(self._training(held, share)) for held in self._folds[0]]))

    @cached_property
    def _can_be_judged(self) -> np.ndarray:
        """Tells whether each row's class was left a label to learn from, and another class too."""
        known = np.isfinite(self._repeated())
        if self.catalogue.about.several:
            return np.asarray(known.any(2).all(0))
        can: np.ndarray = (known[:, np.arange(len(self.rows)), self.truth] & (known.sum(2) > 1)).all(0)
        return can

    def _repeated(self) -> np.ndarray:
        return self._logits(DEFAULT, 1)

    @cached_property
    def _folds(self) -> list[list[np.ndarray]]:
        """Gives, for each repeat, the places in `rows` that each fold holds out."""
        _, first, groups = np.unique(self.groups[self.rows], return_index=True, return_inverse=True)
        groups = first.argsort().argsort()[groups]  # numbered by content, as the rows are
        count = min(FOLDS, len(first), np.bincount(self.strata, minlength=1).max())
        if count < 2 or len(np.unique(self.catalogue.labels[self.rows])) < 2:
            return [[] for _ in range(self.repeats)]
        repeats = []
        with warnings.catch_warnings(action="ignore"):  # that a class has fewer images than there are folds
            for repeat in range(self.repeats):
                if len(first) == len(groups):
                    splits = StratifiedKFold(count, shuffle=True, random_state=repeat).split(groups, self.strata)
                else:
                    shuffled = np.random.default_rng(repeat).permutation(len(first))[groups]
                    splits = StratifiedGroupKFold(count).split(groups, self.strata, shuffled)
                repeats.append([held for _, held in splits if 0 < len(held) < len(groups)])
        return repeats

    def _training(self, held: np.ndarray, share: float) -> np.ndarray:
        """Gives that share of each class's other labels, by whole groups."""
        places = np.setdiff1d(np.arange(len(self.rows)), held)
        _, first, groups = np.unique(self.groups[self.rows[places]], return_index=True, return_inverse=True)
        lots = np.random.default_rng(held[0]).permutation(len(places))[first]
        places = places[np.argsort(lots[groups], kind="stable")]
        members = [places[self.strata[places] == label] for label in np.unique(self.strata[places])]
        most = max(1, MOST_LABELS_IN_A_FIT // len(members)) if len(places) > MOST_LABELS_IN_A_FIT else len(places)
        return np.concatenate([each[: max(1, round(share * min(most, len(each))))] for each in members])

    def _cross_validate(self, name: str, share: float) -> np.ndarray:
        """Gives logits (repeats, rows, classes). A control, or a `share` of the labels, has one repeat."""
        classes, is_main = len(self.catalogue.classes), (name, share) == (DEFAULT, 1)
        repeats = self._folds if is_main else [self._folds[0][: 1 if len(self.rows) > LABELS_FOR_ONE_FOLD else None]]
        folds = [(repeat, held) for repeat, its_folds in enumerate(repeats) for held in its_folds]
        logits = np.full((len(repeats), len(self.rows), classes), -np.inf, np.float32)
        at_once = max(1, CLASSIFIED_AT_ONCE // max(1, classes) // max(len(self.rows), len(self.fitter.target.sample)))
        with progress(f"cross-validating {name}", len(folds)) as advance:
            for together in (folds[start : start + at_once] for start in range(0, len(folds), at_once)):
                questions = [(self._case(held, share), self.rows[held]) for _, held in together]
                for place, found in zip(together, self.fitter.logits_of_each(questions, name), strict=True):
                    logits[place] = found
                advance(len(together))
        return logits

    def _case(self, held: np.ndarray, share: float) -> Case:
        relatives = np.flatnonzero(np.isin(self.groups, self.groups[self.rows[held]]))
        learnt = self.catalogue.only(self.rows[self._training(held, share)])
        return self.fitter.case(replace(learnt, groups=self.groups), unseen=relatives)
