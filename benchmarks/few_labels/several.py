"""Several classes an image, on the MIML scenes with 25 labelled images."""

from collections import defaultdict

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.multiclass import OneVsRestClassifier

from actune.classifier.fit import Fit
from actune.data.catalogue import Catalogue
from actune.devices import tune_process
from benchmarks.few_labels.datasets import DRAWS, Dataset
from benchmarks.few_labels.names import of_siglip, of_the_script, only_names
from benchmarks.few_labels.public import all_scenes
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

LABELS = 25


def draw_images(dataset: Dataset, count: int, seed: int) -> Catalogue:
    return dataset.catalogue.only(np.random.default_rng(seed).permutation(dataset.train)[:count])


def run() -> Table:
    tune_process(CORES)
    dataset, scores = all_scenes(), defaultdict(list)
    truth, draws = dataset.truth[dataset.test], [draw_images(dataset, LABELS, draw) for draw in range(DRAWS)]

    def note(name: str, probabilities: np.ndarray, thresholds: np.ndarray | float | None) -> None:
        f1 = np.nan if thresholds is None else f1_score(truth, probabilities >= thresholds, average="macro")
        scores[name].append([average_precision_score(truth, probabilities), f1])

    def note_fit(name: str, fit: Fit) -> None:
        note(name, fit.fitter.apply(fit.head, dataset.test).sigmoid().numpy(), fit.head.thresholds)

    plain, dino = dataset.fitter(), of_the_script(dataset, np.concatenate([each.labelled for each in draws]))
    for catalogue in draws:
        note_fit("actune", Fit(catalogue, dataset.default_for(catalogue)))
        note_fit("actune without names or an image-text backbone", Fit(catalogue, plain))
        script = OneVsRestClassifier(LogisticRegression(max_iter=1000))
        script.fit(dino[catalogue.labelled], dataset.truth[catalogue.labelled])
        note("The script, for each class", script.predict_proba(dino[dataset.test]), 0.5)
    note_fit("actune with names and no labels", Fit(named := only_names(dataset), dataset.default_for(named)))
    note("The names alone", of_siglip(dataset)[1][dataset.test], None)
    rows = [
        [name, *(f"{100 * mean:.1f}".replace("nan", "–") for mean in np.mean(each, 0))] for name, each in scores.items()
    ]
    return table(["Classifier", "Mean average precision, %", "Macro F1, %"], rows)
