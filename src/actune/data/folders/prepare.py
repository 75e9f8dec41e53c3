"""From a user's folder to a catalogue, and to arrays of pixels for the jobs that train a network."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from actune.atomic import link
from actune.data.catalogue import FILE, About, FileImages, Image, as_keys, image_key, open_catalogue, write_catalogue
from actune.data.decode import stated_size
from actune.data.decoding import Decoding
from actune.data.folders.entry import Entry
from actune.data.folders.finding import Listing, find_images
from actune.data.folders.groups import assign_groups
from actune.data.folders.holdout import POOL, assign_splits
from actune.data.folders.page_labels import AUDIT, AUDIT_FORMAT
from actune.data.folders.pictures import Pictures, Reading
from actune.data.folders.saved_splits import read_draws, write_draws
from actune.data.folders.survey import Survey, survey_folder
from actune.data.imageset import (
    ASIDE,
    LARGEST_DEFAULT_SIDE,
    SMALLEST_SIDE,
    SPLITS,
    UNLABELLED,
    chunks,
    create_array,
    describe,
)
from actune.data.settings import DataSettings, FolderSettings
from actune.data.several import all_classes_in, classes_in, written
from actune.data.splits import stratified_sample
from actune.errors import ActuneError
from actune.progress import log, progress

PIXELS_AT_ONCE = 2**22
Members = dict[str, list[Entry]]  # by split


def prepare_folder(
    folder: FolderSettings,
    data: DataSettings,
    saved_splits: Path | None,
    out: Path,
    threads: int,
    files: Listing | None = None,
    cache: Path | None = None,
    code: str = "",
    page: Path | None = None,
    earlier: Path | None = None,
    arrays: bool = True,
    holds_out: bool = True,
) -> None:
    """Catalogues the listed `files`, or else all images that are in the folder now.

    `cache` is a file that remembers what the `code` made of each. `page` is the table of the labelling page. `arrays`
    are shared with an `earlier` result where they are the same. Unless it `holds_out`, only the user's splits count.
    """
    root = Path(folder.images).expanduser()
    files = dict.fromkeys(find_images(root)) if files is None else files
    side = data.image_size or min(LARGEST_DEFAULT_SIDE, _typical_side(root, sorted(files)))
    with Pictures(cache, side, folder.bands, code) as pictures:
        survey = survey_folder(folder, threads, files, pictures, page)
        _report_problems(survey, folder)
        classes = list(survey.classes) if survey.can_classify else []
        own_test = any(entry.label is not None and entry.split == "test" for entry in survey.entries)
        decoding, named = Decoding(survey.window, folder.bands), survey.named if classes or survey.usual else {}
        about = About(
            classes,
            side,
            len(files),
            folder.images,
            own_test,
            decoding,
            survey.several and bool(classes),
            named or None,
            survey.usual,
        )
        drawn = {}
        if holds_out:
            assert saved_splits is not None
            drawn = _draw(survey, folder, data, saved_splits)
        members = _members(survey.entries, drawn, classes, data)
        _add_missing_keys(survey.readings, members, about, pictures, threads)

    rows = [_row(entry, split, survey) for split, entries in members.items() for entry in entries]
    write_catalogue(rows, about, out)
    _write_audit(survey, rows, out)
    if arrays:
        _write_labels(survey, members, about, data.keep_shape, out)
        if data.keep_shape:
            _write_keys(list(members), out)
        else:
            _write_images(rows, list(members), about, earlier, threads, out)


def _typical_side(root: Path, paths: list[str]) -> int:
    """Gives the median shorter side of a few of the images."""
    sides = [side for path in paths[:: max(1, len(paths) // 15)] if (side := min(stated_size(root / path)))]
    return max(SMALLEST_SIDE, int(np.median(sides or [0])))


def _report_problems(survey: Survey, folder: FolderSettings) -> None:
    if survey.blockers:
        listing = "".join(f"\n  {problem.path}: {problem.reason}" for problem in survey.blockers)
        hint = "\nRepair or remove unreadable files, or set skip_unreadable: true for this folder in params.yaml."
        raise ActuneError(f"{folder.images} cannot be trained on:{listing}{hint if survey.unreadable else ''}")
    for note in survey.notes:
        log.info("%s", note)
    for problem in survey.problems:
        log.warning("%s: %s", problem.path, problem.reason)


def _draw(survey: Survey, folder: FolderSettings, data: DataSettings, saved_splits: Path) -> dict[str, str]:
    """Gives the split of each picture that the user has not held out, by its digest, and saves it."""
    given = Counter(entry.split for entry in survey.entries if entry.label is not None)
    splittable = given["train"] + given[None]
    val_share = data.val_size / max(1, splittable) if isinstance(data.val_size, int) else data.val_size
    shares = {"test": 0 if given["test"] else folder.test_share, "val": 0 if given["val"] else val_share}
    if not survey.can_classify:
        shares = dict.fromkeys(shares, 0)

    name = f"seed {data.split_seed}, test {folder.test_share}, val {data.val_size}"
    name += f", groups by {survey.grouping}" if survey.grouping else ""
    draws = read_draws(saved_splits, survey.entries, Path(folder.images).expanduser())
    saved, drawable = draws.setdefault(name, {}), [entry for entry in survey.entries if entry.is_drawable]
    counts = survey.classes  # an image with several classes is drawn with its rarest
    strata = [
        each._replace(label=min(classes_in(each.label), key=counts.__getitem__, default=each.label))
        for each in drawable
    ]
    drawn = (assign_groups if survey.grouping else assign_splits)(strata, saved, shares, data.split_seed)
    untrained = _untrained(survey, drawn)
    # The page may have moved a held-out image to a new class, and a class may go with rarer ones that are held out.
    if untrained and (survey.has_page or survey.several):
        families = {entry.family for entry in survey.entries if untrained & set(classes_in(entry.label))}
        drawn |= {entry.digest: "train" for entry in drawable if entry.family in families}
        untrained = _untrained(survey, drawn)
    saved.update(drawn)  # pictures that are gone keep their splits, in case they return
    write_draws(draws, saved_splits)
    if untrained:
        raise ActuneError(
            f"Class {min(untrained)!r} is unknown to training: all its images are held out in "
            f"{saved_splits}. Label another image of it, or change data.split_seed to draw new splits."
        )
    return drawn


def _untrained(survey: Survey, drawn: dict[str, str]) -> set[str]:
    trained = all_classes_in(each.label for each in survey.entries if drawn.get(each.digest) in ("train", POOL))
    return set() if survey.usual else survey.classes.keys() - survey.named.keys() - set(trained)


def _members(entries: list[Entry], drawn: dict[str, str], classes: list[str], data: DataSettings) -> Members:
    """Keeps the order of content, so that neither a new label nor a new file name changes what pretraining reads."""
    members: Members = {split: [] for split in SPLITS}
    for entry in entries:
        split = drawn.get(entry.digest, entry.split or "train")
        if split in ("train", POOL):
            members["train"].append(entry)
        elif split in SPLITS and entry.label is not None:
            members[split].append(entry)
        elif split in SPLITS and entry.is_drawable:
            members.setdefault(ASIDE, []).append(entry)
    labels = sorted({entry.label for entry in entries if entry.label is not None}) if classes else []
    for split, size in {"train": data.train_size, "test": data.test_size}.items():
        chosen = stratified_sample(_numbers(members[split], labels), size, data.split_seed)
        members[split] = [members[split][place] for place in chosen]
    return members


def _numbers(entries: list[Entry], classes: list[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    return np.fromiter((numbers.get(entry.label or "", UNLABELLED) for entry in entries), np.int64)


def _add_missing_keys(
    readings: dict[str, Reading], members: Members, about: About, pictures: Pictures, threads: int
) -> None:
    """Hashes the squares of pictures with more than 8 bits, which have to wait until the window is known."""
    window = about.decoding.window
    deep = (entry.path for entries in members.values() for entry in entries if readings[entry.path].identity.values)
    paths = [path for path in deep if readings[path].window != window]
    squares = _squares(about, paths, [readings[path].content for path in paths], threads)
    for path, square in zip(paths, squares, strict=True):
        readings[path] = pictures.remember(readings[path]._replace(key=image_key(square), window=window))


def _squares(about: About, paths: list[str], contents: list[str], threads: int) -> Iterator[np.ndarray]:
    images = FileImages(about, paths, contents, threads)
    with progress("resizing images", len(paths)) as advance:
        for rows in chunks(np.arange(len(paths)), about.side, PIXELS_AT_ONCE):
            yield from images[rows]
            advance(len(rows))


def _row(entry: Entry, split: str, survey: Survey) -> Image:
    reading = survey.readings[entry.path]
    width, height = reading.identity.size
    return Image(
        key=reading.key,
        split=split,
        labels=None if entry.label is None else list(classes_in(entry.label)),
        path=entry.path,
        content=reading.content,
        picture=entry.digest,
        width=width,
        height=height,
        picked=entry.picked,
        group=entry.group if survey.grouping else None,
        brought=entry.brought and written(entry.brought),
    )


def _write_audit(survey: Survey, rows: list[Image], out: Path) -> None:
    catalogued = {row.path for row in rows}
    audit = {
        "format": AUDIT_FORMAT,
        "unreadable": survey.unreadable,
        "duplicates": survey.duplicates,
        "problems": list(map(asdict, survey.problems)),
        "copies": {path: survey.picture_key(path) for path in survey.readings if path not in catalogued},
    }
    (out / AUDIT).write_text(json.dumps(audit, indent=0))


def _write_labels(survey: Survey, members: Members, about: About, keeps_shape: bool, out: Path) -> None:
    """A network learns one class for each image, from labels of every class. Without those, it gets no labels."""
    trained = {entry.label for entry in members["train"]}
    classes = [] if about.several or not trained.issuperset(about.named or ()) else about.classes
    describe(out, classes, about.decoding, **{"side": about.side, "banner": 0} if keeps_shape else {})
    groups: dict[str, int] = {}
    has_picked = any(entry.picked for entry in survey.entries)
    for split, entries in members.items():
        np.save(out / f"{split}-labels.npy", _numbers(entries, classes))
        if survey.grouping:
            numbers = [groups.setdefault(entry.group or entry.digest, len(groups)) for entry in entries]
            np.save(out / f"{split}-groups.npy", np.array(numbers, np.int64))
        if has_picked:
            np.save(out / f"{split}-picked.npy", np.array([entry.picked for entry in entries], bool))


def _write_keys(splits: list[str], out: Path) -> None:
    """They stand for the pixels in the inputs of the jobs that train, so that a new file name trains nothing."""
    catalogue = open_catalogue(out)
    for split in splits:
        np.save(out / f"{split}-keys.npy", catalogue.picture_keys[catalogue.rows(split)])


def _write_images(
    rows: list[Image], splits: list[str], about: About, earlier: Path | None, threads: int, out: Path
) -> None:
    before = open_catalogue(earlier) if earlier and (earlier / FILE).exists() else None
    for split in splits:
        own, name = [row for row in rows if row.split == split], f"{split}-images.npy"
        # An empty split has no keys that would tell a new side.
        is_same = own and before and np.array_equal(before.keys[before.rows(split)], as_keys(row.key for row in own))
        if earlier and is_same and (earlier / name).exists():
            link(earlier / name, out / name)
            continue
        images = create_array(out / name, (len(own), about.side, about.side, 3))
        squares = _squares(about, [str(row.path) for row in own], [str(row.content) for row in own], threads)
        for image, square in zip(np.asarray(images), squares, strict=True):
            image[:] = square
        images.flush()
