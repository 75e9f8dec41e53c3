"""The protocol of the Unified Semi-supervised Benchmark: so many labels of each class, and the mean of three draws."""

import numpy as np

from actune.classifier.fitter import DEFAULT
from actune.classifier.settings import DEFAULT_BACKBONES
from actune.devices import tune_process
from benchmarks.few_labels.datasets import Dataset
from benchmarks.few_labels.public import CIFAR100_POOL, public_folder
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

SHOTS, DRAWS, IN_THE_POOL = (2, 4), 3, 0.8
PUBLISHED = {"EuroSAT": (94.95, 96.28), "CIFAR-100": (78.60, 84.35)}  # USB's best
EUROSAT_SIZE = 112  # for DINOv2, which takes a quarter of the time then. The tiles have 64 pixels


def eurosat() -> Dataset:
    """Each class's first file names, sorted as text, are the pool."""
    folders, train, test = sorted(public_folder("EUROSAT").glob("*/")), [], []
    for number, folder in enumerate(folders):
        listing = [(file, number) for file in sorted(folder.glob("*.jpg"), key=lambda file: file.name)]
        train += listing[: (end := int(IN_THE_POOL * len(listing)))]
        test += listing[end:]
    dataset = Dataset("EuroSAT", [folder.name for folder in folders], train, test)
    first, *others = DEFAULT_BACKBONES
    dataset.backbones = [first.model_copy(update={"size": EUROSAT_SIZE, "view_size": EUROSAT_SIZE}), *others]
    return dataset


def run() -> Table:
    tune_process(CORES)
    rows = []
    for dataset in (eurosat(), Dataset.of(public_folder("CIFAR100"), (CIFAR100_POOL, None), "CIFAR-100")):
        for shots, published in zip(SHOTS, PUBLISHED[dataset.name], strict=True):
            drawn = [dataset.labelled(dataset.draw(shots, draw)) for draw in range(DRAWS)]
            scores = [
                dataset.accuracy(dataset.default_for(each).predict(DEFAULT, each, dataset.test)) for each in drawn
            ]
            counts = (f"{count:,}" for count in (len(dataset.train), len(dataset.test), shots * len(dataset.classes)))
            rows.append(
                [dataset.name, *counts, f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}", f"{published:.2f}"]
            )
    return table(["Dataset", "Pool", "Test images", "Labels", "Accuracy ± its deviation, %", "USB's best"], rows)
