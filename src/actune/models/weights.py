"""Loading starting weights, from wherever in a checkpoint they lie. They fit whole, or not at all."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from actune.errors import ActuneError
from actune.models.backbones.base import Backbone
from actune.models.network import Network

Tensors = dict[str, Tensor]
CONTAINERS = ("state_dict", "model_state_dict", "model", "student")
OF_A_TEACHER = ("momentum", "teacher", "target", "encoder_k", "ema")
NOT_THE_ENCODER = ("fc.", "head.", "classifier.", "predictor.")
DEEPEST_PREFIX = 4


def load_weights(network: Network, file: Path) -> None:
    backbone, stored = network.backbone, _read(file)
    expected = {name.removeprefix(backbone.stored_without): value for name, value in backbone.state_dict().items()}

    def rank(prefix: str) -> tuple[int, bool, int]:
        fitting = len(_under(prefix, stored, backbone, expected).keys() & expected)
        return -fitting, any(word in prefix for word in OF_A_TEACHER), len(prefix)

    prefixes = {
        "".join(f"{part}." for part in name.split(".")[:-1][:depth])
        for name in stored
        for depth in range(DEEPEST_PREFIX + 1)
    }
    # Files from before 2018 lack BatchNorm's step counters, which nothing reads.
    found = {name: value for name, value in expected.items() if name.endswith("num_batches_tracked")}
    found |= _under(min(sorted(prefixes), key=rank), stored, backbone, expected)
    misfits = [
        *(f"{name} is missing" for name in expected if name not in found),
        *(f"{name} is not part of the encoder" for name in found if name not in expected),
        *(
            f"{name} is {tuple(found[name].shape)}, not {tuple(value.shape)}"
            for name, value in expected.items()
            if name in found and found[name].shape != value.shape
        ),
    ]
    if misfits:
        settings = network.settings
        raise ActuneError(
            f"The weights {settings.weights!r} do not fit encoder.architecture '{settings.architecture}' with "
            f"encoder.stem '{settings.stem}'. Misfits: {len(misfits)}, such as: {'; '.join(misfits[:3])}."
        )
    backbone.load_state_dict({backbone.stored_without + name: value for name, value in found.items()})


def _under(prefix: str, stored: Tensors, backbone: Backbone, expected: Tensors) -> Tensors:
    found = {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}
    others = (*NOT_THE_ENCODER, f"{backbone.classifier_name}.")
    return backbone.adapt_weights(
        {name: value for name, value in found.items() if name in expected or not name.startswith(others)}
    )


def _read(file: Path) -> Tensors:
    try:
        stored: Any = load_file(file) if file.suffix == ".safetensors" else _unpickle(file)
        stored = next((stored[name] for name in CONTAINERS if isinstance(stored.get(name), dict)), stored)
    except (
        OSError,
        RuntimeError,
        EOFError,
        ValueError,
        AttributeError,
        SafetensorError,
        pickle.UnpicklingError,
    ) as error:
        raise ActuneError(f"{file} cannot be read as plain tensors ({type(error).__name__}).") from None
    if not (tensors := {str(name): value for name, value in stored.items() if isinstance(value, Tensor)}):
        raise ActuneError(f"{file} holds no tensors, neither by themselves nor under {', '.join(CONTAINERS)}.")
    return tensors


def _unpickle(file: Path) -> Any:
    """Lightning stores settings as objects. Blanks take their place, so that none of the file's code runs."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint(file) if zipfile.is_zipfile(file) else []
    blanks: Any = [
        (type("Blank", (_BlankDict if name.lower().endswith("dict") else _Blank,), {}), name) for name in names
    ]
    with torch.serialization.safe_globals(blanks):
        return torch.load(file, "cpu", weights_only=True)


class _Blank:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _BlankDict:
    def __new__(cls, *_: object) -> Any:
        return OrderedDict()  # torch fills no other kind
