"""Loading starting weights. They fit whole, or not at all."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from actune.errors import ActuneError
from actune.models.network import Network


def load_weights(network: Network, file: Path) -> None:
    found = network.backbone.adapt_weights(_read_backbone(file))
    expected = network.backbone.state_dict()
    # Files from before 2018 lack BatchNorm's step counters, which nothing reads.
    found = {name: value for name, value in expected.items() if name.endswith("num_batches_tracked")} | found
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
    network.backbone.load_state_dict(found)


def _read_backbone(file: Path) -> dict[str, Tensor]:
    try:
        stored: Any = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        tensors = stored.get("state_dict", stored)
    except (OSError, RuntimeError, EOFError, AttributeError, SafetensorError, pickle.UnpicklingError) as error:
        raise ActuneError(f"{file} cannot be read as plain tensors ({type(error).__name__}).") from None
    renamed = {name.removeprefix("module.").removeprefix("encoder."): value for name, value in tensors.items()}
    return {name: value for name, value in renamed.items() if not name.startswith(("fc.", "predictor."))}
