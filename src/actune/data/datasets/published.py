"""Turns a dataset as published into splits: arrays of squares, or a pack of its files."""

import hashlib
import io
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from actune.data.catalogue import KEY_BYTES, list_arrays, write_catalogue
from actune.data.datasets.archives import members
from actune.data.decode import UnreadableImage, read_published, to_square
from actune.data.imageset import SPLITS, UNLABELLED, create_array, describe
from actune.data.settings import DataSettings
from actune.data.splits import stratified_sample
from actune.data.whole_pictures import PACK
from actune.errors import ActuneError
from actune.progress import progress

T = TypeVar("T")
Picture = Path | bytes | np.ndarray
Listing = list[tuple[Any, int]]  # a key of the reader's choice, and a label


@dataclass(frozen=True)
class Published:
    """Holds what a dataset's reader finds: the images of each split, and a way to get at them."""

    classes: list[str]
    splits: dict[str, Listing]
    pictures: Callable[[Collection[Any]], Iterable[tuple[Hashable, Picture]]]  # in any order
    side: int  # unless data.image_size is set
    banner: int = 0
    are_squares: bool = False  # so they have no other shape to keep

    @staticmethod
    def of_arrays(classes: list[str], **splits: tuple[np.ndarray, np.ndarray]) -> "Published":
        return Published(
            classes,
            {
                split: [((split, row), int(label)) for row, label in enumerate(labels)]
                for split, (_, labels) in splits.items()
            },
            lambda keys: ((key, splits[key[0]][0][key[1]]) for key in keys),
            side=splits["train"][0].shape[1],
            are_squares=True,
        )

    @staticmethod
    def of_archive(
        archive: Path, classes: list[str], splits: dict[str, Listing], side: int = 224, banner: int = 0
    ) -> "Published":
        """Describes a dataset whose keys are the names of the archive's members."""
        return Published(classes, splits, lambda keys: members(archive, keys.__contains__), side, banner)


def choose_splits(official: dict[str, Listing], settings: DataSettings) -> dict[str, Listing]:
    def sample(listing: Listing, count: int | None) -> tuple[Listing, Listing]:
        chosen = np.zeros(len(listing), bool)
        chosen[stratified_sample(np.array([label for _, label in listing]), count, settings.split_seed)] = True
        return list(compress(listing, chosen)), list(compress(listing, ~chosen))

    train, val = official["train"], official.get("val")
    if val is None:
        size = settings.val_size
        labelled, unlabelled = ([each for each in train if (each[1] == UNLABELLED) == lacks] for lacks in (False, True))
        count = size if isinstance(size, int) else round(size * len(labelled))
        if count > max(0, len(labelled) - 2):
            raise ActuneError(f"data.val_size is {size}, but there are only {len(labelled)} training images.")
        val, train = sample(labelled, count)
        train += unlabelled
    return {
        "train": sample(train, settings.train_size)[0],
        "val": val,
        "test": sample(official["test"], settings.test_size)[0],
    }


def write_dataset(
    published: Published, splits: dict[str, Listing], side: int, out: Path, threads: int, keep_shape: bool = False
) -> None:
    for split in SPLITS:
        np.save(out / f"{split}-labels.npy", np.array([label for _, label in splits[split]], np.int64))
    if keep_shape and not published.are_squares:
        _write_pack(published, splits, side, out, threads)
        describe(out, published.classes, side=side, banner=published.banner)
    else:
        arrays = {
            split: create_array(out / f"{split}-images.npy", (len(splits[split]), side, side, 3)) for split in SPLITS
        }
        for split, row, square in _converted(published, splits, lambda _, image: to_square(image, side), threads):
            arrays[split][row] = square
        for array in arrays.values():
            array.flush()
        describe(out, published.classes)
    write_catalogue(*list_arrays(out), out)


def _write_pack(published: Published, splits: dict[str, Listing], side: int, out: Path, threads: int) -> None:
    """Keeps each picture's file as it is. In the inputs of later jobs, its hash with the side stands for it."""

    def as_file(picture: Picture, _: Image.Image) -> bytes:
        if isinstance(picture, np.ndarray):
            Image.fromarray(picture).save(stream := io.BytesIO(), "PNG")
            return stream.getvalue()
        return picture.read_bytes() if isinstance(picture, Path) else picture

    places = {split: np.zeros((len(splits[split]), 2), np.int64) for split in SPLITS}
    keys = {split: np.zeros((len(splits[split]), KEY_BYTES), np.uint8) for split in SPLITS}
    with (out / PACK).open("wb") as pack:
        for split, row, content in _converted(published, splits, as_file, threads):
            places[split][row] = pack.tell(), pack.write(content)
            keys[split][row] = list(hashlib.sha256(content + b"%d" % side).digest()[:KEY_BYTES])
    for split in SPLITS:
        np.save(out / f"{split}-places.npy", places[split])
        np.save(out / f"{split}-keys.npy", keys[split])


def _converted(
    published: Published, splits: dict[str, Listing], convert: Callable[[Picture, Image.Image], T], threads: int
) -> Iterator[tuple[str, int, T]]:
    """Decodes each picture once, and yields what `convert` makes of it for each split and row that has it."""
    places: dict[Hashable, list[tuple[str, int]]] = {}
    for split in SPLITS:
        for row, (key, _) in enumerate(splits[split]):
            places.setdefault(key, []).append((split, row))

    def read(item: tuple[Hashable, Picture]) -> T:
        try:
            return convert(item[1], read_published(item[1], published.banner))
        except UnreadableImage as error:
            raise UnreadableImage(item[0], error.reason) from None

    missing = set(places)
    pictures = iter(published.pictures(places))
    # Pillow releases the GIL. Short runs keep only a few encoded files in memory.
    with ThreadPoolExecutor(threads) as pool, progress("decoding", len(places)) as advance:
        while run := list(islice(pictures, 64 * threads)):
            for (key, _), converted in zip(run, pool.map(read, run), strict=True):
                missing.discard(key)
                yield from ((split, row, converted) for split, row in places[key])
            advance(len(run))
    if missing:
        raise ActuneError(f"The dataset lists {len(missing)} images that it lacks, such as {missing.pop()}.")
