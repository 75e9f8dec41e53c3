"""Public starting weights. They fit whole, or not at all."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from actune.data.download import fetch
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError, unknown
from actune.models.network import Network
from actune.models.settings import WEIGHT_FILE_SUFFIXES

SIMSIAM = "https://dl.fbaipublicfiles.com/simsiam/models/100ep/pretrain/checkpoint_0099.pth.tar"


def locate_weights(name: str, architecture: str, archives: Path, download: DownloadSettings) -> Path:
    """`name` is a file, "simsiam", "torchvision/<weights>" or a Hugging Face repository."""
    if name.endswith(WEIGHT_FILE_SUFFIXES):
        return Path(name).expanduser()
    if name == "simsiam":
        return fetch(SIMSIAM, None, archives, download)
    if name.startswith("torchvision/"):
        return _from_torchvision(name.removeprefix("torchvision/"), architecture, archives, download)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise ActuneError(
            f"Could not get {name!r} from Hugging Face ({type(error).__name__}). Check the name and the "
            "network, or set encoder.weights to a .safetensors file on this machine."
        ) from None


def _from_torchvision(version: str, architecture: str, archives: Path, download: DownloadSettings) -> Path:
    from torchvision.models import get_model_weights

    versions = get_model_weights(architecture).__members__
    if version not in versions:
        raise ActuneError(f"encoder.weights: {unknown('torchvision weights', version, versions)}")
    file = fetch(versions[version].url, None, archives, download)
    # torchvision ends each file's name with the start of its SHA-256.
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    if file.name not in download.checksums and not digest.startswith(file.stem.rsplit("-")[-1]):
        raise ActuneError(f"{file} does not have the checksum in its name. Delete it to download it again.")
    return file


def load_weights(network: Network, file: Path) -> None:
    found = _read_backbone(file)
    if network.settings.architecture == "dinov2_small":
        from actune.models.dinov2 import adapt_weights  # timm takes seconds to import

        found = adapt_weights(found, network.input_size)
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
