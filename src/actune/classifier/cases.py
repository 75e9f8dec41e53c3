"""What one head learns from."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from actune.data.catalogue import Catalogue
from actune.data.splits import per_class_sample

NO_ROWS = np.zeros(0, int)


class Case(NamedTuple):
    rows: np.ndarray  # the labelled ones
    truth: np.ndarray  # of those, as `Catalogue.truth` gives it
    picked: np.ndarray  # whether a model chose each of them
    groups: np.ndarray  # of each of them
    classes: int
    further: np.ndarray = NO_ROWS  # rows beyond the pool, for the last layer
    unseen: np.ndarray = NO_ROWS  # rows that it must not learn from, even without their labels
    templates: Tensor | None = None  # of the classes' names, and last that of no name: (classes + 1, width)
    named: np.ndarray = NO_ROWS  # the classes that need no label

    @classmethod
    def of(cls, catalogue: Catalogue, templates: Tensor | None = None, **others: np.ndarray) -> "Case":
        rows, named = catalogue.labelled, np.flatnonzero(np.isin(catalogue.classes, list(catalogue.about.named or ())))
        groups = rows if catalogue.groups is None else catalogue.groups[rows]
        labels = rows, catalogue.truth(rows), catalogue.picked[rows], groups
        return cls(*labels, len(catalogue.classes), templates=templates, named=named, **others)

    @property
    def several(self) -> bool:
        return self.truth.ndim == 2

    @property
    def has_labels(self) -> np.ndarray:
        """Tells, for each class, whether some image is labelled as it."""
        return np.asarray(self.truth.any(0) if self.several else np.bincount(self.truth, minlength=self.classes) > 0)

    def some(self, most: int) -> "Case":
        """Keeps about so many labels, and as many of a rare class as it can."""
        strata = np.where(self.truth, self.truth.sum(0), np.inf).argmin(1) if self.several else self.truth
        if self.several and len(self.rows) <= most:
            return self
        kept = per_class_sample(strata, max(1, most // max(1, int(self.has_labels.sum()))), 0)
        return self._replace(
            rows=self.rows[kept], truth=self.truth[kept], picked=self.picked[kept], groups=self.groups[kept]
        )

    def joined(self, rows: np.ndarray, truth: np.ndarray) -> "Case":
        """Adds labels that a model chose."""
        picked = np.concatenate([self.picked, np.ones(len(rows), bool)])
        truth, groups = np.concatenate([self.truth, truth]), np.append(self.groups, -1 - rows)
        return self._replace(rows=np.append(self.rows, rows), truth=truth, picked=picked, groups=groups)

    def of_classes(self, classes: np.ndarray) -> "Case":
        """Numbers those classes anew. They must include all that have labels."""
        truth = self.truth[:, classes] if self.several else np.searchsorted(classes, self.truth)
        return self._replace(truth=truth, classes=len(classes))
