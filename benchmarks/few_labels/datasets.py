"""Folders of `train/` and `test/` classes, and their features, which are kept between runs."""

import os
import shutil
import sys
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from actune.atomic import replacing, sha256_of
from actune.classifier.encode import encode, stores_for
from actune.classifier.fitter import Fitter, Unlabelled
from actune.classifier.settings import DEFAULT_BACKBONES, FeatureSettings, HeadSettings
from actune.classifier.trial import choose_stores, is_worth_trying
from actune.data.catalogue import Catalogue, Originals
from actune.data.decode import decode, read_square, stated_size, to_own_size
from actune.data.features import Features, Store
from actune.data.folders.finding import find_images
from actune.data.folders.pictures import side_that_loses_nothing
from actune.data.imageset import LARGEST_DEFAULT_SIDE, UNLABELLED
from actune.data.splits import per_class_sample
from actune.models.backbones.base import Backbone
from actune.models.backbones.fetching import fetch_backbone
from actune.models.backbones.opening import open_backbone
from actune.models.settings import BackboneSettings
from actune.workflow.results.hashing import digest, hash_file
from benchmarks.figures import Table
from benchmarks.measuring import table

KEPT = Path(__file__).parents[2] / ".actune/benchmarks/few-labels"  # delete it after changing how images are encoded
ARCHIVES = Path(os.environ.get("ACTUNE_TEST_DATA", "../shared/data"))
DRAWS = 5
APART = "flowers"  # left out of the mean
FLOWERS_IN_TRAIN = 7  # of every ten
WITHOUT_NAMES = [backbone for backbone in DEFAULT_BACKBONES if not backbone.for_names]
Listing = list[tuple[Path, object]]  # files, each with its class


class Dataset:
    """Its rows are the training images, and then the test images. Only what a run would need gets encoded."""

    backbones = DEFAULT_BACKBONES

    def __init__(self, name: str, classes: list[str], train: Listing, test: Listing) -> None:
        self.name, self.classes, self._fitters = name, classes, {}
        self.files, self.truth = [file for file, _ in train + test], np.array([truth for _, truth in train + test])
        self.train, self.test = np.split(np.arange(len(self.files)), [len(train)])

    @classmethod
    def of(cls, folder: Path, most: tuple[int | None, int | None] = (None, None), title: str = "") -> "Dataset":
        """Reads `train/` and `test/`, or at `most` so many random images of each class from the two."""
        classes = sorted(path.name for path in (folder / "train").iterdir() if path.is_dir())

        def listed(split: str, count: int | None) -> Listing:
            found = []
            for number, name in enumerate(classes):
                files = [folder / split / name / file for file in find_images(folder / split / name)]
                order = np.random.default_rng(0).permutation(len(files))[:count] if count else range(len(files))
                found += [(files[place], number) for place in order]
            return found

        return cls(title or folder.name, classes, listed("train", most[0]), listed("test", most[1]))

    def draw(self, shots: int, seed: int, among: np.ndarray | None = None) -> np.ndarray:
        """A label for each row: `shots` of each class, from the training images."""
        among = self.train if among is None else among
        return self.labels_of(among[per_class_sample(self.truth[among], shots, seed)])

    def labels_of(self, chosen: np.ndarray) -> np.ndarray:
        labels = np.full(len(self.files), UNLABELLED)
        labels[chosen] = self.truth[chosen]
        return labels

    def fitter(self, unlabelled: np.ndarray | None = None, features: Features | None = None) -> Fitter:
        """Gives one on the backbones that need no names, unless it is given other `features`."""
        rows = self.train if unlabelled is None else unlabelled
        target = Unlabelled.of(self.catalogue, features or self.features, rows, FeatureSettings().view_images)
        return Fitter(target, HeadSettings(), device())

    def default_for(self, catalogue: Catalogue, unlabelled: np.ndarray | None = None) -> Fitter:
        """Gives the fitter of a run with these labels and names, whose trial chooses the backbones and looks."""
        backbones = tuple(each for each in self.backbones if is_worth_trying(each, catalogue))
        stores = choose_stores(catalogue, *kept_stores(backbones), FeatureSettings(), device()).stores
        if (key := str([stores, None if unlabelled is None else unlabelled.tolist()])) not in self._fitters:
            encode(catalogue, stores, FeatureSettings(), device())
            self._fitters[key] = self.fitter(unlabelled, Features(stores, catalogue))
        return self._fitters[key]

    def labelled(self, labels: np.ndarray) -> Catalogue:
        return self.catalogue.relabelled(labels, self.classes)

    def picture(self, row: int) -> np.ndarray:
        return to_own_size(decode(self.files[row]).rgb())

    def accuracy(self, predicted: np.ndarray) -> float:
        return 100 * float((predicted == self.truth[self.test]).mean())

    @cached_property
    def digest(self) -> str:
        return digest([hash_file(file) for file in self.files])

    @cached_property
    def catalogue(self) -> Catalogue:
        side = side_that_loses_nothing([self.files[row] for row in self.train], LARGEST_DEFAULT_SIDE)
        splits = np.repeat(["train", "test"], [len(self.train), len(self.test)])
        squares = np.stack([read_square(file, side) for file in self.files])
        catalogue = Catalogue.of(squares, self.truth, self.classes, splits=splits)
        sizes, contents = list(map(stated_size, self.files)), map(sha256_of, self.files)
        originals = Originals.of(self.picture, sizes, contents, catalogue.keys, list(map(str, self.files)))
        catalogue = replace(catalogue, originals=originals)
        if self.truth.ndim == 1:
            return catalogue
        members = {row: np.array(self.classes)[marks] for row, marks in enumerate(self.truth)}
        return catalogue.with_classes(members, self.classes, several=True)

    @cached_property
    def features(self) -> Features:
        return encoded(self.catalogue)


