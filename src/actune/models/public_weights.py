"""Fetching published weights. Free of torch, unless torchvision has to be asked for an address."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from actune.data.download import fetch
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError, unknown

SIMSIAM = "https://dl.fbaipublicfiles.com/simsiam/models/100ep/pretrain/checkpoint_0099.pth.tar"


class Fetched(NamedTuple):
    file: Path
    revision: str | None = None  # the commit of a Hugging Face repository


def fetch_weights(
    name: str, architecture: str, archives: Path, download: DownloadSettings, revision: str | None = None
) -> Fetched:
    """`name` is "simsiam", "torchvision/<weights>" or a Hugging Face repository."""
    if name == "simsiam":
        return Fetched(fetch(SIMSIAM, None, archives, download))
    if name.startswith("torchvision/"):
        return Fetched(_from_torchvision(name.removeprefix("torchvision/"), architecture, archives, download))
    from huggingface_hub import hf_hub_download

    try:
        file = Path(hf_hub_download(name, "model.safetensors", revision=revision))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        wanted = f"{name!r} at revision {revision}" if revision else repr(name)
        raise ActuneError(
            f"Could not get {wanted} from Hugging Face ({type(error).__name__}). Check the name and the "
            "network, or set encoder.weights to a .safetensors file on this machine."
        ) from None
    return Fetched(file, file.parent.name)  # the client keeps a file in snapshots/<commit>/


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
