"""FGVC-Aircraft, by variant."""

from pathlib import Path

from actune.data.datasets.archives import lines, read_members
from actune.data.datasets.catalogue import Catalogue
from actune.data.imageset import SPLITS

DATA = "fgvc-aircraft-2013b/data"
COPYRIGHT_BANNER = 20


def read(folder: Path) -> Catalogue:
    archive = folder / "fgvc-aircraft-2013b.tar.gz"
    variants, *listings = read_members(
        archive, f"{DATA}/variants.txt", *(f"{DATA}/images_variant_{split}.txt" for split in SPLITS)
    )
    classes = lines(variants)
    splits = {}
    for split, text in zip(SPLITS, listings, strict=True):
        rows = [line.split(" ", 1) for line in lines(text)]  # names contain spaces
        splits[split] = [(f"{DATA}/images/{stem}.jpg", classes.index(name)) for stem, name in rows]
    return Catalogue.of_archive(archive, classes, splits, banner=COPYRIGHT_BANNER)
