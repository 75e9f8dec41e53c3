"""How long the smoke preset takes, which is mostly starting its jobs; and commands that have nothing to do."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text
from benchmarks.figures import Table
from benchmarks.measuring import run_command, seconds_per_call, table

ENGINES = ("snakemake --cores 8 all", "dvc repro")


def run() -> Table:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for number, command in enumerate(ENGINES):
            create_workspace(root := Path(folder, str(number)), preset_text("smoke"))
            started = time.perf_counter()
            run_command(command, root, quiet=True)
            rows.append([f"`{command}`", "The smoke preset", f"{time.perf_counter() - started:.1f}"])
        for command in ("actune --help", "actune run tables", *ENGINES):
            call = partial(run_command, command, root, quiet=True)
            rows.append(
                [f"`{command}`", "Nothing", f"{statistics.median(seconds_per_call(call) for _ in range(3)):.1f}"]
            )
    return table(["Command", "Has to do", "Seconds"], rows)
