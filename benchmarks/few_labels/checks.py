"""The default where the data is unkind: skewed, with a rare class, or with classes that its views would confuse."""

import sys
import tarfile
from collections.abc import Callable, Iterator
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance

from actune.classifier.balanced import balanced_accuracy
from actune.classifier.fitter import DEFAULT
from actune.data.imageset import UNLABELLED
from actune.devices import tune_process
from benchmarks.few_labels import peers, script
from benchmarks.few_labels.datasets import APART, ARCHIVES, DRAWS, KEPT, Dataset, find_datasets
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

SHOTS, SKEW = 5, 20
COMMON, RARE = 196, 4
VEHICLES = {
    ("train", "airplane"): 220,
    ("train", "automobile"): 30,
    ("test", "airplane"): 100,
    ("test", "automobile"): 100,
}
CHANGED_IMAGES = 300
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "unchanged": lambda image: image,
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_180),
    "cropped": lambda image: image.crop((40, 40, 184, 184)).resize(image.size),
}
Record = tuple[str, *tuple[float, ...]]  # the case, and the scores of actune and its peers


def scores(case: str, dataset: Dataset, labels: np.ndarray, pool: np.ndarray | None = None) -> Record:
    labelled, truth = dataset.labelled(labels), dataset.truth[dataset.test]
    found = [dataset.default_for(labelled, pool).predict(DEFAULT, labelled, dataset.test)]
    found += [
        script.classify(peer(dataset), labels, dataset.test) for peer in (peers.script_features, peers.hog_features)
    ]
    return case, *(balanced_accuracy(each == truth, truth) for each in found)


def skewed(dataset: Dataset) -> Iterator[Record]:
    """The classes' sizes fall evenly, on a logarithmic scale, in an order that each draw shuffles."""
    for draw in range(DRAWS):
        generator, labels = np.random.default_rng(draw), dataset.draw(SHOTS, draw)
        unlabelled = generator.permutation(dataset.train[labels[dataset.train] == UNLABELLED])
        members = [unlabelled[dataset.truth[unlabelled] == label] for label in range(len(dataset.classes))]
        sizes = min(map(len, members)) * generator.permutation(np.geomspace(1, 1 / SKEW, len(members)))
        kept = [rows[: round(size)] for rows, size in zip(members, sizes, strict=True)]
        pool = np.concatenate([np.flatnonzero(labels != UNLABELLED), *kept])
        yield scores(f"Unlabelled classes skewed {SKEW}:1", dataset, labels, pool)


def one_more_label(dataset: Dataset) -> Iterator[Record]:
    order = np.random.default_rng(0).permutation(dataset.train)
    for count in (500, 501):
        yield scores(f"{count} labels", dataset, dataset.labels_of(order[:count]))


def rare_class(dataset: Dataset) -> Iterator[Record]:
    (nameless := copy(dataset)).classes = ["0", "1"]
    for draw in range(DRAWS):
        shuffled = np.random.default_rng(draw).permutation(dataset.train)
        airplanes, cars = (shuffled[dataset.truth[shuffled] == label] for label in (0, 1))
        for count in (RARE, COMMON):
            labels = dataset.labels_of(np.concatenate([airplanes[:count], cars[:RARE]]))
            yield scores(f"{count} airplanes and {RARE} cars", dataset, labels)
            yield scores(f"{count} airplanes and {RARE} cars, called 0 and 1", nameless, labels)


def confusable(dataset: Dataset) -> Iterator[Record]:
    for draw in range(DRAWS):
        yield scores("Classes that are views: darker, turned, cropped", dataset, dataset.draw(SHOTS, draw))


def vehicles() -> Dataset:
    if not (archive := ARCHIVES / "cifar10-jpeg.tar.xz").exists():
        sys.exit(f"Error: this needs {archive.name} in ACTUNE_TEST_DATA.")
    home, wanted = KEPT / "vehicles", dict(VEHICLES)
    with tarfile.open(archive) as bundle:
        for member in bundle:
            place = Path(member.name).parts[-3:]
            if member.isfile() and wanted.get(place[:2]):
                wanted[place[:2]] -= 1
                bundle.extract(member.replace(name="/".join(place)), home, filter="data")
    return Dataset.of(home)


def changed(photographs: Dataset) -> Dataset:
    """Each photograph goes to one class, and is changed as that says. A third are for the test."""
    home = KEPT / "changed"
    for number, row in enumerate(np.random.default_rng(0).permutation(len(photographs.files))[:CHANGED_IMAGES]):
        name, change = list(CHANGES.items())[number % len(CHANGES)]
        (folder := home / ("train" if number % 3 else "test") / name).mkdir(parents=True, exist_ok=True)
        change(Image.open(photographs.files[row]).convert("RGB").resize((224, 224))).save(folder / f"{number}.png")
    return Dataset.of(home)


def run() -> Table:
    tune_process(CORES)
    datasets = find_datasets()
    counted = [dataset for dataset in datasets if dataset.name != APART]
    records = [record for check in (skewed, one_more_label) for dataset in counted for record in check(dataset)]
    records += rare_class(vehicles())
    records += [record for dataset in datasets if dataset.name == APART for record in confusable(changed(dataset))]
    means = pd.DataFrame(records).groupby(0, sort=False).mean().map("{:.1f}".format)
    return table(["Balanced accuracy, %", "actune", "The script", "HOG"], means.reset_index().to_numpy().tolist())
