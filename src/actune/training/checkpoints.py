"""The resume checkpoint: everything that `fit` needs to go on, written whole or not at all."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch

from actune.errors import ActuneError, check_format

FORMAT = 1


def save_checkpoint(state: dict[str, Any], path: Path) -> None:
    partial = path.with_suffix(".part")
    with partial.open("wb") as stream:
        torch.save({"format": FORMAT, **state}, stream)
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
        raise ActuneError(f"The checkpoint {path} is damaged. Delete it to start this job again.") from None
    check_format(state["format"], FORMAT, path)
    return state
