"""Test accuracy at 1, 5 and 20 labels a class: the default and its controls."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from actune.classifier.fitter import DEFAULT, NO_NAMES, VARIANTS
from actune.devices import tune_process
from actune.report.adapted import TITLES
from benchmarks.few_labels.datasets import DRAWS, Dataset, find_datasets, score_table
from benchmarks.figures import Table
from benchmarks.measuring import CORES

SHOTS = (1, 5, 20)
WITHOUT_NAMES, SHUFFLED = "without names or an image-text backbone", "with the names shuffled"
Classify = Callable[[np.ndarray, int, int], dict[str, np.ndarray]]  # from labels, shots and the draw to predictions


def ours(dataset: Dataset) -> Classify:
    def classify(labels: np.ndarray, shots: int, draw: int) -> dict[str, np.ndarray]:
        named = dataset.labelled(labels)
        shuffled = named.relabelled(labels, np.random.default_rng(draw).permutation(dataset.classes).tolist())
        fitter = dataset.default_for(named)
        found = {TITLES[name]: fitter.predict(name, named, dataset.test) for name in VARIANTS if name != NO_NAMES}
        found[WITHOUT_NAMES] = plain.predict(DEFAULT, named, dataset.test)
        return found | {SHUFFLED: dataset.default_for(shuffled).predict(DEFAULT, shuffled, dataset.test)}

    plain = dataset.fitter()
    return classify


def measure(dataset: Dataset, classify: Classify, shots: tuple[int, ...] = SHOTS, draws: int = DRAWS) -> pd.DataFrame:
    records = [
        (count, name, dataset.name, dataset.accuracy(found))
        for count in shots
        for draw in range(draws)
        for name, found in classify(dataset.draw(count, draw), count, draw).items()
    ]
    scores = pd.DataFrame(records, columns=["Labels a class", "Classifier", "dataset", "accuracy"])
    print(scores.pivot_table("accuracy", "Classifier", ["dataset", "Labels a class"]).round(1), flush=True)
    return scores


def run(classifiers: Callable[[Dataset], Classify] = ours) -> Table:
    tune_process(CORES)
    scores = pd.concat([measure(dataset, classifiers(dataset)) for dataset in find_datasets()])
    return score_table(scores, ["Labels a class", "Classifier"])
