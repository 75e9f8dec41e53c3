"""The default run, as `make run` starts it: its scores and its time."""

import json
import tempfile
import time
from pathlib import Path

from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text
from benchmarks.figures import Table
from benchmarks.measuring import run_command, table

COLUMNS = {"linear": "linear", "knn": "5-NN", "template": "template", "empirical": "`empirical`", "ubgean": "`ubgean`"}


def run() -> Table:
    with tempfile.TemporaryDirectory() as folder:
        create_workspace(root := Path(folder), preset_text("quick"))
        started = time.perf_counter()
        run_command("snakemake --cores 8 all", root, quiet=True)
        minutes = (time.perf_counter() - started) / 60
        scores = json.loads((root / "results/quick/tables/metrics.json").read_text())["fashion-mini"]
    rows = [[f"`{method}`", *(f"{values[name]:.2f}" for name in COLUMNS)] for method, values in scores.items()]
    return table([f"Encoder ({minutes:.1f} minutes for all)", *COLUMNS.values()], rows)
