"""From the images and labels that a notebook gives to arrays, as `prepare` makes them from a folder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from actune.data.decode import to_square
from actune.data.folders.pictures import Identity, identify
from actune.data.given import as_picture, longest_side
from actune.data.imageset import LARGEST_DEFAULT_SIDE, SMALLEST_SIDE, temporary_array
from actune.data.intensity import Window, choose_window
from actune.errors import ActuneError


class Squares(NamedTuple):
    images: np.ndarray  # uint8 (N, side, side, 3)
    digests: list[str]  # of their pixels before resizing
    window: Window | None


def to_squares(images: Sequence[Any], side: int | None = None, window: Window | None = None) -> Squares:
    """By default, at the size that loses nothing, up to 224."""
    if not len(images):
        raise ActuneError("There are no images.")
    side = side or _side_that_loses_nothing(images)
    squares = temporary_array((len(images), side, side, 3), np.uint8)

    def read(number: int) -> Identity:
        picture = as_picture(images[number], number)
        squares[number] = to_square(picture.rgb(window), side)
        return identify(picture)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        identities = list(pool.map(read, range(len(images))))
        deep = {number: identity.values for number, identity in enumerate(identities) if identity.values}
        if deep and not window:
            window = choose_window(list(deep.values()))
            list(pool.map(read, deep))
    return Squares(squares, [identity.digest for identity in identities], window)


def _side_that_loses_nothing(images: Sequence[Any]) -> int:
    side = SMALLEST_SIDE
    for number, image in enumerate(images):
        if (side := max(side, longest_side(image, number))) >= LARGEST_DEFAULT_SIDE:
            return LARGEST_DEFAULT_SIDE
    return side
