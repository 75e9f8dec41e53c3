"""Orders images for a user who is looking for some: by a phrase, by their likeness to one, or by how odd they are."""

import threading
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.classifier.embedded_rows import EmbeddedRows
from actune.classifier.fitter import Fitter
from actune.classifier.texts import as_caption
from actune.data.features import runs
from actune.errors import ActuneError


class Search:
    """It shares nothing that changes with the fitter, so that it need not wait for a refit."""

    def __init__(self, fitter: Fitter) -> None:
        self.texts, self.features, self.rows = fitter.texts, fitter.target.features, fitter.target.rows
        self.likeness, self.branches, self.takes_phrases = fitter.likeness, fitter.learner.branches, bool(fitter.texts)
        self._embedded = EmbeddedRows(self.features.clean, len(self.features), self.branches)
        self._embedding = threading.Lock()

    def by_phrase(self, phrase: str) -> list[int]:
        """Gives the rows that may be labelled, the most fitting first."""
        if self.texts is None:
            raise ActuneError("Finding images by a phrase needs an image-text backbone, and this workspace uses none.")
        asked = torch.from_numpy(self.texts([as_caption(phrase)])[0])
        return _by(-torch.cat([run.float() @ asked for run in self._beside_texts]), self.rows)

    def like(self, row: int) -> list[int]:
        return list(self.likeness.ranked(row).tolist())

    def least_typical_first(self, members: list[int]) -> list[int]:
        """Compares each image of a class with the mean of the others, so a wrong label tends to come first."""
        with self._embedding:
            embedded = self.branches.joined(self._embedded[rows := np.array(members, int)])
        return _by(F.cosine_similarity(embedded, embedded.sum(0) - embedded), rows)

    @cached_property
    def _beside_texts(self) -> list[Tensor]:
        return [torch.from_numpy(self.features.beside_texts(run)) for run in runs(self.rows)]


def _by(values: Tensor, rows: np.ndarray) -> list[int]:
    return list(rows[values.argsort(stable=True).cpu().numpy()].tolist())
