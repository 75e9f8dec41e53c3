"""Whole public datasets, which the user has downloaded. A variable of the environment names each one's folder."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.few_labels.datasets import Dataset

FOLDERS = {
    "CIFAR10": "CIFAR-10 as lossless files, in train/ and test/ with a folder for each class",
    "CIFAR100": "CIFAR-100 as lossless files, in train/ and test/ with a folder for each class",
    "EUROSAT": "all 27,000 RGB tiles of EuroSAT, with a folder for each class",
    "GTSRB": "the German traffic signs, with Final_Training/ and Final_Test/",
    "TILES": "the magnetic tiles, with MT_Free/ and a folder for each kind of defect",
    "MIML": "the MIML scenes, with images/ and miml_labels_1.csv",
}
SIGNS = (1, 2, 3, 4, 5, 13, 14, 17, 33, 34, 38, 39)  # the last four are two mirrored pairs
CIFAR100_POOL = 20  # of each class


def public_folder(variable: str) -> Path:
    if not (folder := Path(os.environ.get(variable, "missing"))).is_dir():
        sys.exit(f"Error: set {variable} to a folder that holds {FOLDERS[variable]}.")
    return folder


@cache
def photographs() -> list[Dataset]:
    """Gives samples of everyday photographs, each with one class."""
    scenes = all_scenes()
    train, test = (
        [(scenes.files[row], scenes.truth[row].argmax()) for row in rows if scenes.truth[row].sum() == 1]
        for rows in (scenes.train, scenes.test)
    )
    return [
        Dataset.of(public_folder("CIFAR10"), (60, 40), "CIFAR-10"),
        Dataset.of(public_folder("CIFAR100"), (CIFAR100_POOL, 10), "CIFAR-100"),
        Dataset("scenes", scenes.classes, train, test),
    ]


@cache
def all_scenes() -> Dataset:
    """Of every ten images, three are for training and two for testing. Some have several classes."""
    table = pd.read_csv(public_folder("MIML") / "miml_labels_1.csv", index_col=0)
    files = [public_folder("MIML") / "images" / name for name in table.index]
    listing, places = list(zip(files, table.to_numpy(bool), strict=True)), np.arange(len(table)) % 10
    train, test = ([listing[row] for row in np.flatnonzero(chosen)] for chosen in (places < 3, places >= 8))
    return Dataset("scenes, several labels", list(table.columns), train, test)


def signs() -> Dataset:
    """The pool has every third frame of each class's first five tracks. The test images are official ones."""
    root, train, test = public_folder("GTSRB"), [], []
    official = pd.read_csv(root / "Final_Test/GT-final_test.csv", sep=";")
    for number, sign in enumerate(SIGNS):
        folder = root / f"Final_Training/Images/{sign:05d}"
        train += [(folder / f"{track:05d}_{frame:05d}.ppm", number) for track in range(5) for frame in range(1, 30, 3)]
        test += [
            (root / "Final_Test/Images" / name, number) for name in official.Filename[official.ClassId == sign][:25]
        ]
    return Dataset("signs", list(map(str, SIGNS)), train, test)


def tiles() -> Dataset:
    """Has all defective tiles and 308 good ones. Of each class, 40% are the test images."""
    folders, generator, train, test = sorted(public_folder("TILES").glob("MT_*")), np.random.default_rng(0), [], []
    for number, folder in enumerate(folders):
        files = sorted(folder.glob("Imgs/*.jpg"))
        listing = [(files[place], number) for place in generator.permutation(len(files))[:308]]
        train += listing[: (end := round(0.6 * len(listing)))]
        test += listing[end:]
    return Dataset("tiles", [folder.name.removeprefix("MT_") for folder in folders], train, test)
