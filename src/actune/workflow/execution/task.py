"""What a stage is given: its declared inputs, a place to write, and the machine."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actune.data.settings import DownloadSettings
from actune.plugins import blaming_plugins
from actune.progress import log
from actune.workflow.execution.gpus import visible_gpus
from actune.workflow.execution.leases import lease
from actune.workflow.planning.job import Job
from actune.workflow.planning.params import RuntimeSettings
from actune.workflow.planning.places import cache_file
from actune.workflow.planning.stages import STAGES

if TYPE_CHECKING:
    import torch


@dataclass
class Task:
    job: Job
    inputs: dict[str, Job]  # by role
    weights: Path | None  # the file that its encoder starts from
    runtime: RuntimeSettings
    download: DownloadSettings
    threads: int
    out: Path = field(default_factory=Path)  # published as the job's folder once the stage returns
    checkpoint: Path = field(default_factory=Path)  # outlives a crash
    on_epoch: Callable[[list[dict[str, float]]], None] = print
    leases: ExitStack | None = None  # ends with the job; None in a worker, which is given its `gpu`
    plugins: list[str] = field(default_factory=list)  # for its further processes to load
    backbones: list[Path] = field(default_factory=list)  # where the files of its `backbones` are
    earlier: Path | None = None  # its own last result, if that is whole and may be built on
    forced: bool = False
    code: str = ""  # a digest of it, for the keys of caches
    identity: dict[str, Any] = field(default_factory=dict)  # all that its result depends on
    shard: tuple[int, int] | None = None  # it only encodes this one of so many, and gives no result
    gpu: int | None = None
    artifacts: list[Path] = field(default_factory=list)  # for MLflow
    # For MLflow's first screen: the job that made the `model`, and a `text` in Markdown about it.
    headline: dict[str, str] | None = None
    measured: dict[str, float] = field(default_factory=dict)  # for the manifest, since it differs from run to run
    device_used: str = "cpu"

    def input(self, role: str) -> Path:
        return self.inputs[role].folder

    def cache_file(self, suffix: str) -> Path:
        """Gives a file for what the job's next run need not compute again. A forced run starts without it."""
        file = cache_file(self.job.name, suffix)
        if self.forced:
            file.unlink(missing_ok=True)
        return file

    def cache_folder(self, is_checked: bool = False) -> Path:
        """Does for several files what `cache_file` does for one.

        The job's result links to them, so they share any damage to it. Then they go, unless each `is_checked` first.
        """
        folder = cache_file(self.job.name, "")
        if self.forced or (not is_checked and not self.earlier and self.job.folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
        return folder

    @property
    def logged_model(self) -> Path:
        """Gives the place for a model that MLflow is to log."""
        return self.out.with_name("logged")

    def run_stage(self) -> None:
        with blaming_plugins():
            STAGES[self.job.stage].load()(self, **self.job.settings)

    def choose_device(self) -> str:
        from actune.devices import choose_device

        if not self.job.can_use_gpu:  # a cluster has given it none
            return "cpu"
        device = choose_device(self.runtime.device).type
        if device == "cpu" and self.runtime.device == "auto" and visible_gpus():
            log.warning(
                "this machine has a GPU that torch cannot use, so the job runs on the CPU. The driver may be too old "
                "for this build of torch; docs/getting-started.md says how to install another."
            )
        return device

    def lease_gpus(self, count: int) -> list[int]:
        assert self.leases is not None
        return self.leases.enter_context(lease(count, visible_gpus()))

    def start_torch(self, dtype: "Callable[[torch.device], torch.dtype] | None" = None) -> "torch.device":
        """`dtype` tells the log what the job computes in, if not in float32."""
        import torch

        from actune.devices import describe_device, tune_process

        tune_process(self.threads)
        self.device_used = self.choose_device()
        device = torch.device(self.device_used)
        if self.device_used == "cuda":
            if self.gpu is None:
                self.gpu = self.lease_gpus(1)[0] if visible_gpus() else 0
            torch.cuda.set_device(self.gpu)
            device = torch.device("cuda", self.gpu)
        if not self.job.training:  # the loop names its own precision
            name = str(dtype(device) if dtype else torch.float32).removeprefix("torch.")
            log.info("computing on %s, in %s", describe_device(device), name)
        return device
