"""The default where the average is not enough: on signs, whose layout counts, and on tiles with small defects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from actune.classifier.balanced import balanced_accuracy
from actune.classifier.fit import Fit
from actune.classifier.fitter import DEFAULT
from actune.devices import tune_process
from benchmarks.few_labels import peers, script
from benchmarks.few_labels.datasets import Dataset
from benchmarks.few_labels.public import signs, tiles
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

DRAWS, SHOTS = 8, (5, 15)
LABELLED_FRAMES, FIRST_MIRRORED = ("00010", "00025"), 8
SCORES = ["actune", "The average alone", "The script", "HOG", "actune, without kin", "Its estimate"]
HELD = ["Intervals that hold all", "And those without kin"]
HEADER = ["Balanced accuracy, %", *SCORES, *HELD]


def compare(title: str, dataset: Dataset, draws: list[np.ndarray], first_class: int = 0) -> Iterator[list[object]]:
    """Scores the test images of the classes from `first_class` on. An interval is that of the training images alone."""
    average, of_peers = dataset.fitter(), (peers.script_features(dataset), peers.hog_features(dataset))
    truth = dataset.truth[rows := dataset.test[dataset.truth[dataset.test] >= first_class]]
    for labels in draws:
        fitter = dataset.default_for(labelled := dataset.labelled(labels))
        found = [each.predict(DEFAULT, labelled, rows) for each in (fitter, average)]
        found += [script.classify(features, labels, rows) for features in of_peers]
        scores = [balanced_accuracy(predicted == truth, truth) for predicted in found]
        estimate, groups = Fit(labelled, fitter).judged.estimate(), fitter.groups(dataset.catalogue)
        is_new = ~np.isin(groups[rows], groups[labelled.labelled])
        scores.append(on_new := balanced_accuracy((found[0] == truth)[is_new], truth[is_new]))
        print(title, np.round(scores, 1), is_new.mean(), estimate, flush=True)
        assert estimate
        held = [estimate.low <= score <= estimate.high for score in (scores[0], on_new)]
        yield [title, *scores, *([] if first_class else [estimate.score, *held])]


def run() -> Table:
    tune_process(CORES)
    road, factory = signs(), tiles()
    frames = road.labels_of(np.array([row for row in road.train if road.files[row].stem.endswith(LABELLED_FRAMES)]))
    records = [
        *compare("Signs, 10 labels a class", road, [frames]),
        *compare("Their four mirrored classes", road, [frames], FIRST_MIRRORED),
    ]
    for shots in SHOTS:
        records += compare(f"Tiles, {shots} labels a class", factory, [factory.draw(shots, n) for n in range(DRAWS)])
    rows = []
    for title, draws in pd.DataFrame(records, columns=HEADER).groupby(HEADER[0], sort=False):
        means = [f"{draws[name].mean():.1f}" if draws[name].notna().all() else "–" for name in SCORES]
        held = [f"{sum(draws[name])} of {len(draws)}" if draws[name].notna().all() else "–" for name in HELD]
        rows.append([str(title), *means, *held])
    return table(HEADER, rows)
