"""What `mlflow.pyfunc.load_model` loads. Exported models name this module and its two loaders, so they must stay."""

import base64
import binascii
import os
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from actune.data.given import as_sequence
from actune.devices import use_true_float32
from actune.errors import ActuneError
from actune.models.decisions import as_labels, confidence
from actune.models.store import load
from actune.serving.inference import NOVEL_ABOVE, run_on_all

ALLOWED_FOLDER = "ACTUNE_SERVE_FILES_FROM"
SHORTEST_FILE_IN_BASE64 = 40
CHANNELS = (1, 3, 4)


class Model:
    def __init__(self, folder: str) -> None:
        use_true_float32()
        self.network = load(folder)

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """From a list of images, or a table's `image` or `path` column, to a row for each."""
        images = [_resolve(image, number) for number, image in enumerate(_images_in(model_input))]
        outputs, classes = run_on_all(self.network, images), self.network.classes
        table = pd.DataFrame({"path": [str(image) if isinstance(image, str | Path) else "" for image in images]})
        if not classes:
            return table.join(pd.DataFrame(outputs.features).add_prefix("f"))
        probabilities, thresholds = outputs.probabilities, self.network.thresholds
        table["label"] = as_labels(probabilities, thresholds, classes)
        table["probability"] = confidence(probabilities, thresholds)
        if self.network.novelty is not None:
            table["novel"] = outputs.novelty[:, 0] > NOVEL_ABOVE
        of_each = pd.DataFrame(probabilities, columns=[f"p({name})" for name in classes])
        return table if thresholds is None else table.join(of_each)


def _resolve(image: Any, number: int) -> Any:
    """Text may come from a client, whatever the server is. A `Path` cannot, because JSON has no way to carry one."""
    if isinstance(image, dict):
        image = image.get("image", image.get("path"))
    if not isinstance(image, str):
        return image
    may_be_read = _is_allowed(image)
    if not (may_be_read and os.path.lexists(image)) and (file := _from_base64(image)):
        return file
    if not may_be_read:  # the answer is the same whether or not such a file exists
        raise ActuneError(
            f"Image {number} is not base64. This model reads no file for a client, except in the folder that "
            f"{ALLOWED_FOLDER} names. In your own program, give a pathlib.Path instead of text."
        )
    return image


def _images_in(given: Any) -> Any:
    if isinstance(given, pd.DataFrame | dict):
        names = [name for name in ("image", "path") if name in given] or list(given)
        if not names or (names[0] not in ("image", "path") and len(names) > 1):
            raise ActuneError("The input should be a list of images, or a table with an `image` or `path` column.")
        given = given[names[0]]
    is_one = isinstance(given, str | bytes | os.PathLike | Image.Image) or _is_one_array(given)
    if isinstance(given, np.ndarray) and given.dtype.kind in "OU":
        return given.ravel()
    images = [given] if is_one else as_sequence(given)
    is_rows = all(isinstance(row, list) and len(row) == 1 and isinstance(row[0], str | Path) for row in images)
    return [row[0] for row in images] if is_rows else images


def _is_one_array(given: Any) -> bool:
    """Whether these are the pixels of one image, (H, W) or (H, W, channels), as an array or as nested lists."""
    shape: list[int] = []
    while isinstance(given, list | np.ndarray) and np.iterable(given) and len(given):
        shape, given = [*shape, len(given)], given[0]
    return isinstance(given, Number) and (len(shape) == 2 or (len(shape) == 3 and shape[2] in CHANNELS))


def _from_base64(text: str) -> bytes | None:
    """Also from a data URL."""
    text = "".join((text.partition(",")[2] if text.startswith("data:") else text).split())
    try:
        return base64.b64decode(text, validate=True) if len(text) >= SHORTEST_FILE_IN_BASE64 else None
    except (binascii.Error, ValueError):
        return None


def _is_allowed(path: str) -> bool:
    folder = os.environ.get(ALLOWED_FOLDER)
    return bool(folder) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(str(folder)))


load_guarded = _load_pyfunc = Model  # the first name is in code.zip, and the second in release 1's models
