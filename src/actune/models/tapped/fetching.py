"""From a backbone's name to its files on this machine."""

from pathlib import Path

from actune.errors import ActuneError, unknown
from actune.models.public_weights import Fetched


def fetch_backbone(name: str, revision: str | None = None) -> Fetched:
    """The folder of a Hugging Face repository, or of a model that timm knows by `name`."""
    from huggingface_hub import snapshot_download

    repository = _repository(name)
    try:
        for weights in ("model*.safetensors*", "pytorch_model*.bin*"):
            folder = Path(snapshot_download(repository, revision=revision, allow_patterns=["*config.json", weights]))
            if any(folder.glob(weights)) and (folder / "config.json").exists():
                return Fetched(folder, folder.name)  # the client keeps files in snapshots/<commit>/
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise ActuneError(
            f"Could not get the backbone {repository!r} from Hugging Face ({type(error).__name__}). Check the name "
            "and the network, or give the path of a folder that holds the model."
        ) from None
    raise ActuneError(f"{repository!r} is no model of transformers or timm: it lacks config.json or weights.")


def _repository(name: str) -> str:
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
