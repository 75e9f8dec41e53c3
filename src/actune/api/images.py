"""From the images and labels that a notebook gives to arrays, as `prepare` makes them from a folder."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from actune.data.catalogue import About, Catalogue, Originals
from actune.data.decode import USUAL, to_own_size, to_square
from actune.data.decoding import Decoding
from actune.data.folders.pictures import Identity, identify
from actune.data.given import as_picture, longest_side
from actune.data.given_labels import GivenLabels
from actune.data.imageset import LARGEST_DEFAULT_SIDE, SMALLEST_SIDE, UNLABELLED, temporary_array
from actune.data.intensity import choose_window, is_on_another_scale
from actune.errors import ActuneError
from actune.progress import log


class Squares(NamedTuple):
    images: np.ndarray  # uint8 (N, side, side, 3)
    digests: list[str]  # of their pixels before resizing
    sizes: np.ndarray  # their widths and heights before resizing
    decoding: Decoding


def to_squares(images: Sequence[Any], side: int | None = None, decoding: Decoding = USUAL) -> Squares:
    """By default, at the size that loses nothing, up to 224."""
    if not len(images):
        raise ActuneError("There are no images.")
    side = side or _side_that_loses_nothing(images, decoding)
    squares = temporary_array((len(images), side, side, 3), np.uint8)

    def read(number: int) -> Identity:
        picture = as_picture(images[number], number, decoding)
        squares[number] = to_square(picture.rgb(decoding.window), side)
        return identify(picture)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        identities = list(pool.map(read, range(len(images))))
        deep = {number: identity.values for number, identity in enumerate(identities) if identity.values}
        if deep and not decoding.window:
            decoding = decoding._replace(window=(window := choose_window(list(deep.values()))))
            if strays := [number for number, used in deep.items() if is_on_another_scale(used, window)]:
                raise ActuneError(
                    f"Image {strays[0]} is on another scale than the others, whose values run from {window.black:g} "
                    f"to {window.white:g}. Convert it, or choose the range with a Classifier's `intensity_window`."
                )
            list(pool.map(read, deep))
    digests, sizes = zip(*((identity.digest, identity.size) for identity in identities), strict=True)
    return Squares(squares, list(digests), np.array(sizes), decoding)


def catalogue_of(
    images: Sequence[Any],
    labels: GivenLabels,
    named: dict[str, str],
    groups: np.ndarray | None,
    side: int | None,
    decoding: Decoding,
) -> Catalogue:
    """Gives each picture one row. It is unlabelled if its copies disagree. One class makes it that of a detector."""
    squares, copies = to_squares(images, side, decoding), defaultdict(list)
    for row, picture in enumerate(squares.digests):
        copies[picture].append(row)
    rows = np.array([same[0] for same in copies.values()])
    given = [{each for row in same if (each := labels.members[row]) is not None} for same in copies.values()]
    if duplicates := len(images) - len(rows):
        disputed = sum(len(each) > 1 for each in given)
        log.warning(
            "%d duplicates are left out; %d pictures whose copies disagree count as unlabelled", duplicates, disputed
        )
    agreed, classes = (
        {row: each.pop() for row, each in enumerate(given) if len(each) == 1},
        list(map(str, labels.classes)),
    )
    if missing := set(classes).difference(named, *agreed.values()):
        raise ActuneError(
            f"No image is left for the class {min(missing)!r}: it has none, or all are in other classes too."
        )
    if groups is not None:  # an image without one is a group of its own
        groups = np.where(groups[rows] == UNLABELLED, len(images) + rows, groups[rows])
    about = About(classes, squares.images.shape[1], len(images), decoding=squares.decoding, named=named or None)
    distinct = squares.images[rows] if duplicates else squares.images
    unlabelled = Catalogue.of(distinct, np.full(len(rows), UNLABELLED), classes, groups=groups, about=about)
    unlabelled = replace(unlabelled, originals=_originals(images, rows.tolist(), squares, unlabelled.keys))
    if labels.several or len(classes) > 1:
        return unlabelled.with_classes(agreed, classes, labels.several)
    is_usual = np.where(np.isin(np.arange(len(rows)), list(agreed)), 1, UNLABELLED)
    return replace(unlabelled, about=about._replace(classes=[], usual=classes[0]), is_usual=is_usual)


def _originals(images: Sequence[Any], numbers: list[int], squares: Squares, keys: np.ndarray) -> Originals:
    def read(row: int) -> np.ndarray:
        picture = as_picture(images[numbers[row]], numbers[row], squares.decoding)
        return to_own_size(picture.rgb(squares.decoding.window))

    names = [os.fspath(images[at]) if isinstance(images[at], str | os.PathLike) else at for at in numbers]
    return Originals.of(read, squares.sizes[numbers], (squares.digests[at] for at in numbers), keys, names)


def _side_that_loses_nothing(images: Sequence[Any], decoding: Decoding) -> int:
    side = SMALLEST_SIDE
    for number, image in enumerate(images):
        if (side := max(side, longest_side(image, number, decoding))) >= LARGEST_DEFAULT_SIDE:
            return LARGEST_DEFAULT_SIDE
    return side
