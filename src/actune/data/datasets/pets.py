"""Oxford-IIIT Pet, by breed."""

from pathlib import Path

from actune.data.datasets.archives import lines, read_members
from actune.data.datasets.catalogue import Catalogue


def read(folder: Path) -> Catalogue:
    texts = read_members(folder / "annotations.tar.gz", "annotations/trainval.txt", "annotations/test.txt")
    train, test = ([line.split()[:2] for line in lines(text)] for text in texts)
    breeds = {int(number): stem.rsplit("_", 1)[0] for stem, number in train}  # numbered from 1
    splits = {
        split: [(f"images/{stem}.jpg", int(number) - 1) for stem, number in rows]
        for split, rows in {"train": train, "test": test}.items()
    }
    return Catalogue.of_archive(folder / "images.tar.gz", [breeds[number] for number in sorted(breeds)], splits)
