"""Tiny ImageNet. Its `test` folder has no labels, so `val` serves as the test set."""

import zipfile
from pathlib import Path

from actune.data.datasets.archives import lines, read_members
from actune.data.datasets.catalogue import Catalogue

ROOT = "tiny-imagenet-200"


def read(folder: Path) -> Catalogue:
    archive = folder / f"{ROOT}.zip"
    wnids, annotations = read_members(archive, f"{ROOT}/wnids.txt", f"{ROOT}/val/val_annotations.txt")
    classes = sorted(lines(wnids))
    with zipfile.ZipFile(archive) as bundle:
        names = sorted(n for n in bundle.namelist() if n.startswith(f"{ROOT}/train/") and n.endswith(".JPEG"))
    train = [(name, classes.index(name.split("/")[2])) for name in names]
    rows = [line.split("\t") for line in lines(annotations)]
    test = [(f"{ROOT}/val/images/{row[0]}", classes.index(row[1])) for row in rows]
    return Catalogue.of_archive(archive, classes, {"train": train, "test": test}, side=64)
