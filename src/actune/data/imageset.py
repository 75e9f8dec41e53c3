"""The image set, and the folder format of a prepared dataset."""

import json
import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from actune.data.decoding import LATEST, Decoding
from actune.data.whole_pictures import PACK, Squares, WholePictures
from actune.errors import check_format

FORMAT, FORMAT_OF_ARRAYS = 2, 1  # the second has whole pictures. Arrays are written as before, so nothing goes stale
SPLITS = ("train", "val", "test")
ASIDE = "aside"  # a further split, if there are any: the images that are held out and have no label
UNLABELLED = -1
SMALLEST_SIDE, LARGEST_DEFAULT_SIDE = 8, 224


@dataclass(frozen=True)
class ImageSet:
    images: Squares
    labels: np.ndarray  # int64 (N,): an index into `classes`, or UNLABELLED
    classes: list[str]
    groups: np.ndarray | None = None  # int64 (N,), if the user gave any; the numbers hold across the splits
    picked: np.ndarray | None = None  # bool (N,), if a model chose any of the images for labelling

    def __len__(self) -> int:
        return len(self.images)

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.labels != UNLABELLED)


class StackedImages:
    """Several arrays of images as one, without a copy."""

    def __init__(self, *arrays: Squares) -> None:
        self.arrays, self.side = arrays, arrays[0].shape[1]
        self.starts = np.cumsum([0, *map(len, arrays)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __iter__(self) -> Iterator[np.ndarray]:
        return chain(*self.arrays)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        homes = np.searchsorted(self.starts, rows, side="right") - 1
        return np.stack([self.arrays[home][row - self.starts[home]] for home, row in zip(homes, rows, strict=True)])


def open_images(dataset: Path, split: str) -> Squares:
    if not (whole := _description(dataset).get("whole_pictures")):
        images: np.ndarray = np.load(dataset / f"{split}-images.npy", mmap_mode="r")
        return images
    if (dataset / PACK).exists():
        return WholePictures.of_pack(dataset, split, whole["side"], whole["banner"])
    from actune.data.catalogue import open_catalogue  # which is built on this module

    catalogue = open_catalogue(dataset)
    return WholePictures(cast(Any, catalogue.images).decode, catalogue.rows(split).tolist(), whole["side"])


def _description(dataset: Path) -> dict[str, Any]:
    description: dict[str, Any] = json.loads((dataset / "dataset.json").read_text())
    if description["format"] != FORMAT_OF_ARRAYS:
        check_format(description["format"], FORMAT, dataset)
    return description


def open_stacked(dataset: Path) -> StackedImages:
    """The images of all splits, in turn."""
    return StackedImages(*(open_images(dataset, split) for split in split_names(dataset)))


def split_names(dataset: Path) -> tuple[str, ...]:
    return (*SPLITS, ASIDE) if (dataset / f"{ASIDE}-labels.npy").exists() else SPLITS


def open_split(dataset: Path, split: str) -> ImageSet:
    description = _description(dataset)
    labels = np.load(dataset / f"{split}-labels.npy")
    optional = {
        name: np.load(file) for name in ("groups", "picked") if (file := dataset / f"{split}-{name}.npy").exists()
    }
    return ImageSet(open_images(dataset, split), labels, description["classes"], **optional)


def open_splits(dataset: Path) -> dict[str, ImageSet]:
    return {split: open_split(dataset, split) for split in split_names(dataset)}


def create_array(path: Path, shape: tuple[int, ...]) -> np.memmap:
    array: np.memmap = np.lib.format.open_memmap(path, mode="w+", dtype=np.uint8, shape=shape)
    with path.open("r+b") as stream:
        _reserve(stream.fileno(), path.stat().st_size)
    return array


def temporary_array(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    """In a file that goes when the array does."""
    with tempfile.TemporaryFile(dir=".") as backing:  # /tmp is often in memory itself
        _reserve(backing.fileno(), np.dtype(dtype).itemsize * math.prod(shape))
        return np.memmap(backing, dtype, "w+", shape=shape)


def _reserve(descriptor: int, size: int) -> None:
    """On a full disk this raises an error, where writing to a mapped hole would kill the process."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)


def describe(dataset: Path, classes: list[str], decoding: Decoding | None = None, **whole_pictures: int) -> None:
    """`whole_pictures` has their `side` and `banner`, if the dataset keeps them in place of arrays."""
    chosen = {name: value for name in ("window", "bands") if (value := getattr(decoding, name, None))}
    chosen |= {"format": FORMAT, "whole_pictures": whole_pictures} if whole_pictures else {}
    (dataset / "dataset.json").write_text(
        json.dumps({"format": FORMAT_OF_ARRAYS, "classes": classes, **chosen}, indent=2)
    )


def decoding_of(dataset: Path) -> Decoding:
    """Tells how a model that learns from the dataset should read files."""
    return Decoding.stored_in(_description(dataset), LATEST)


def chunks(indices: np.ndarray, side: int, pixels: int = 2**18) -> Iterator[np.ndarray]:
    """`indices` in runs of about `pixels` pixels, so that memory does not grow with the dataset."""
    step = max(8, pixels // side**2)
    return (indices[start : start + step] for start in range(0, len(indices), step))
