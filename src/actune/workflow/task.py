"""What a stage is given, and the two small files through which it reports."""

import csv
import importlib
import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from actune.errors import check_format
from actune.evaluation.rows import Row
from actune.workflow.gpus import lease, visible_gpus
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
    leases: ExitStack | None  # ends with the job; None in a worker, which is given its `gpu`
    gpu: int | None = None
    artifacts: list[Path] = field(default_factory=list)  # for MLflow
    device_used: str = "cpu"

    def input(self, role: str) -> Path:
        return self.workspace.jobs[self.job.inputs[role].job].folder

    def run_stage(self) -> None:
        importlib.import_module(f"actune.workflow.stages.{self.job.stage}").run(self, **self.job.settings)

    def choose_device(self) -> str:
        from actune.devices import choose_device

        return choose_device(self.workspace.params.runtime.device).type

    def lease_gpus(self, count: int) -> list[int]:
        assert self.leases is not None
        return self.leases.enter_context(lease(count, visible_gpus()))

    def start_torch(self) -> "torch.device":
        import torch

        from actune.devices import tune_process

        tune_process(self.threads)
        self.device_used = self.choose_device()
        if self.device_used != "cuda":
            return torch.device(self.device_used)
        if self.gpu is None:
            self.gpu = self.lease_gpus(1)[0] if visible_gpus() else 0
        torch.cuda.set_device(self.gpu)
        return torch.device("cuda", self.gpu)

    def save_scores(self, rows: list[Row]) -> None:
        content = {"format": SCORES_FORMAT, "rows": [asdict(row) for row in rows]}
        (self.out / "scores.json").write_text(json.dumps(content, indent=1, allow_nan=False))

    def save_curves(self, history: list[dict[str, float]]) -> None:
        with (self.out / "curves.csv").open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(dict.fromkeys(name for row in history for name in row)))
            writer.writeheader()
            writer.writerows(history)


def read_scores(folder: Path) -> list[Row]:
    if not (folder / "scores.json").exists():
        return []
    content = json.loads((folder / "scores.json").read_text())
    check_format(content["format"], SCORES_FORMAT, folder)
    return [Row(**row) for row in content["rows"]]
