"""What a stage is given, and the two small files through which it reports."""

import csv
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from actune.errors import check_format
from actune.evaluation.rows import Row
from actune.workflow.plan import Job
from actune.workflow.workspace import Workspace

if TYPE_CHECKING:
    import torch

ARCHIVES = Path("data/archives")  # downloads land here, and users may put files here by hand
SCORES_FORMAT = 1


@dataclass
class Task:
    workspace: Workspace
    job: Job
    out: Path  # published as the job's folder once the stage returns
    checkpoint: Path  # outlives a crash
    threads: int
    on_epoch: Callable[[list[dict[str, float]]], None]
    artifacts: list[Path] = field(default_factory=list)  # for MLflow
    device_used: str = "cpu"

    def input(self, role: str) -> Path:
        return self.workspace.jobs[self.job.inputs[role].job].folder

    def start_torch(self) -> "torch.device":
        from actune.devices import choose_device, tune_process

        tune_process(self.threads)
        device = choose_device(self.workspace.params.runtime.device)
        self.device_used = device.type
        return device

    def save_scores(self, rows: list[Row]) -> None:
        content = {"format": SCORES_FORMAT, "rows": [asdict(row) for row in rows]}
        (self.out / "scores.json").write_text(json.dumps(content, indent=1, allow_nan=False))

    def save_curves(self, history: list[dict[str, float]]) -> None:
        with (self.out / "curves.csv").open("w", newline="") as stream:
            writer = csv.DictWriter(stream, history[0].keys())
            writer.writeheader()
            writer.writerows(history)


def read_scores(folder: Path) -> list[Row]:
    if not (folder / "scores.json").exists():
        return []
    content = json.loads((folder / "scores.json").read_text())
    check_format(content["format"], SCORES_FORMAT, folder)
    return [Row(**row) for row in content["rows"]]
