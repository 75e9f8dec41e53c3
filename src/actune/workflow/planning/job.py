"""A job: one stage at one place in the matrix, with all that its result depends on."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from actune.models.settings import BackboneSettings, EncoderSettings
from actune.papers.training.settings import FitSettings
from actune.registry import Entry
from actune.schema import Settings
from actune.workflow.planning.resolve import Cell
from actune.workflow.planning.stages import STAGES


@dataclass(frozen=True)
class Input:
    job: str
    reads: str = "*"  # patterns of the files that matter; changes to the others make nothing stale


@dataclass(frozen=True)
class Job:
    stage: str
    cell: Cell | None
    folder: Path
    settings: dict[str, Any] = field(default_factory=dict)  # the keyword arguments of the stage's `run`
    schemas: dict[str, type[Settings]] = field(default_factory=dict)  # of the settings that are plain dictionaries
    inputs: dict[str, Input] = field(default_factory=dict)  # by role
    uses: dict[str, Entry] = field(default_factory=dict)  # its method, architecture and so on, by title
    outside: tuple[Path, ...] = ()  # files and folders that it reads and no job makes
    saved_splits: Path | None = None  # which it both reads and adds to
    starts_from: EncoderSettings | None = None  # if those name public weights
    computes: bool = True  # false if it only copies or writes a few bytes
    skipped: bool = False  # DVC's matrix has no holes, so a skipped job still writes a manifest
    label: str = ""  # tells a sweep's variant from the job in its cell; or names a job that has no cell

    @property
    def name(self) -> str:
        place = ".".join(str(part) for part in (self.cell, self.label) if part)
        return f"{self.stage}/{place}" if place else self.stage

    @property
    def dataset(self) -> str:
        assert self.cell is not None
        return self.cell.dataset

    def needs_any(self, jobs: set[str]) -> bool:
        return any(source.job in jobs for source in self.inputs.values())

    @property
    def entries(self) -> dict[str, Entry]:
        return {} if self.skipped else STAGES.select(self.stage) | self.uses

    @property
    def can_use_gpu(self) -> bool:
        return STAGES[self.stage].gpu and self.computes and not self.skipped

    @property
    def backbones(self) -> list[BackboneSettings]:
        return list(self.settings.get("backbones", []))

    @property
    def public_backbones(self) -> list[str]:
        """The others are files, or encoders that are among its inputs."""
        return [each.name for each in self.backbones if not each.path and f"backbone {each.name}" not in self.inputs]

    @property
    def training(self) -> FitSettings | None:
        return next((section for section in self.settings.values() if isinstance(section, FitSettings)), None)

    @property
    def processes(self) -> int:
        """On all nodes together."""
        return self.training.processes if self.training else 1

    @property
    def nodes(self) -> int:
        return self.training.nodes if self.training else 1
