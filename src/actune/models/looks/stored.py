"""A look as files, which features and models link to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from safetensors.torch import load_file
from torch import Tensor

from actune.atomic import write_text
from actune.errors import check_format
from actune.models.backbones.stored import StoredBackbone, save_tensors
from actune.models.looks.base import Look
from actune.models.looks.detail import Detail, Detector
from actune.models.looks.layout import Layout
from actune.models.looks.shape import Shape

FORMAT = 1
LOOKS: dict[str, type[Look]] = {kind.name: kind for kind in (Layout, Shape, Detail, Detector)}


@dataclass(frozen=True)
class StoredLook:
    name: str
    settings: dict[str, Any]
    file: Path  # of its buffers
    backbone: Path  # the folder of the one that it borrows, which lies beside its own

    @classmethod
    def save(cls, look: Look, backbone: Path, folder: Path) -> Self:
        save_tensors(look.state_dict(), file := folder / "look.safetensors")
        description = {"format": FORMAT, "name": look.name, "settings": look.settings, "backbone": backbone.name}
        write_text(folder / "look.json", json.dumps(description, indent=1))
        return cls(look.name, look.settings, file, backbone)

    @classmethod
    def open(cls, folder: Path) -> Self:
        stored = json.loads((folder / "look.json").read_text())
        check_format(stored["format"], FORMAT, folder)
        return cls(stored["name"], stored["settings"], folder / "look.safetensors", folder.parent / stored["backbone"])

    @property
    def kind(self) -> type[Look]:
        return LOOKS[self.name]

    def described_among(self, backbones: Sequence[StoredBackbone]) -> dict[str, Any]:
        """Gives its entry in the description of a model with those backbones."""
        number = [each.file.parent for each in backbones].index(self.backbone)
        return {"name": self.name, "backbone": number, "settings": self.settings}

    def build(self) -> Look:
        return self.kind(**self.settings, **load_file(self.file))


def build_look(description: dict[str, Any], buffers: dict[str, Tensor]) -> Look:
    look = LOOKS[description["name"]](**description["settings"], **buffers)
    look.backbone = description["backbone"]
    return look
