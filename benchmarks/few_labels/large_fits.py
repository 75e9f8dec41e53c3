"""The whole fit, with its findings and controls, on made-up features as wide as the default backbones'."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from actune.classifier.fit import fit
from actune.classifier.settings import SHARD_IMAGES, OnBackbones
from actune.data.catalogue import KEY_BYTES, About, Catalogue
from actune.data.features import Features, Part, Store
from actune.data.views.kinds import KINDS
from actune.devices import tune_process
from benchmarks.few_labels.datasets import KEPT
from benchmarks.figures import Table
from benchmarks.measuring import CORES, isolated, peak_gigabytes, table

CASES = [(1_000_000, 50, 10), (30_000, 30_000, 100)]  # images, labels and classes
PARTS = [*[Part(384)] * 8, Part(384, last=True, main=True), Part(384, last=True), Part(128), Part(256), Part(512)]
NOISES, SIGNAL = 4096, 0.1


def made_up(images: int, labels: int, classes: int) -> Catalogue:
    keys = np.random.default_rng(0).integers(256, size=(images, KEY_BYTES), dtype=np.uint8)
    about, truth = About(list(map(str, range(classes))), 0, images), np.arange(images) % classes
    return Catalogue(about, keys, truth, np.full(images, "train"), np.zeros(images, bool)).only(np.arange(labels))


def write_features(catalogue: Catalogue, store: Store) -> None:
    """An image is its class's centre, and two of some noises. A view draws one of those anew."""
    torch.manual_seed(0)
    width, classes = sum(part.width for part in PARTS), len(catalogue.classes)
    centres, noises = (SIGNAL * torch.randn(classes, width)).half(), (0.7 * torch.randn(NOISES, width)).half()
    viewed = np.union1d(catalogue.sample(OnBackbones().features.view_images), catalogue.labelled)
    for rows in np.array_split(np.arange(len(catalogue)), len(catalogue) // SHARD_IMAGES):
        lasting = centres[rows % classes] + noises[torch.randint(NOISES, (len(rows),))]
        store.add("clean", catalogue.keys[rows], (lasting + noises[torch.randint(NOISES, (len(rows),))]).numpy())
        if (has_views := np.isin(rows, viewed)).any():
            views = lasting[has_views, None] + noises[torch.randint(NOISES, (has_views.sum(), len(KINDS)))]
            store.add("views", catalogue.keys[rows[has_views]], views.numpy())


def timed_fit(case: tuple[int, int, int], store: Store) -> list[str]:
    tune_process(CORES)
    catalogue, started = made_up(*case), time.perf_counter()
    fitted = fit(catalogue, Features([store], catalogue), OnBackbones(), torch.device("cpu"))
    assert fitted.head.novelty and fitted.findings.estimate and list(fitted.scores())
    return [f"{time.perf_counter() - started:.0f}", f"{peak_gigabytes():.1f}"]


def measure(case: tuple[int, int, int]) -> list[str]:
    with tempfile.TemporaryDirectory(dir=KEPT) as folder:
        write_features(made_up(*case), store := Store(Path(folder), PARTS, "float32"))
        return [*(f"{count:,}" for count in case), *isolated(timed_fit, case, store)]


def run() -> Table:
    KEPT.mkdir(parents=True, exist_ok=True)
    return table(["Images", "Labels", "Classes", "Seconds", "Peak GB"], list(map(measure, CASES)))