def encoded(catalogue: Catalogue, backbones: list[BackboneSettings] = WITHOUT_NAMES) -> Features:
    encode(catalogue, stores := kept_stores(tuple(backbones))[0], FeatureSettings(), device())
    return Features(stores, catalogue)


@cache
def kept_stores(backbones: tuple[BackboneSettings, ...]) -> tuple[list[Store], list[Path]]:
    places = [backbone.path or fetch_backbone(backbone.name).file for backbone in backbones]
    return stores_for(list(zip(backbones, places, strict=True)), FeatureSettings(), device(), KEPT / "features"), places


def remembered(key: list[object], compute: Callable[[], np.ndarray]) -> np.ndarray:
    """So that a benchmark that was stopped goes on where it was."""
    file = KEPT / "arrays" / f"{digest(key)}.npy"
    if not file.exists():
        with replacing(file) as draft, draft.open("wb") as stream:
            np.save(stream, compute())
    return np.load(file)


def score_table(scores: pd.DataFrame, rows: list[str]) -> Table:
    """The mean `accuracy` over draws, with a column for each `dataset`."""
    means = scores.pivot_table("accuracy", rows, "dataset", sort=False)
    counted = [name for name in means if name != APART]
    means = pd.concat([means[counted], means[counted].mean(axis=1).rename("Mean"), means.drop(columns=counted)], axis=1)
    lines = means.map("{:.1f}".format).reset_index().astype(str)
    return table(list(lines.columns), lines.to_numpy().tolist())


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def default_backbones() -> list[Backbone]:
    return [open_backbone(chosen, fetch_backbone(chosen.name).file).to(device()) for chosen in WITHOUT_NAMES]


def find_datasets() -> list[Dataset]:
    """Those that DATA names, each a dataset or a folder of them. By default, from the archives in ACTUNE_TEST_DATA."""
    places = [Path(place) for place in os.environ.get("DATA", "").split(os.pathsep) if place] or [_unpacked()]
    folders = [folder for place in places for folder in [place, *sorted(place.glob("*"))]]
    found = [Dataset.of(folder) for folder in folders if (folder / "train").is_dir() and (folder / "test").is_dir()]
    if not found:
        sys.exit(f"Error: no folder in {', '.join(map(str, places))} has train/ and test/.")
    return found


def _unpacked() -> Path:
    home = KEPT / "data"
    if home.exists():
        return home
    if not (ARCHIVES / "few-labels.zip").exists():
        sys.exit("Error: set DATA to a folder with train/ and test/, each with a folder per class.")
    draft = home.with_name("unpacking")
    shutil.rmtree(draft, ignore_errors=True)
    for name in ("few-labels.zip", "flowers.zip"):
        with zipfile.ZipFile(ARCHIVES / name) as archive:
            archive.extractall(draft)
    for flower in (draft / "flower_photos").glob("*/"):
        for number, file in enumerate(sorted(flower.iterdir())):
            place = draft / "flowers" / ("train" if number % 10 < FLOWERS_IN_TRAIN else "test") / flower.name
            place.mkdir(parents=True, exist_ok=True)
            file.rename(place / file.name)
    return draft.rename(home)
