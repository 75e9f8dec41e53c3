"""The detector on magnetic tiles, and how often a map's hottest point is at the defect."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

import actune
from actune.classifier.fit import Fit
from actune.devices import tune_process
from benchmarks.few_labels.public import tiles
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

GOOD, SMALL_DEFECTS = "Free", ("Blowhole", "Break", "Crack")
PATCH = 14  # pixels
SHOTS = 15


def hits(model: actune.Classifier, files: list[Path]) -> str:
    found = []
    for file, heat in zip(files, model.explain(files), strict=True):
        mask = np.asarray(Image.open(file.with_suffix(".png")).convert("L")) > 127
        hottest = (np.add(np.unravel_index(heat.argmax(), heat.shape), 0.5) / heat.shape) * mask.shape
        found += [np.abs(np.argwhere(mask) - hottest).max(1).min() <= PATCH] if mask.any() else []
    return f"{np.mean(found):.0%} of {len(found)}"


def run() -> Table:
    tune_process(CORES)
    dataset = tiles()
    names, files = np.array(dataset.classes)[dataset.truth], np.array(dataset.files)
    small = list(files[dataset.test[np.isin(names[dataset.test], SMALL_DEFECTS)]])
    with tempfile.TemporaryDirectory() as folder:
        labelled = dataset.labelled(dataset.draw(SHOTS, 0))
        Fit(labelled, dataset.default_for(labelled)).save(Path(folder))
        print(of_classifier := hits(actune.Classifier.load(folder), small), flush=True)
    detector = actune.Classifier().fit(list(files[dataset.train[names[dataset.train] == GOOD]]))
    novelty, is_good = detector.novelty(list(files[dataset.test])), names[dataset.test] == GOOD
    rows = [
        ["The detector's AUROC", f"{100 * roc_auc_score(~is_good, novelty):.1f}"],
        ["Its false alarms, set at 5%", f"{np.mean(novelty[is_good] > 1):.1%} of {is_good.sum()}"],
        ["The defects that it finds", f"{np.mean(novelty[~is_good] > 1):.0%} of {(~is_good).sum()}"],
        ["Its hottest point is at the defect", hits(detector, small)],
        [f"So is that of a classifier with {SHOTS} labels a class", of_classifier],
    ]
    return table(["Magnetic tiles", "Test images"], rows)
