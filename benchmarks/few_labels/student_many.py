"""The README's commands with a student, on 10,000 labelled tiles of EuroSAT. The test images are those of USB."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.few_labels.datasets import KEPT
from benchmarks.few_labels.usb import eurosat
from benchmarks.figures import Table
from benchmarks.measuring import run_command, table

LABELS = 10_000
HOME = KEPT / "student-many"
RESULTS = HOME / "work/results/images"


def lay_out() -> None:
    dataset = eurosat()
    chosen = dataset.draw(LABELS // len(dataset.classes), 0) >= 0
    for name, rows in {"tiles": chosen.nonzero()[0], "checked": dataset.test}.items():
        for file in (dataset.files[row] for row in rows):
            (folder := HOME / name / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
    run_command("actune init work --images tiles --student default", HOME)


def accuracy_of(model: Path) -> float:
    command = [sys.executable, "-m", "actune", "evaluate", model, HOME / "checked", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["accuracy"]


def figures(minutes: float) -> Table:
    """`minutes` are those of the whole run."""
    winner = json.loads((RESULTS / "select/images/contest.json").read_text())["winner"]
    its_own = json.loads((RESULTS / "student/manifest.json").read_text())["runtime"]["seconds"] / 60
    rows = [
        [
            title + ", exported" * (stage == winner),
            f"{accuracy_of(folder):.1f}",
            "{balanced_accuracy:.1f} ({low:.1f} to {high:.1f})".format(
                **json.loads((folder / "model.json").read_text())["estimate"]
            ),
            f"{spent:.0f}",
        ]
        for title, stage, folder, spent in [
            ("Teacher", "adapt", RESULTS / "adapt/images", minutes - its_own),
            ("Student", "student", RESULTS / "student", its_own),
        ]
    ]
    return table(["Model", "Test accuracy, %", "Its estimate", "Minutes"], rows)


def run() -> Table:
    shutil.rmtree(HOME, ignore_errors=True)
    lay_out()
    started = time.perf_counter()
    run_command("snakemake --cores 8 all", HOME / "work")
    return figures((time.perf_counter() - started) / 60)
