"""What each part is given."""

from dataclasses import dataclass
from pathlib import Path

from actune.models.settings import EncoderSettings
from actune.training.settings import PretrainSettings


@dataclass(frozen=True)
class Setup:
    rehearsal: bool
    modes: list[str]
    data: Path | None
    out: Path
    epochs: int | None
    deadline: float  # as `time.time` counts

    @property
    def device(self) -> str:
        return "cpu" if self.rehearsal else "cuda"

    @property
    def paper_recipe(self) -> PretrainSettings:
        if self.rehearsal:
            return PretrainSettings(encoder=EncoderSettings(architecture="small", width=4), views=2)
        return PretrainSettings()
