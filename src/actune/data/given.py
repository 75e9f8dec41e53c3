"""Images as a program hands them over: paths, the bytes of files, Pillow's images or arrays."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from actune.data.decode import USUAL, UnreadableImage, decode, stated_size
from actune.data.decoding import FIRST, Decoding
from actune.data.picture import Picture
from actune.data.readers.pages import NotRead, Page, one_picture

KINDS = "a path, a file's bytes, a PIL image, or an array (H, W) or (H, W, 3) of 8 or 16 bits"
CHANNELS = ((1,), (3,), (4,))


def as_sequence(images: Any) -> Sequence[Any]:
    """An array of images stays as it is, so that it is not copied. One array (H, W, 3) is one image."""
    if isinstance(images, str | bytes | os.PathLike | Image.Image) or not isinstance(images, Iterable):
        raise UnreadableImage("the images", f"they should be a list, of which each is {KINDS}")
    listed: Any = np.asarray(images) if hasattr(images, "__array__") else list(images)
    if isinstance(listed, np.ndarray) and listed.dtype.kind in "OU" and listed.shape[1:] == (1,):
        return listed[:, 0]  # type: ignore[return-value]
    return [listed] if len(listed) and _is_row_of_pixels(listed[0]) else listed


def _is_row_of_pixels(item: Any) -> bool:
    """No grey image is as narrow as a pixel has channels."""
    return isinstance(item, np.ndarray | list) and len(item) > 0 and np.array(item[0], object).shape in CHANNELS


def as_picture(image: Any, number: int, decoding: Decoding = USUAL) -> Picture:
    """`number` is its place among the others, for an error to name."""
    name = f"image {number}"
    if isinstance(image, str | os.PathLike):
        return decode(Path(image), decoding)
    try:
        if isinstance(image, bytes | bytearray | Image.Image):
            return decode(bytes(image) if isinstance(image, bytearray) else image, decoding)
        return _from_array(np.asarray(image), decoding)
    except UnreadableImage as error:
        raise UnreadableImage(name, error.reason) from None
    except (NotRead, ValueError) as error:
        raise UnreadableImage(name, str(error)) from None


def longest_side(image: Any, number: int, decoding: Decoding) -> int:
    is_path = isinstance(image, str | os.PathLike)
    return max(stated_size(Path(image)) if is_path else as_picture(image, number, decoding).size)


def _from_array(array: np.ndarray, decoding: Decoding) -> Picture:
    is_whole = array.dtype.kind in "iu" and array.size and array.ndim in (2, 3)
    is_bytes = is_whole and array.min() >= 0 and array.max() <= 255
    is_deep = is_whole and array.dtype.itemsize == 2 and (decoding.decoder != FIRST or not is_bytes)
    if not (is_bytes or is_deep) or not (decoding.bands or array.shape[2:] in ((), *CHANNELS)):
        raise ValueError(f"it should be {KINDS}, not {array.dtype} of shape {array.shape}")
    if is_deep or decoding.bands:
        return one_picture([Page.of(array if is_deep else array.astype(np.uint8))], decoding.bands)
    return decode(Image.fromarray((array[..., 0] if array.shape[2:] == (1,) else array).astype(np.uint8)), decoding)
