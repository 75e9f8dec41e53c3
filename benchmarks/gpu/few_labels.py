"""The few-label path on a sample of the same images: the time to encode them, the time to fit, and the score."""

import shutil
import time

import numpy as np
import torch

from actune.classifier.encode import encode, stores_for
from actune.classifier.fit import fit
from actune.classifier.settings import FeatureSettings, OnBackbones
from actune.data.catalogue import Catalogue
from actune.data.features import Features
from actune.data.splits import per_class_sample, stratified_sample
from actune.devices import tune_process
from actune.models.backbones.fetching import fetch_backbone
from actune.models.settings import BackboneSettings
from benchmarks.few_labels.datasets import WITHOUT_NAMES
from benchmarks.figures import Table
from benchmarks.gpu.setup import Setup
from benchmarks.measuring import CORES, table

IMAGES, SHOTS = 1000, 5


def run(setup: Setup) -> Table:
    tune_process(CORES)
    splits, device = setup.splits(), torch.device(setup.device)
    train, test = splits["train"], splits["test"]
    learnt, asked = (stratified_sample(split.labels, IMAGES, 0) for split in (train, test))
    backbones = [BackboneSettings(name=name) for name in setup.backbones] or WITHOUT_NAMES
    shutil.rmtree(home := setup.out / "features", ignore_errors=True)  # so that all of the encoding is timed
    places = [(backbone, backbone.path or fetch_backbone(backbone.name).file) for backbone in backbones]
    stores = stores_for(places, FeatureSettings(), device, home)
    images = np.concatenate([train.images[learnt], test.images[asked]])
    labels = np.concatenate([train.labels[learnt], test.labels[asked]])
    splits = np.repeat(["train", "test"], [len(learnt), len(asked)])
    catalogue = Catalogue.of(images, labels, train.classes, splits=splits)
    catalogue = catalogue.only(per_class_sample(train.labels[learnt], SHOTS, 0))

    began = time.perf_counter()
    encode(catalogue, stores, FeatureSettings(), device)
    encoded, features = time.perf_counter(), Features(stores, catalogue)
    fitted = fit(catalogue, features, OnBackbones(), device)
    predicted = fitted.fitter.apply(fitted.head, catalogue.rows("test")).argmax(1).numpy()
    rows = [
        [f"Encoding {len(features):,} images and their views", f"{encoded - began:.1f} s"],
        ["ACT and UBGEAN on their features", f"{time.perf_counter() - encoded:.1f} s"],
        [f"Accuracy on {len(asked):,} test images", f"{100 * (predicted == test.labels[asked]).mean():.1f}"],
    ]
    return table([f"{SHOTS} labels a class, on {' and '.join(each.name for each in backbones)}", "Result"], rows)
