"""A backbone as files, which features and models link to. It is built only when there are images to encode."""

import importlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from safetensors.torch import load_file, save
from torch import Tensor

from actune.atomic import replacing, write_text
from actune.data.features import Part
from actune.errors import ActuneError, check_format
from actune.models.backbones.base import Backbone, Preprocessing

FORMAT = 2
# ONNX holds 2 GiB in one file. The rest of that is left for the head, which grows with the features' width.
MOST_BYTES_OF_BACKBONES = 2 * 10**9
LIBRARIES = {"transformers": "hugging_face.HuggingFace", "timm": "timm_models.Timm", "actune": "trainable.Trainable"}


@dataclass(frozen=True)
class StoredBackbone:
    description: dict[str, Any]
    file: Path  # of its weights

    @classmethod
    def save(cls, name: str, backbone: Backbone, folder: Path) -> Self:
        description = {
            "format": FORMAT,
            "name": name,
            "library": backbone.library,
            "reads_names": backbone.reads_names,
            "size": backbone.size,
            "view_size": backbone.view_size,
            "preprocessing": backbone.preprocessing._asdict(),
            "own_pooling": backbone.own_pooling,
            "parts": list(map(asdict, backbone.parts)),
            "network": backbone.describe(),
        }
        save_tensors(backbone.weights(), folder / "backbone.safetensors")
        write_text(folder / "backbone.json", json.dumps(description, indent=1))
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        description = json.loads((folder / "backbone.json").read_text())
        check_format(description.pop("format"), FORMAT, folder)
        return cls(description, folder / "backbone.safetensors")

    def build(self) -> Backbone:
        return build_backbone(self.description, load_file(self.file))


def build_backbone(description: dict[str, Any], weights: dict[str, Tensor]) -> Backbone:
    kind = "image_text.ImageText" if description.get("reads_names") else LIBRARIES[description["library"]]
    module, name = kind.split(".")
    library = getattr(importlib.import_module(f"actune.models.backbones.{module}"), name)
    backbone: Backbone = library.restore(description["network"], weights, Preprocessing(**description["preprocessing"]))
    backbone.size, backbone.view_size = description["size"], description["view_size"]
    backbone.parts, backbone.own_pooling = [Part(**part) for part in description["parts"]], description["own_pooling"]
    return backbone.eval()


def check_exportable(sizes: Iterable[int]) -> None:
    """Takes the bytes of the backbones' weights, so that a model that cannot be exported is refused before any work."""
    if (size := sum(sizes)) > MOST_BYTES_OF_BACKBONES:
        raise ActuneError(
            f"The backbones have {size / 1e9:.2f} GB of weights, and one ONNX file has room for "
            f"{MOST_BYTES_OF_BACKBONES / 1e9:g} GB. Choose smaller backbones, or fewer."
        )


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(save({name: value.cpu().contiguous() for name, value in tensors.items()}))
