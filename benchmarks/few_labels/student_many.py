"""The README's commands with a student, on 10,000 labelled tiles of EuroSAT. The test images are those of USB."""

import json
import shutil
import subprocess
import sys

from benchmarks.few_labels.datasets import KEPT
from benchmarks.few_labels.usb import eurosat
from benchmarks.figures import Table
from benchmarks.measuring import run_command, table

LABELS = 10_000
HOME = KEPT / "student-many"  # it is kept, so that a stopped run resumes
RESULTS = HOME / "work/results/images"


def lay_out() -> None:
    dataset = eurosat()
    chosen = dataset.draw(LABELS // len(dataset.classes), 0) >= 0
    for name, rows in {"tiles": chosen.nonzero()[0], "checked": dataset.test}.items():
        for file in (dataset.files[row] for row in rows):
            (folder := HOME / name / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
    run_command("actune init work --images tiles --student default", HOME)


def run() -> Table:
    if not (HOME / "work").exists():
        lay_out()
    run_command("snakemake --cores 8 all", HOME / "work")
    manifests = [json.loads(file.read_text()) for file in (HOME / "work").glob("[dr]*/**/manifest.json")]
    minutes = {each["job"]: each["runtime"]["seconds"] / 60 for each in manifests if "runtime" in each}
    command = [sys.executable, "-m", "actune", "evaluate", RESULTS / "model", HOME / "checked", "--json"]
    scores = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    winner = json.loads((RESULTS / "select/images/contest.json").read_text())["winner"]
    estimate = json.loads((RESULTS / "model/model.json").read_text())["estimate"]
    row = [
        "The student" if winner == "student" else "Its teacher",
        f"{scores['accuracy']:.1f}",
        "{balanced_accuracy:.1f} ({low:.1f} to {high:.1f})".format(**estimate),
        f"{sum(minutes.values()):.0f}",
        f"{minutes['student/images']:.0f}",
    ]
    return table(
        ["The exported model", "Test accuracy, %", "Its estimate", "Minutes of all jobs", "Of the student"], [row]
    )
