"""Images as a program hands them over: paths, the bytes of files, Pillow's images or arrays."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from actune.data.decode import Picture, UnreadableImage, decode, from_pillow, stated_size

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
