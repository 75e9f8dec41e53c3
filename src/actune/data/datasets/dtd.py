"""Describable Textures, in the first of its ten official partitions."""

from pathlib import Path

from actune.data.datasets.archives import lines, read_members
from actune.data.datasets.catalogue import Catalogue
from actune.data.imageset import SPLITS


def read(folder: Path) -> Catalogue:
    archive = folder / "dtd-r1.0.1.tar.gz"
    listings = [lines(text) for text in read_members(archive, *(f"dtd/labels/{split}1.txt" for split in SPLITS))]
    classes = sorted({path.split("/")[0] for path in listings[0]})
    splits = {
        split: [(f"dtd/images/{path}", classes.index(path.split("/")[0])) for path in paths]
        for split, paths in zip(SPLITS, listings, strict=True)
    }
    return Catalogue.of_archive(archive, classes, splits)
