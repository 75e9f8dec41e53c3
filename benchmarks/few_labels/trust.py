"""Whether the model's account of itself holds: its probabilities, its novelty and its suspect labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from actune.classifier.calibration import calibration_error
from actune.classifier.fitter import Fitter
from actune.classifier.novelty import fit_novelty
from actune.classifier.suggesting import ONE_BY_CHANCE_IN, Suggester
from actune.classifier.validation import Validation
from actune.devices import tune_process
from actune.serving.inference import NOVEL_ABOVE
from benchmarks.few_labels.accuracy import SHOTS
from benchmarks.few_labels.datasets import DRAWS, Dataset, device, find_datasets, score_table
from benchmarks.figures import Table
from benchmarks.measuring import CORES

LABELS, WRONG, LOOKED_AT = 200, 20, 30
PAGE, LABELLED = 12, 50
Record = tuple[str, float]


def calibration(dataset: Dataset, fitter: Fitter) -> Iterator[Record]:
    truth = dataset.truth[dataset.test]
    for count in SHOTS:
        for draw in range(DRAWS):
            labels = dataset.draw(count, draw)
            validation = Validation(fitter, dataset.labelled(labels))
            probabilities = (
                fitter.apply(fitter.fit(validation.catalogue, validation.calibration), dataset.test).softmax(1).numpy()
            )
            yield f"Calibration error at {count}, %", 100 * calibration_error(probabilities, truth)


def novelty(dataset: Dataset, fitter: Fitter, others: list[Dataset]) -> Iterator[Record]:
    labels = dataset.labelled(dataset.draw(5, 0))
    measure = fit_novelty(fitter, labels, Validation(fitter, labels).groups)
    for shown in [dataset, *others]:
        novel = measure(torch.from_numpy(shown.features.clean(shown.test)).to(device()).float()) > NOVEL_ABOVE
        yield (
            "Own images flagged, %" if shown is dataset else "Other datasets' images flagged, %",
            100 * float(novel.float().mean()),
        )


def suspects(dataset: Dataset, fitter: Fitter) -> Iterator[Record]:
    for draw in range(DRAWS):
        generator, count = np.random.default_rng(draw), len(dataset.classes)
        labels = dataset.labels_of(rows := generator.permutation(dataset.train)[:LABELS])
        labels[rows[:WRONG]] = (labels[rows[:WRONG]] + generator.integers(1, count, WRONG)) % count
        found = Validation(fitter, dataset.labelled(labels)).suspects()
        listed = found.rows[:LOOKED_AT]
        yield f"Wrong labels among the first {LOOKED_AT} suspects, %", 100 * np.isin(rows[:WRONG], listed).mean()


def labelling(dataset: Dataset, fitter: Fitter) -> Iterator[Record]:
    def accuracy(rows: np.ndarray) -> float:
        return dataset.accuracy(fitter.logits(dataset.labelled(dataset.labels_of(rows)), dataset.test).argmax(1))

    for draw in range(DRAWS):
        generator, rows = np.random.default_rng(draw), np.zeros(0, int)
        by_chance = generator.integers(ONE_BY_CHANCE_IN, size=len(dataset.files)) == 0
        while len(rows) < LABELLED:
            suggester = Suggester(fitter, dataset.catalogue.only(rows))
            suggester.by_chance = by_chance
            rows = np.append(rows, suggester.suggest(PAGE).rows)
        yield f"Accuracy at {LABELLED} labels in the page's order, %", accuracy(rows[:LABELLED])
        yield "The same in random order, %", accuracy(generator.permutation(dataset.train)[:LABELLED])


def run() -> Table:
    tune_process(CORES)
    datasets, records = find_datasets(), []
    for dataset in datasets:
        fitter, others = dataset.fitter(), [other for other in datasets if other is not dataset]
        found = [
            *calibration(dataset, fitter),
            *novelty(dataset, fitter, others),
            *suspects(dataset, fitter),
            *labelling(dataset, fitter),
        ]
        print(dataset.name, pd.DataFrame(found).groupby(0, sort=False).mean().round(1), flush=True)
        records += [(check, dataset.name, value) for check, value in found]
    return score_table(pd.DataFrame(records, columns=["Check", "dataset", "accuracy"]), ["Check"])
