"""From a backbone's name to its files on this machine."""

import json
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from actune.errors import ActuneError, unknown
from actune.models.public_weights import Fetched, why_the_hub_failed
from actune.models.settings import TOKENIZER

WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
VOCABULARIES = ("spiece.model", "tokenizer.json", "vocab.txt")  # a tokenizer needs the first of these that it has


def bytes_to_fetch(name: str) -> int:
    """Asks the hub how large the weights are, unless they are on this machine. `fetch_backbone` explains a failure."""
    from huggingface_hub import hf_hub_download

    repository, whole = repository_of(name), [file for file in WEIGHTS if not file.endswith(".json")]
    if not cached_weights(name):
        for file in whole:
            with suppress(Exception):
                return hf_hub_download(repository, file, dry_run=True).file_size or 0
    return 0


def cached_weights(name: str, revision: str | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = (try_to_load_from_cache(repository_of(name), file, revision=revision) for file in WEIGHTS)
    return next((Path(file) for file in found if isinstance(file, str)), None)


def fetch_backbone(name: str, revision: str | None = None) -> Fetched:
    """The folder of a Hugging Face repository, or of a model that timm knows by `name`."""
    repository = repository_of(name)
    try:
        folder = _download(repository, revision)
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise ActuneError(
            f"Could not get the backbone {repository!r} from Hugging Face. {why_the_hub_failed(error)} You can also "
            "give the path of a folder that holds the model."
        ) from None
    if not folder:
        raise ActuneError(f"{repository!r} is no model of transformers or timm: it lacks config.json or weights.")
    return Fetched(folder, folder.name)


def _download(repository: str, revision: str | None) -> Path | None:
    """File by file, as transformers does, since a mirror need not be able to list a repository."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError

    def get(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(repository, file, revision=revision))
        except LocalEntryNotFoundError:  # the hub is out of reach, which matters unless it has said so before
            if try_to_load_from_cache(repository, file, revision=revision) is None:
                raise
        except HfHubHTTPError as error:  # a mirror need not say whether it is the file or the model that is missing
            is_optional = file != "config.json" and error.response.status_code == HTTPStatus.NOT_FOUND
            if not (is_optional or isinstance(error, EntryNotFoundError)):
                raise
        return None

    if not (config := get("config.json")):
        return None
    revision = config.parent.name  # the client keeps files in snapshots/<commit>/
    if "model_type" in (described := json.loads(config.read_bytes())):
        get("preprocessor_config.json")
    if "text_config" in described and get(TOKENIZER):
        next(filter(None, map(get, VOCABULARIES)), None)
    weights = next(filter(None, map(get, WEIGHTS)), None)
    if weights and weights.suffix == ".json":
        for shard in sorted(set(json.loads(weights.read_bytes())["weight_map"].values())):
            get(shard)
    return weights and config.parent


def repository_of(name: str) -> str:
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" in name:
        return name
    import timm

    tagged = timm.list_models(pretrained=True)
    known = sorted({*tagged, *(each.partition(".")[0] for each in tagged)})
    if name not in known:
        raise ActuneError(unknown("backbone", name, known, listed_by="timm.list_models(pretrained=True)"))
    configuration = timm.get_pretrained_cfg(name)
    if not configuration or not configuration.hf_hub_id:
        raise ActuneError(f"timm's {name!r} is not on Hugging Face. Download its weights, and name that file.")
    return configuration.hf_hub_id
