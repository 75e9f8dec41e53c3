"""From a user's folder to a prepared dataset."""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import compress, islice
from pathlib import Path

import numpy as np

from actune.data.decode import read_image, read_square
from actune.data.files import find_images, walk_images
from actune.data.holdout import POOL, assign_splits, saved_draw
from actune.data.imageset import SPLITS, UNLABELLED, create_split, describe
from actune.data.settings import DataSettings, FolderSettings
from actune.data.spill import DiskDict, dump_json
from actune.data.splits import stratified_sample
from actune.data.survey import Entry, Survey, survey_folder
from actune.errors import ActuneError
from actune.progress import log

LARGEST_DEFAULT_SIDE = 224


def prepare_folder(folder: FolderSettings, data: DataSettings, saved_splits: Path, out: Path, threads: int) -> None:
    side = data.image_size or min(LARGEST_DEFAULT_SIDE, typical_side(Path(folder.images).expanduser()))
    with tempfile.TemporaryFile(dir=out) as spool:
        lock = threading.Lock()

        def keep(pixels: np.ndarray) -> int:
            square = read_square(pixels, side).tobytes()
            with lock:
                spool.write(square)
                return spool.tell() - len(square)

        survey = survey_folder(folder, threads, keep)
        _report_problems(survey, folder)
        numbers = {name: number for number, name in enumerate([None, *survey.classes], UNLABELLED)}
        sizes = {"train": data.train_size, "val": None, "test": data.test_size}
        paths: dict[str, Iterator[str]] = {}
        for split, members in _split(survey, folder, data, saved_splits).items():
            labels = np.fromiter((numbers[entry.label] for entry in members.values()), np.int64)
            chosen = np.zeros(len(labels), bool)
            chosen[stratified_sample(labels, sizes[split], data.split_seed)] = True
            images = create_split(out, split, labels[chosen], side)
            for image, entry in zip(np.asarray(images), compress(members.values(), chosen), strict=True):
                spool.seek(entry.kept_at)
                spool.readinto(image.data)
            images.flush()
            paths[split] = (entry.path for entry in compress(members.values(), chosen))
    describe(out, list(survey.classes))

    audit = {"unreadable": survey.unreadable, "duplicates": survey.duplicates, "problems": map(asdict, survey.problems)}
    with (out / "files.json").open("w") as stream:
        dump_json({"paths": paths, **audit}, stream)


def typical_side(root: Path) -> int:
    """The median shorter side of a few of the images."""
    step = max(1, sum(1 for _ in walk_images(root)) // 15)
    sides = []
    for path in islice(find_images(root), 0, None, step):
        try:
            sides.append(min(read_image(root / path).shape[:2]))
        except ActuneError:  # the survey reports it
            continue
    return max(8, int(np.median(sides or [0])))


def _report_problems(survey: Survey, folder: FolderSettings) -> None:
    if survey.blockers:
        listing = "".join(f"\n  {problem.path}: {problem.reason}" for problem in survey.blockers)
        hint = "\nMend or remove unreadable files, or set skip_unreadable: true for this folder in params.yaml."
        raise ActuneError(f"{folder.images} cannot be trained on:{listing}{hint if survey.unreadable else ''}")
    for problem in survey.problems:
        log.warning("%s: %s", problem.path, problem.reason)


def _split(
    survey: Survey, folder: FolderSettings, data: DataSettings, saved_splits: Path
) -> dict[str, DiskDict[Entry]]:
    """In order of content, so that neither a new label nor a new file name changes what pretraining reads."""
    given = Counter(split for label, split in survey.pictures.elements() if label is not None)
    splittable = given["train"] + given[None]
    val_share = data.val_size / max(1, splittable) if isinstance(data.val_size, int) else data.val_size
    shares = {"test": 0 if given["test"] else folder.test_share, "val": 0 if given["val"] else val_share}

    splits: dict[str, DiskDict[Entry]] = {split: DiskDict() for split in SPLITS}
    untrained = set(survey.classes)
    with saved_draw(saved_splits, f"seed {data.split_seed}, test {folder.test_share}, val {data.val_size}") as saved:
        for entry, split in assign_splits(survey.entries.values(), saved, shares, data.split_seed):
            if entry.split not in ("val", "test"):
                saved[entry.digest] = split
            if split in ("train", POOL):
                splits["train"][entry.digest] = entry
                untrained -= {entry.label}
            elif entry.label is not None:
                splits[split][entry.digest] = entry
    if untrained:
        raise ActuneError(
            f"Class {min(untrained)!r} is unknown to training: all its images are held out in "
            f"{saved_splits}. Label another image of it, or change data.split_seed to draw new splits."
        )
    return splits
