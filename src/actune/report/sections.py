"""The parts that the report about a classifier is made of."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from actune.data.catalogue import Catalogue
from actune.data.decode import scaled_to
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
    def of(cls, table: Table) -> "Section":
        return cls(table.title, table=table)


def thumbnails(catalogue: Catalogue, rows: np.ndarray, titles: Iterable[str]) -> list[Picture]:
    shown = zip(rows.tolist(), titles, strict=False)
    return [thumbnail(catalogue.name(row), title, Image.fromarray(catalogue.picture(row))) for row, title in shown]


def thumbnail(name: str, title: str, image: Image.Image) -> Picture:
    image.resize(scaled_to(*image.size, THUMBNAIL)).save(stream := io.BytesIO(), "PNG")
    return Picture(name, title, stream.getvalue())
