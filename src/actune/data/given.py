"""Labels and images as a program hands them over: paths, the bytes of files, Pillow's images or arrays."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from actune.data.decode import Picture, UnreadableImage, decode, from_pillow, stated_size
from actune.data.imageset import UNLABELLED
from actune.errors import ActuneError

KINDS = "a path, a file's bytes, a PIL image, or a uint8 array (H, W) or (H, W, 3)"


def as_sequence(images: Any) -> Sequence[Any]:
    """An array of images stays as it is, so that it is not copied."""
    if isinstance(images, str | bytes | os.PathLike | Image.Image) or not isinstance(images, Iterable):
        raise UnreadableImage("the images", f"they should be a list, of which each is {KINDS}")
    if hasattr(images, "__array__"):
        array: Any = np.asarray(images)
        return array[:, 0] if array.dtype == object and array.shape[1:] == (1,) else array
    return list(images)


def as_picture(image: Any, number: int) -> Picture:
    """`number` is its place among the others, for an error to name."""
    name = f"image {number}"
    if isinstance(image, str | os.PathLike):
        return decode(Path(image))
    try:
        if isinstance(image, bytes | bytearray):
            return decode(bytes(image))
        return from_pillow(image if isinstance(image, Image.Image) else _from_array(image))
    except UnreadableImage as error:
        raise UnreadableImage(name, error.reason) from None
    except (OSError, ValueError) as error:
        raise UnreadableImage(name, str(error)) from None


def longest_side(image: Any, number: int) -> int:
    return max(
        stated_size(Path(image)) if isinstance(image, str | os.PathLike) else as_picture(image, number).image.size
    )


def _from_array(image: Any) -> Image.Image:
    array = np.asarray(image)
    is_bytes = array.dtype.kind in "iu" and array.size and array.min() >= 0 and array.max() <= 255
    if not is_bytes or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"it should be {KINDS}, not {array.dtype} of shape {array.shape}")
    return Image.fromarray((array[..., 0] if array.shape[2:] == (1,) else array).astype(np.uint8))


def to_numbers(values: Any, count: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place among the distinct ones, or UNLABELLED for None; and those distinct values, sorted."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise ActuneError(f"The {what} should be a list with one for each image, or None where an image has none.")
    if len(values := list(values)) != count:
        raise ActuneError(
            f"There are {count:,} images and {len(values):,} {what}. Give None for an image that has none."
        )
    if not all(value is None or value is pd.NA or np.isscalar(value) for value in values):
        raise ActuneError(f"Each of the {what} should be one text or number.")
    try:
        distinct = sorted({value for value in values if not pd.isna(value)})
    except TypeError:
        raise ActuneError(f"The {what} should be all text, or all numbers.") from None
    numbers = {value: number for number, value in enumerate(distinct)}
    return np.array([numbers.get(value, UNLABELLED) for value in values], np.int64), np.array(distinct)


def number_splits(splits: Mapping[str, tuple[Any, int]]) -> tuple[list[str], dict[str, np.ndarray]]:
    """The classes of `train`, and each split's labels as places among them. A split is its labels and its length."""
    numbered = {split: to_numbers(labels, count, f"labels in {split}") for split, (labels, count) in splits.items()}
    classes, found = list(map(str, numbered["train"][1])), {}
    for split, (labels, names) in numbered.items():
        if strangers := set(map(str, names)) - set(classes):
            raise ActuneError(f"The class {min(strangers)!r} is in {split}, but unknown to training.")
        places = np.array([*(classes.index(str(name)) for name in names), UNLABELLED])
        found[split] = places[labels]
    return classes, found
