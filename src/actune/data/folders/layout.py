"""What the names of a user's folders say about classes and splits."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import combinations

SPLIT_WORDS = {"train": "train|training", "val": "val|valid|validation|dev", "test": "test|testing"}
UNLABELLED_NAMES = {"unlabelled", "unlabeled"}
WORD = re.compile("[a-z]+")
FILLER = re.compile("[a-z]|(data)?sets?|data|images?|imgs?|split|part|batch")
Place = tuple[str | None, str | None]  # a label and a split


def split_named(folder: str) -> str | None:
    """Also in names such as training_set, seg_test and test1."""
    for split, words in SPLIT_WORDS.items():
        if re.search(f"(?<![a-z])({words})(set|data)?(?![a-z])", folder.lower()):
            return split
    return None


def folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def read_layout(images: Iterable[str], folders_are_classes: bool) -> tuple[dict[str, Place], dict[str, str]]:
    """The place of each `folder_of` an image; and the folders that may not be taken as meant, each with why."""
    paths = sorted(set(map(folder_of, images)))
    folders = [path.split("/")[:-1] for path in paths]
    # A lone folder around everything, as unpacking an archive leaves it, is no class.
    while len(tops := _tops(folders)) == 1 and min(tops).lower() not in ("test", "val"):
        folders = [parts[1:] if parts and parts[0] in tops else parts for parts in folders]
    has_splits = _are_splits(_subfolders(folders, tops), folders_are_classes)

    places: dict[str, Place] = {}
    doubts = {}
    for path, parts in zip(paths, folders, strict=True):
        split = split_named(parts[0]) if has_splits and parts else None
        below = parts[1:] if has_splits else parts
        is_class = folders_are_classes and below and below[0].lower() not in UNLABELLED_NAMES
        # macOS and Linux spell accented names differently.
        places[path] = unicodedata.normalize("NFC", below[0]) if is_class and (split or not has_splits) else None, split
        if has_splits and parts and not split and parts[0] in tops:
            doubts[parts[0]] = "this folder beside the splits is no split: its images join training" + (
                ", without labels" if folders_are_classes else ""
            )
        elif not has_splits and any(split_named(part) in ("val", "test") for part in parts):
            doubts["/".join(parts)] = (
                "this is not taken as a split: train and test folders must stand side by side on top, named alike"
            )
    return places, doubts


def _are_splits(tops: dict[str, set[str]], folders_are_classes: bool) -> bool:
    """`tops` are the folders on top, each with those in it. freight_train and passenger_train are classes."""
    named = {top: split for top in tops if (split := split_named(top))}
    training = [top for top in named if named[top] == "train"]
    are_named_alike = len(set(map(_other_words, named))) <= 1
    share_classes = any(tops[one] & tops[other] for one, other in combinations(named, 2))
    if not 0 < len(training) < len(named):
        start_so = all(split_named(WORD.findall(top.lower())[0]) for top in named)  # train_day, but not freight_train
        is_sound = are_named_alike or (start_so and (share_classes or not folders_are_classes))
        return is_sound and len(named) == len(tops)
    if share_classes or not folders_are_classes:
        return True
    if any(tops[top] for top in training):
        return are_named_alike or not all(map(_other_words, training))
    return are_named_alike and len(tops) - len(named) < 2  # beside bus and car, train is a class


def _other_words(folder: str) -> frozenset[str]:
    words = WORD.findall(folder.lower())
    return frozenset(word for word in words if not split_named(word) and not FILLER.fullmatch(word))


def _subfolders(folders: list[list[str]], tops: set[str]) -> dict[str, set[str]]:
    inner: dict[str, set[str]] = {top: set() for top in tops}
    for parts in folders:
        if len(parts) > 1 and parts[0] in tops:
            inner[parts[0]].add(parts[1])
    return inner


def _tops(folders: list[list[str]]) -> set[str]:
    return {parts[0] for parts in folders if parts and parts[0].lower() not in UNLABELLED_NAMES}
