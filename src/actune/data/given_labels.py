"""Labels as a program hands them over: a text or number for each image, or a list or set of them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from actune.data.class_names import tidy_labels
from actune.data.imageset import UNLABELLED
from actune.errors import ActuneError

LISTS = (list, tuple, set, frozenset, np.ndarray)


class GivenLabels(NamedTuple):
    classes: np.ndarray  # as text or numbers, as they were given
    members: list[frozenset[str] | None]  # each image's classes as text, or None if it has no label
    several: bool


def given_labels(values: Any, count: int, named: Sequence[Any] = (), known: Sequence[Any] = ()) -> GivenLabels:
    """The `named` classes need no label. `known` ones help to tell whether -1 is a class."""
    headings = list(values.columns) if isinstance(values, pd.DataFrame) else None
    is_one_column = np.ndim(values) == 2 and np.shape(values)[1] == 1 if hasattr(values, "shape") else False
    values = _one_for_each(np.asarray(values)[:, 0] if is_one_column else values, count, "labels")
    if width := _columns_of_indicators(values):
        return _from_indicators(values, headings or list(named or known) or list(range(width)), width, named)
    lists = [list(value) if isinstance(value, LISTS) else [value] for value in values]
    flat = [*named, *(value for each in lists for value in each)]
    numbers, classes = to_numbers(flat, len(flat), "labels and classes" if named else "labels", [*named, *known])
    waiting, members = iter(numbers[len(named) :]), list[frozenset[str] | None]()
    for each in lists:
        names = frozenset(str(classes[number]) for number in islice(waiting, len(each)) if number != UNLABELLED)
        members.append(names if names or not each else None)
    return GivenLabels(classes, members, any(isinstance(value, LISTS) for value in values))


def _columns_of_indicators(values: list[Any]) -> int:
    """Recognises scikit-learn's form, which has a column of 0 and 1 for each class. Otherwise it gives 0."""
    rows = [row for row in values if isinstance(row, LISTS) or not pd.isna(row)]
    widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in rows}
    if len(widths) != 1 or min(widths) < 2:
        return 0
    cells = (cell for row in rows for cell in row)
    return min(widths) * all(not isinstance(cell, LISTS) and (pd.isna(cell) or cell in (0, 1)) for cell in cells)


def _from_indicators(rows: list[Any], columns: list[Any], width: int, named: Sequence[Any]) -> GivenLabels:
    """The classes keep the columns' order, as `predict_proba` must."""
    if len(columns) != width:
        raise ActuneError(f"The labels have {width} columns of 0 and 1, and there are {len(columns)} classes.")
    members = list[frozenset[str] | None]()
    for number, row in enumerate(rows):
        if (missing := np.asarray(pd.isna(list(row) if isinstance(row, LISTS) else row))).any() and not missing.all():
            raise ActuneError(f"The label of image {number} is only partly filled in. Give 0 or 1 for every class.")
        names = (str(name) for name, has in zip(columns, row, strict=True) if has) if not missing.any() else None
        members.append(None if names is None else frozenset(names))
    return GivenLabels(np.array(list(dict.fromkeys([*columns, *named]))), members, True)


def _one_for_each(values: Any, count: int, what: str) -> list[Any]:
    values = np.asarray(values, object).tolist() if hasattr(values, "__array__") else values
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise ActuneError(f"The {what} should be a list with one for each image, or None where an image has none.")
    if len(listed := list(values)) != count:
        raise ActuneError(
            f"There are {count:,} images and {len(listed):,} {what}. Give None for an image that has none."
        )
    return listed


def to_numbers(values: Any, count: int, what: str, known: Iterable[Any] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Gives each value's place among the distinct ones, and those distinct values, sorted.

    None, and what tools write for "no label", get UNLABELLED. `known` classes help to tell whether -1 is one.
    """
    values = _one_for_each(values, count, what)
    if not all(value is None or value is pd.NA or np.isscalar(value) for value in values):
        raise ActuneError(f"Each of the {what} should be one text or number.")
    given, classes = {value for value in values if not pd.isna(value)}, set(map(str, known))
    tidied = tidy_labels(map(str, given), classes)
    meant = {
        value: name if isinstance(value, str) else value
        for value in given
        if (name := tidied.get(str(value), str(value))) is not None
    }
    try:
        distinct = sorted(set(meant.values()))
    except TypeError:
        raise ActuneError(f"The {what} should be all text, or all numbers.") from None
    places = {name: place for place, name in enumerate(distinct)}
    numbers = {value: places[name] for value, name in meant.items()}
    return np.array([numbers.get(value, UNLABELLED) for value in values], np.int64), np.array(distinct)


def number_splits(splits: Mapping[str, tuple[Any, int]]) -> tuple[list[str], dict[str, np.ndarray]]:
    """The classes of `train`, and each split's labels as places among them. A split is its labels and its length."""
    classes, found = list(map(str, to_numbers(*splits["train"], "labels in train")[1])), {}
    for split, given in splits.items():
        labels, names = to_numbers(*given, f"labels in {split}", classes)
        if strangers := set(map(str, names)) - set(classes):
            raise ActuneError(f"The class {min(strangers)!r} is in {split}, but unknown to training.")
        places = np.array([*(classes.index(str(name)) for name in names), UNLABELLED])
        found[split] = places[labels]
    return classes, found
