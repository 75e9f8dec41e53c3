"""Fetching published weights. Free of torch, unless torchvision has to be asked for an address."""

import errno
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from actune.atomic import sha256_of
from actune.data.download import fetch
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError, unknown

SIMSIAM = "https://dl.fbaipublicfiles.com/simsiam/models/100ep/pretrain/checkpoint_0099.pth.tar"


class Fetched(NamedTuple):
    file: Path
    revision: str | None = None  # the commit of a Hugging Face repository


class PublishedFile(NamedTuple):
    url: str
    digest: str = ""  # the start of its SHA-256
    size: int = 0  # in bytes, if that is known


def published_file(name: str, architecture: str) -> PublishedFile | None:
    """Gives None for a name on Hugging Face."""
    if not name.startswith("torchvision/"):
        return PublishedFile(SIMSIAM) if name == "simsiam" else None
    from torchvision.models import get_model_weights

    version, versions = name.removeprefix("torchvision/"), get_model_weights(architecture).__members__
    if version not in versions:
        raise ActuneError(f"encoder.weights: {unknown('torchvision weights', version, versions)}")
    url, mebibytes = versions[version].url, versions[version].meta["_file_size"]
    return PublishedFile(url, Path(url).stem.rsplit("-")[-1], round(mebibytes * 2**20))


def fetch_weights(
    name: str, architecture: str, archives: Path, download: DownloadSettings, revision: str | None = None
) -> Fetched:
    """`name` is "simsiam", "torchvision/<weights>" or a Hugging Face repository."""
    if published := published_file(name, architecture):
        file = fetch(published.url, None, archives, download)
        if file.name not in download.checksums and not sha256_of(file).startswith(published.digest):
            raise ActuneError(f"{file} does not have the checksum in its name. Delete it to download it again.")
        return Fetched(file)
    from huggingface_hub import hf_hub_download

    try:
        file = Path(hf_hub_download(name, "model.safetensors", revision=revision))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        wanted = f"{name!r} at revision {revision}" if revision else repr(name)
        raise ActuneError(
            f"Could not get {wanted} from Hugging Face. {why_the_hub_failed(error)} You can also set "
            "encoder.weights to a .safetensors file on this machine."
        ) from None
    return Fetched(file, file.parent.name)  # the client keeps a file in snapshots/<commit>/


def why_the_hub_failed(error: BaseException) -> str:
    """Gives the cause and its remedy, as sentences."""
    from huggingface_hub import constants
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError):  # the client's name for most failed requests
        error = error.__cause__ or error
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return f"It has had too many requests (HTTP {status}). Try again later, or log in with `hf auth login`."
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return f"Its server has a fault (HTTP {status}). Try again later."
        return f"It refused the request (HTTP {status}). Check the name, and that your account may use this model."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk that holds {constants.HF_HUB_CACHE} is full. Free some space, or set HF_HOME to another disk."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be written ({error.strerror}). Set HF_HOME to another folder."
    if constants.HF_HUB_OFFLINE:
        return "It is not on this machine, and HF_HUB_OFFLINE forbids downloads."
    return f"The download failed ({type(error).__name__}: {error}). Check the network."
