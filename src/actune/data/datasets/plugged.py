"""Adapts a user's dataset to the form of ours."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from actune.data.datasets.published import Listing, Published
from actune.data.given import as_picture, as_sequence
from actune.data.given_labels import number_splits
from actune.data.imageset import LARGEST_DEFAULT_SIDE, SMALLEST_SIDE, SPLITS, UNLABELLED
from actune.errors import ActuneError


def read(own: Callable[[], Any], folder: Path) -> Published:
    given = own()
    is_split = isinstance(given, Mapping) and {"train", "test"} <= given.keys() <= set(SPLITS)
    if not is_split or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in given.values()):
        raise ActuneError(
            f'The dataset {own.__name__} should give {{"train": (images, labels), "test": (images, labels)}}, '
            'and perhaps "val".'
        )
    images = {split: as_sequence(pair[0]) for split, pair in given.items()}
    classes, numbered = number_splits({split: (pair[1], len(images[split])) for split, pair in given.items()})
    splits: dict[str, Listing] = {}
    for split, labels in numbered.items():
        if split != "train" and UNLABELLED in labels:
            raise ActuneError(f"Only training images may lack a label, but an image of {split} lacks one.")
        splits[split] = [((split, row), int(label)) for row, label in enumerate(labels)]

    def picture(key: tuple[str, int]) -> np.ndarray:
        return np.asarray(as_picture(images[key[0]][key[1]], key[1]).rgb())

    side = max(SMALLEST_SIDE, min(LARGEST_DEFAULT_SIDE, *picture(("train", 0)).shape[:2]))
    return Published(classes, splits, lambda keys: ((key, picture(key)) for key in keys), side)
