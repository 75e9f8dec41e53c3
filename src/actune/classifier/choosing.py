"""Choosing among models, by their predictions for images that they have not learnt from."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from actune.classifier.balanced import even_weights, sums_by_group
from actune.classifier.estimates import HeldOutPredictions

BEYOND_DOUBT = ndtri(0.975)  # standard errors


class Candidate(NamedTuple):
    name: str
    judged: HeldOutPredictions

    def accuracy(self, rows: np.ndarray | None = None) -> float:
        """Gives the score in percent, on all of its images or on those rows."""
        return (self.judged if rows is None else self.judged.among(rows)).score


def lead(first: Candidate, second: Candidate, errors: float = BEYOND_DOUBT) -> int:
    """Gives 1 if `first` has the better score, -1 if the worse, and 0 if the images of both cannot tell.

    Without the one image or group that counts most, the lead must still exceed so many standard errors. With even
    classes and no groups, this is McNemar's test with the continuity correction.
    """
    ours, theirs = first.judged.beside(second.judged).credits, second.judged.beside(first.judged).credits
    if not len(ours.classes):
        return 0
    gains = sums_by_group(even_weights(ours.classes) * (ours.values.mean(0) - theirs.values.mean(0)), ours.groups)
    margin = abs(gains.sum()) - abs(gains).max() - errors * np.linalg.norm(gains)
    return int(np.sign(gains.sum())) if margin > 0 and not np.isclose(margin, 0) else 0


def choose(candidates: list[Candidate], default: Candidate | None = None) -> Candidate:
    """Keeps the default, unless another is better beyond doubt. Otherwise one of many would win by luck."""
    default = default or _best(candidates)
    return _best([each for each in candidates if lead(each, default) > 0] or [default])


def _best(candidates: list[Candidate]) -> Candidate:
    """Gives the most accurate on the images of all. A lead of one image is a tie, and a tie goes to the first."""
    shared = candidates[0].judged.rows
    for each in candidates:
        shared = np.intersect1d(shared, each.judged.rows)
    top = max(candidates, key=lambda each: each.accuracy(shared))
    return next(each for each in candidates if lead(top, each, errors=0) <= 0)
