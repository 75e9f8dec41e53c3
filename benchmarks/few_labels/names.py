"""Everyday photographs: what the classes' names add, with 5 labels a class and with none."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from actune.classifier.fitter import DEFAULT, NO_NAMES
from actune.data.catalogue import Catalogue
from actune.devices import tune_process
from benchmarks.few_labels import script
from benchmarks.few_labels.datasets import DRAWS, Dataset, remembered, score_table
from benchmarks.few_labels.public import photographs
from benchmarks.figures import Table
from benchmarks.measuring import CORES

SHOTS, SKEW = 5, 20
REGULARISATION = 100  # scikit-learn's C, for features of length 1


def only_names(dataset: Dataset) -> Catalogue:
    catalogue = dataset.catalogue.only(np.zeros(0, int))
    return replace(catalogue, about=catalogue.about._replace(named=dict.fromkeys(dataset.classes, "")))


def of_siglip(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Gives its embedding of every image, and each one's cosine with "a photo of {name}."."""
    fitter = dataset.default_for(named := only_names(dataset))
    features = fitter.target.features.beside_texts(np.arange(len(named))).astype(np.float32)
    return features, features @ fitter.case(named).templates[:-1].cpu().numpy().T


def of_the_script(dataset: Dataset, labelled: np.ndarray) -> np.ndarray:
    """Embeds only the test images and those rows."""
    rows = np.union1d(labelled, dataset.test)
    found = remembered(
        [script.DINO, dataset.digest, rows.tolist()], lambda: script.embed([dataset.files[row] for row in rows])
    )
    features = np.zeros((len(dataset.files), found.shape[1]), np.float32)
    features[rows] = found
    return features


def predictions(dataset: Dataset) -> Iterator[tuple[int, str, np.ndarray]]:
    test, named, (siglip, cosines) = dataset.test, only_names(dataset), of_siglip(dataset)
    fitter, draws = dataset.default_for(named), [dataset.draw(SHOTS, draw) for draw in range(DRAWS)]
    yield 0, "actune", fitter.predict(DEFAULT, named, test)
    for draw in range(DRAWS):
        generator = np.random.default_rng(draw)
        shares = generator.permutation(np.geomspace(1, 1 / SKEW, len(dataset.classes)))
        pool = dataset.train[generator.random(len(dataset.train)) < shares[dataset.truth[dataset.train]]]
        skewed = dataset.fitter(pool, fitter.target.features)
        yield 0, f"actune, with its images skewed {SKEW}:1", skewed.predict(DEFAULT, named, test)
    yield 0, "The names alone", cosines[test].argmax(1)
    dino = of_the_script(dataset, np.flatnonzero(np.max(draws, 0) >= 0))
    for labels in draws:
        fitter, rows = dataset.default_for(catalogue := dataset.labelled(labels)), np.flatnonzero(labels >= 0)
        yield SHOTS, "actune", fitter.predict(DEFAULT, catalogue, test)
        yield SHOTS, "actune on the same backbones, without the names", fitter.predict(NO_NAMES, catalogue, test)
        regression = LogisticRegression(C=REGULARISATION, max_iter=1000).fit(siglip[rows], labels[rows])
        yield SHOTS, "Logistic regression on SigLIP", regression.predict(siglip[test])
        yield SHOTS, "The script", script.classify(dino, labels, test)


def run() -> Table:
    tune_process(CORES)
    records = [
        (shots, name, dataset.name, dataset.accuracy(found))
        for dataset in photographs()
        for shots, name, found in predictions(dataset)
    ]
    rows = ["Labels a class", "Classifier"]
    return score_table(pd.DataFrame(records, columns=[*rows, "dataset", "accuracy"]), rows)
