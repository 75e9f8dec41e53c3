"""Finding images by a phrase, in the space that an image-text backbone shares between the two."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from actune.classifier.fitter import Fitter
from actune.classifier.texts import as_caption
from actune.data.features import runs
from actune.errors import ActuneError


class Search:
    def __init__(self, fitter: Fitter) -> None:
        self.texts, self.features, self.rows = fitter.texts, fitter.target.features, fitter.target.rows
        self.is_possible = self.texts is not None

    def ranked(self, phrase: str) -> np.ndarray:
        """Gives the rows that may be labelled, the most fitting first."""
        if self.texts is None:
            raise ActuneError("Finding images by a phrase needs an image-text backbone, and this workspace uses none.")
        asked = torch.from_numpy(self.texts([as_caption(phrase)])[0])
        return self.rows[torch.cat([run.float() @ asked for run in self._embedded]).argsort(descending=True).numpy()]

    @cached_property
    def _embedded(self) -> list[Tensor]:
        return [torch.from_numpy(self.features.beside_texts(run)) for run in runs(self.rows)]
