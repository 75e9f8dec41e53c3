"""How often the estimate's interval holds the test score. Each draw has its own trial of the backbones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from actune.classifier.balanced import Interval
from actune.classifier.fit import Fit
from actune.data.catalogue import Catalogue
from actune.devices import tune_process
from benchmarks.few_labels.datasets import DRAWS, Dataset, find_datasets
from benchmarks.few_labels.public import all_scenes, photographs
from benchmarks.few_labels.several import draw_images
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

SHOTS, SHOTS_OF_PHOTOGRAPHS, IMAGES_WITH_SEVERAL = (5, 20), (3, 5, 10), (25, 50, 100)
Found = tuple[Interval, float]  # and the score on the test images


def estimated(dataset: Dataset, catalogue: Catalogue) -> Iterator[Found]:
    """Gives the score's interval, and with several classes an image also that of F1."""
    fit = Fit(catalogue, dataset.default_for(catalogue))
    judged = fit.validation.judged()
    tested = fit.held_out(dataset.test, fit.fitter.logits(catalogue, dataset.test), fit.calibration, "val")
    tested = replace(tested, truth=dataset.truth[dataset.test])
    yield judged.interval(), tested.score
    if judged.several:
        yield judged.f1_interval(), tested.f1_interval().value


def row(name: str, labels: str, found: list[Found]) -> list[str]:
    (estimates, lows, highs), scores = np.array([each for each, _ in found]).T, np.array([each for _, each in found])
    held = f"{((lows <= scores) & (scores <= highs)).sum()} of {len(found)}"
    print(
        line := [name, labels, held, f"{(highs - lows).mean():.1f}", f"{(estimates - scores).mean():+.1f}"], flush=True
    )
    return line


def run() -> Table:
    tune_process(CORES)
    rows, everything = [], []
    for datasets, shots in [(find_datasets(), SHOTS), (photographs(), SHOTS_OF_PHOTOGRAPHS)]:
        for dataset in datasets:
            draws = (dataset.labelled(dataset.draw(count, draw)) for count in shots for draw in range(DRAWS))
            everything += (found := [each for catalogue in draws for each in estimated(dataset, catalogue)])
            rows.append(row(dataset.name, f"{', '.join(map(str, shots))} a class", found))
    scenes, counts = all_scenes(), ", ".join(map(str, IMAGES_WITH_SEVERAL))
    draws = (draw_images(scenes, count, draw) for count in IMAGES_WITH_SEVERAL for draw in range(DRAWS))
    precisions, f1s = map(list, zip(*(estimated(scenes, catalogue) for catalogue in draws), strict=True))
    rows += [row(scenes.name, counts, precisions), row("All of those", "", everything + precisions)]
    rows.append(row(f"{scenes.name}: macro F1", counts, f1s))
    return table(
        ["Dataset", "Labels", "Intervals that hold", "Their width, points", "The estimate less the test score"], rows
    )
