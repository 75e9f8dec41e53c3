"""The parts that the report about a classifier is made of."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from actune.data.imageset import open_splits, open_stacked
from actune.report.figures import Picture
from actune.report.table import Table

THUMBNAIL = 112


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Table | None = None
    picture: Picture | None = None
    galleries: list[list[Picture]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)  # class: colour; not in the figure, whose font lacks scripts

    @classmethod
    def of(cls, shown: Table | Picture) -> "Section":
        return cls(shown.title, table=shown) if isinstance(shown, Table) else cls(shown.title, picture=shown)


class Dataset:
    """A prepared one. Its rows are the images of each split in turn."""

    def __init__(self, folder: Path, paths: dict[str, list[str]]) -> None:
        """A public dataset has no `paths`."""
        self.images, splits = open_stacked(folder), open_splits(folder)
        self.classes, self.labels = splits["train"].classes, np.concatenate([each.labels for each in splits.values()])
        self.starts = dict(zip(splits, self.images.starts.tolist(), strict=False))
        self.test = self.starts["test"] + np.arange(len(splits["test"]))
        self.paths = [path for split in splits for path in paths.get(split, [])]

    def name(self, row: int) -> str:
        split = [split for split, start in self.starts.items() if start <= row][-1]
        return self.paths[row] if self.paths else f"{split} image {row - self.starts[split]}"

    def label(self, row: int) -> str:
        return str(self.classes[self.labels[row]])

    def thumbnail(self, row: int, title: str) -> Picture:
        stream = io.BytesIO()
        Image.fromarray(self.images[np.array([row])][0]).resize((THUMBNAIL, THUMBNAIL)).save(stream, "PNG")
        return Picture(self.name(row), title, stream.getvalue())
