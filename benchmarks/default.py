"""The default run, as `make run` starts it, and the `fast` preset: their scores, their times and their estimates."""

import json
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text
from benchmarks.few_labels.datasets import ARCHIVES
from benchmarks.figures import Table
from benchmarks.measuring import run_command, table

COLUMNS = {"linear": "linear", "knn": "5-NN", "template": "template", "empirical": "`empirical`", "ubgean": "`ubgean`"}


def measure(preset: str, folder: Path) -> list[list[str]]:
    params = preset_text(preset)
    if "[cifar10]" in params and (archive := ARCHIVES / "cifar10-jpeg.tar.xz").exists():
        with tarfile.open(archive) as bundle:
            bundle.extractall(folder / "images", filter="data")
        params = params.replace("[cifar10]", "[cifar10-jpeg]").replace(
            "folders: {}", "folders: {cifar10-jpeg: {images: ../images}}"
        )
    create_workspace(root := folder / "work", params)
    printed = subprocess.check_output([sys.executable, "-m", "actune", "estimate"], cwd=root, text=True)
    print(printed, flush=True)
    started = time.perf_counter()
    run_command("snakemake --cores 8 all", root, quiet=True)
    times = [re.search(r"about (.*), one job", printed)[1], f"{(time.perf_counter() - started) / 60:.1f} minutes"]
    [(dataset, scores)] = json.loads((root / f"results/{preset}/tables/metrics.json").read_text()).items()
    rows = []
    for method, values in scores.items():
        opening = ["", "", ""] if rows else [f"`{preset}`, on {dataset}", *times]
        rows.append([*opening, f"`{method}`", *(f"{values[name]:.2f}" if name in values else "" for name in COLUMNS)])
    return rows


def run() -> Table:
    rows = []
    for preset in ("quick", "fast"):
        with tempfile.TemporaryDirectory() as folder:
            rows += measure(preset, Path(folder))
    return table(["Preset", "`actune estimate`", "It took", "Encoder", *COLUMNS.values()], rows)
