"""Exporting a model into a folder of the user's, where it may replace only a model that actune saved."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

from actune.errors import ActuneError
from actune.models import labelled
from actune.models.store import NOVELTY
from actune.serving import environment


def save_model(stored: dict[str, bytes], side: int, folder: Path) -> None:
    """`stored` holds the description and the weights, by file name. `side` is the size of the model's input."""
    from actune.serving.onnx_export import export_onnx  # these take seconds to import
    from actune.workflow.tracking.client import describe_model

    if (folder / "manifest.json").exists():
        raise ActuneError(f"{folder} is a job's result, which only that job may replace. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        draft = Path(temporary)
        for name, content in stored.items():
            (draft / name).write_bytes(content)
        sample = torch.rand(2, 3, side, side, generator=torch.Generator().manual_seed(0))
        export_onnx(draft, sample, draft / "model.onnx")
        describe_model(draft, draft)
        files, replaceable = sorted(draft.iterdir()), _earlier_model(folder)
        for file in files:
            if os.path.lexists(place := folder / file.name) and not file.name.startswith(replaceable):
                raise ActuneError(f"{place} would be replaced, and actune did not save it. Choose another folder.")
        if labelled.FILE in replaceable:  # which would not fit a model that comes without one
            (folder / labelled.FILE).unlink()
        for file in files:
            file.replace(folder / file.name)


def _earlier_model(folder: Path) -> tuple[str, ...]:
    """Returns how the names of its files start. Other libraries use the same names, so the content decides."""
    try:
        keys = json.loads((folder / "model.json").read_bytes()).keys()
    except (OSError, ValueError, AttributeError):
        return ()
    if not keys >= {"format", "classes", "preprocessing"} or keys.isdisjoint({"encoder", "backbones"}):
        return ()
    own = ("model.json", "model.safetensors", *[labelled.FILE] * _lists_labelled_images(folder))
    own += (NOVELTY,) * ({"encoder", "novelty"} <= keys)
    export = (folder / "MLmodel").read_text(errors="replace") if (folder / "MLmodel").is_file() else ""
    if "loader_module: actune" not in export:
        return own
    named = [name for name in (environment.CODE, environment.CONDA, environment.VIRTUALENV) if name in export]
    return (*own, "model.onnx", "MLmodel", "requirements.txt", *named)


def _lists_labelled_images(folder: Path) -> bool:
    with suppress(Exception):  # numpy has several errors for a file that is not what it expects
        return labelled.Labelled.open(folder) is not None
    return False
