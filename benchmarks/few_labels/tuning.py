"""What deeper tuning adds to the classifier on frozen backbones, and what it costs."""

import copy
import os
import shutil
import time

import numpy as np

from actune.classifier.fitter import DEFAULT
from actune.classifier.settings import FeatureSettings
from actune.classifier.tune import tune, with_tuned
from actune.data.imageset import UNLABELLED
from actune.devices import tune_process
from actune.papers.training.settings import TuneSettings
from benchmarks.few_labels.datasets import KEPT, Dataset, default_backbones, find_datasets
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

USUAL = ("blood-cells", "eurosat")
SHOTS, SETTINGS = 5, TuneSettings(epochs=2)


def measure(dataset: Dataset, settings: TuneSettings = SETTINGS) -> list[str]:
    labels, frozen, backbone = dataset.draw(SHOTS, 0), dataset.fitter(), copy.deepcopy(default_backbones()[0])
    started, store = time.process_time(), KEPT / "tuned"
    shutil.rmtree(store, ignore_errors=True)
    tune(backbone, dataset.labelled(labels), frozen, settings, FeatureSettings())
    tuned = dataset.fitter(features=with_tuned(dataset.catalogue, dataset.features, backbone, FeatureSettings(), store))
    minutes = (time.process_time() - started) / 60

    def before_and_after(rows: np.ndarray) -> str:
        predictions = (fitter.predict(DEFAULT, dataset.labelled(labels), rows) for fitter in (frozen, tuned))
        return " → ".join(f"{100 * (found == dataset.truth[rows]).mean():.1f}" for found in predictions)

    unlabelled = dataset.train[labels[dataset.train] == UNLABELLED]
    return [dataset.name, before_and_after(unlabelled), before_and_after(dataset.test), f"{minutes:.0f}"]


def run() -> Table:
    tune_process(CORES)
    rows = [measure(dataset) for dataset in find_datasets() if dataset.name in USUAL or "DATA" in os.environ]
    return table(["Dataset", "Accuracy on the unlabelled images, %", "On the test images", "Core-minutes"], rows)
