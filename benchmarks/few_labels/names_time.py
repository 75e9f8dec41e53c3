"""What the names cost, from `init` to the report on 1,000 images: where they help, and where they do not."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from ruamel.yaml import YAML

from actune.classifier.encode import features_of
from actune.classifier.settings import FeatureSettings
from actune.data.catalogue import open_catalogue
from actune.data.features import open_stores
from actune.devices import tune_process
from actune.models.backbones.stored import StoredBackbone
from benchmarks.few_labels.datasets import KEPT, Dataset, find_datasets
from benchmarks.few_labels.public import photographs
from benchmarks.few_labels.timing import FIRST_LABELS, SNAKEMAKE, lay_out, write_labels
from benchmarks.figures import Table
from benchmarks.measuring import CORES, run_command, table

IMAGES, TIMED = 1000, 100


def whole_run(root: Path, name: str, with_names: bool = True) -> float:
    started = time.perf_counter()
    run_command(f"actune init {name} --images photos --labels labels.csv", root)
    if not with_names:
        params = YAML().load(root / name / "params.yaml")
        del params["adapt"]["images"]["backbones"][-1]
        YAML().dump(params, root / name / "params.yaml")
    run_command(SNAKEMAKE, root / name)
    return time.perf_counter() - started


def one_pass(work: Path) -> float:
    """Times the chosen backbones alone, on some of the decoded images, and scales that to all."""
    catalogue, rows, seconds = open_catalogue(work / "data/prepared/images"), np.arange(TIMED), 0.0
    for store in open_stores(work / "data/features/images"):
        backbone = StoredBackbone.open(store.folder).build().to(memory_format=torch.channels_last)
        arguments = catalogue.images[rows], catalogue.keys[rows], None, FeatureSettings(), store.precision
        started = time.perf_counter()
        features_of(backbone, *arguments)
        seconds += time.perf_counter() - started
    return seconds * len(catalogue) / TIMED


def measure(dataset: Dataset, names_help: bool) -> list[str]:
    with tempfile.TemporaryDirectory(dir=KEPT) as folder:
        write_labels(lay_out(dataset, IMAGES, root := Path(folder))[:FIRST_LABELS], root)
        seconds = whole_run(root, "work")
        chosen = json.loads((root / "work/results/images/model/model.json").read_text())["backbones"]
        other = one_pass(root / "work") if names_help else whole_run(root, "without", with_names=False)
    against = "One pass of those" if names_help else "The run without SigLIP"
    names = ", ".join(each["name"].partition("/")[2] for each in chosen)
    return [dataset.name, names, f"{seconds:.0f}", against, f"{other:.0f}", f"{seconds / other:.2f}×"]


def run() -> Table:
    tune_process(CORES)
    rows = [measure(photographs()[-1], names_help=True), measure(find_datasets()[0], names_help=False)]
    return table(["Images", "Chosen backbones", "Seconds", "Against", "Its seconds", "Ratio"], rows)
