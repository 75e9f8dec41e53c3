"""Food-101."""

import json
from pathlib import Path

from actune.data.datasets.archives import read_members
from actune.data.datasets.catalogue import Catalogue


def read(folder: Path) -> Catalogue:
    archive = folder / "food-101.tar.gz"
    train, test = map(json.loads, read_members(archive, "food-101/meta/train.json", "food-101/meta/test.json"))
    classes = sorted(train)
    splits = {
        split: [(f"food-101/images/{stem}.jpg", label) for label, name in enumerate(classes) for stem in stems[name]]
        for split, stems in {"train": train, "test": test}.items()
    }
    return Catalogue.of_archive(archive, classes, splits)
