"""A class of 0.2% of 20,000 images, with 2 labels. It needs all of EuroSAT."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import average_precision_score

from actune.classifier.balanced import balanced_accuracy
from actune.classifier.fit import fit
from actune.classifier.settings import OnBackbones
from actune.data.catalogue import Catalogue
from actune.data.decode import read_square
from actune.data.splits import per_class_sample
from actune.devices import tune_process
from actune.models.settings import BackboneSettings
from benchmarks.few_labels.datasets import device, encoded
from benchmarks.few_labels.public import public_folder
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

IMAGES, RARE, TESTED = 20_000, 40, 3000
SHOTS, RARE_SHOTS, DRAWS = 5, 2, 3
BACKBONES = [BackboneSettings(name="timm/resnet18.a1_in1k", size=64, view_size=64)]
HEADER = ["Its recall, %", "Others taken for it, %", "Its average precision, %", "Balanced accuracy, %"]


def draws(truth: np.ndarray, rare: int) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Gives the training rows, the test rows, and each draw's labelled ones."""
    test, others = np.split(np.random.default_rng([1, rare]).permutation(len(truth)), [TESTED])
    is_rare = truth[others] == rare
    train = np.sort(np.concatenate([others[~is_rare][: IMAGES - RARE], others[is_rare][:RARE]]))
    labelled = []
    for draw in range(DRAWS):
        common, few = (train[per_class_sample(truth[train], shots, draw)] for shots in (SHOTS, RARE_SHOTS))
        labelled.append(np.concatenate([common[truth[common] != rare], few[truth[few] == rare]]))
    return train, test, labelled


def scores(logits: np.ndarray, truth: np.ndarray, rare: int) -> list[float]:
    predicted, is_rare = logits.argmax(1), truth == rare
    precision = average_precision_score(is_rare, log_softmax(logits, 1)[:, rare])
    shares = [(predicted[is_rare] == rare).mean(), (predicted[~is_rare] == rare).mean(), precision]
    return [*(100 * share for share in shares), balanced_accuracy(predicted == truth, truth)]


def run() -> Table:
    files = sorted(public_folder("EUROSAT").glob("*/*.jpg"))
    tune_process(CORES)
    classes, truth = np.unique([file.parent.name for file in files], return_inverse=True)
    whole, found = Catalogue.of(np.stack([read_square(file, 64) for file in files]), truth, classes.tolist()), []
    for rare in range(len(classes)):
        train, test, labelled = draws(truth, rare)
        catalogue = replace(whole, splits=np.where(np.isin(np.arange(len(truth)), train), "train", "test"))
        catalogue = catalogue.only(np.concatenate(labelled))
        fitter = fit(catalogue, encoded(catalogue, BACKBONES), OnBackbones(), device()).fitter
        found += [scores(fitter.logits(whole.only(rows), test), truth[test], rare) for rows in labelled]
    return table(HEADER, [[f"{score:.1f}" for score in np.mean(found, 0)]])
