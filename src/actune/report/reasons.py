"""Why the model takes an image for another class than its label: its map, and the labelled images most like it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from actune.data.catalogue import Catalogue
from actune.models.labelled import Labelled
from actune.report.figures import Picture
from actune.report.sections import THUMBNAIL, thumbnail, thumbnails

if TYPE_CHECKING:
    from actune.models.model import Model

SHOWN = 3  # images of a section, since each costs a pass forwards and one back
EXPLAINED = (
    "The first few then have a row each. It marks what speaks for the other class in red and yellow, and shows the "
    "labelled images that are most alike."
)


class Reasons:
    def __init__(self, model: Path, catalogue: Catalogue) -> None:
        self.folder, self.catalogue = model, catalogue

    def galleries(self, rows: np.ndarray, guesses: np.ndarray) -> list[list[Picture]]:
        from actune.classifier.explain import explain  # torch takes seconds to import, and most reports need no map

        catalogue, labelled, found = self.catalogue, Labelled.open(self.folder), []
        for row, guess in zip(rows[:SHOWN].tolist(), guesses, strict=False):
            picture, name = catalogue.picture(row), catalogue.name(row)
            why = explain(self._model, picture, np.flatnonzero(guess) if np.ndim(guess) else np.array([guess]))
            nearest = (
                [each for each in labelled.nearest(why.features, but=name) if each.image in self._rows]
                if labelled
                else []
            )
            titles = (f"labelled {each.label}" for each in nearest)
            shown = thumbnails(catalogue, np.array([self._rows[each.image] for each in nearest], int), titles)
            found.append([thumbnail(name, f"Why {catalogue.spell(guess)}?", why.drawn_on(picture, THUMBNAIL)), *shown])
        return found

    @cached_property
    def _model(self) -> "Model":
        from actune.models.store import load

        return load(self.folder)

    @cached_property
    def _rows(self) -> dict[str | int, int]:
        return {name: row for row, name in enumerate(self.catalogue.paths)}
