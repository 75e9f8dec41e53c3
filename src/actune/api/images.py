"""From the images and labels that a notebook gives to arrays, as `prepare` makes them from a folder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from actune.data.decode import to_square
from actune.data.folders.pictures import Identity, identify
from actune.data.given import as_picture, longest_side
from actune.data.imageset import UNLABELLED, temporary_array
from actune.data.intensity import Window, choose_window
from actune.errors import ActuneError

SMALLEST_SIDE, LARGEST_SIDE = 8, 224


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
        if (side := max(side, longest_side(image, number))) >= LARGEST_SIDE:
            return LARGEST_SIDE
    return side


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
