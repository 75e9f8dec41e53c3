"""How long commands take that have nothing to do."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from actune.workflow.template import create_workspace, preset_text
from benchmarks.measuring import heading, run_command, seconds_per_call, show


def run() -> None:
    heading("With nothing to do", "Seconds")
    with tempfile.TemporaryDirectory() as root:
        call = partial(run_command, place=Path(root), quiet=True)
        create_workspace(Path(root), preset_text("smoke"))
        call("actune run tables")
        for command in ("actune --help", "actune run tables", "snakemake --cores 8 all", "dvc repro"):
            seconds = statistics.median(seconds_per_call(partial(call, command)) for _ in range(3))
            show(f"`{command}`", f"{seconds:.2f}")
