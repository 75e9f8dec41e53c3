"""From a user's folder to a prepared dataset."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import compress, islice
from pathlib import Path

import numpy as np

from actune.data.blobs import BlobCache
from actune.data.decode import read_image
from actune.data.folders.finding import walk_images
from actune.data.folders.holdout import POOL, assign_splits
from actune.data.folders.layout import folder_of, read_layout
from actune.data.folders.long_json import dump_json
from actune.data.folders.pictures import Pictures
from actune.data.folders.saved_splits import saved_draw
from actune.data.folders.survey import Survey, survey_folder
from actune.data.folders.table import FileTable
from actune.data.imageset import UNLABELLED, create_split, describe
from actune.data.settings import DataSettings, FolderSettings
from actune.data.splits import stratified_sample
from actune.errors import ActuneError
from actune.progress import log

LARGEST_DEFAULT_SIDE = 224
MEMBERS = {
    "train": f"split IN ('train', '{POOL}')",
    "val": "split = 'val' AND label IS NOT NULL",
    "test": "split = 'test' AND label IS NOT NULL",
}


def prepare_folder(
    folder: FolderSettings,
    data: DataSettings,
    saved_splits: Path,
    out: Path,
    threads: int,
    files: FileTable | None = None,
    cache: Path | None = None,
    decoder: str = "",
) -> None:
    """From the listed `files`, or else from all images that are in the folder now.

    `cache` is a file that remembers what the code named `decoder` made of each.
    """
    root = Path(folder.images).expanduser()
    files = FileTable(walk_images(root)) if files is None else files
    side = data.image_size or min(LARGEST_DEFAULT_SIDE, typical_side(root, files))
    with BlobCache(cache) as blobs:
        pictures = Pictures(blobs, side, decoder)
        survey = survey_folder(folder, threads, files, pictures)
        _report_problems(survey, folder)
        numbers = {name: number for number, name in enumerate([None, *survey.classes], UNLABELLED)}
        sizes = {"train": data.train_size, "val": None, "test": data.test_size}
        paths: dict[str, Iterator[str]] = {}
        _split(survey, folder, data, saved_splits)
        # In order of content, so that neither a new label nor a new file name changes what pretraining reads.
        for split, members in MEMBERS.items():
            labels = np.fromiter((numbers[entry.label] for entry in files.entries(members)), np.int64)
            chosen = np.zeros(len(labels), bool)
            chosen[stratified_sample(labels, sizes[split], data.split_seed)] = True
            images = create_split(out, split, labels[chosen], side)
            for image, entry in zip(np.asarray(images), compress(files.entries(members), chosen), strict=True):
                image[:] = pictures.square(root / entry.path, str(entry.content), survey.window)
            images.flush()
            paths[split] = (entry.path for entry in compress(files.entries(members), chosen))
        blobs.drop_unused()
    describe(out, list(survey.classes), survey.window)

    audit = {"unreadable": survey.unreadable, "duplicates": survey.duplicates, "problems": map(asdict, survey.problems)}
    audit["own_test_folder"] = any(label is not None and split == "test" for label, split in survey.pictures)
    with (out / "files.json").open("w") as stream:
        dump_json({"paths": paths, **audit}, stream)


def has_own_test_folder(dataset: Path) -> bool:
    """Whether the test images of a prepared folder came as such, and were not drawn."""
    audit = json.loads((dataset / "files.json").read_text())
    if "own_test_folder" in audit:  # which release 1 did not record
        return bool(audit["own_test_folder"])
    paths = audit["paths"]
    places, _ = read_layout((path for split in paths.values() for path in split), folders_are_classes=False)
    return any(places[folder_of(path)][1] == "test" for path in paths["test"])


def typical_side(root: Path, files: FileTable) -> int:
    """The median shorter side of a few of the images."""
    step = max(1, len(files) // 15)
    sides = []
    for path in islice(files.paths(), 0, None, step):
        try:
            sides.append(min(read_image(root / path).shape[:2]))
        except ActuneError:  # the survey reports it
            continue
    return max(8, int(np.median(sides or [0])))


def _report_problems(survey: Survey, folder: FolderSettings) -> None:
    if survey.blockers:
        listing = "".join(f"\n  {problem.path}: {problem.reason}" for problem in survey.blockers)
        hint = "\nRepair or remove unreadable files, or set skip_unreadable: true for this folder in params.yaml."
        raise ActuneError(f"{folder.images} cannot be trained on:{listing}{hint if survey.unreadable else ''}")
    for note in survey.notes:
        log.info("%s", note)
    for problem in survey.problems:
        log.warning("%s: %s", problem.path, problem.reason)


def _split(survey: Survey, folder: FolderSettings, data: DataSettings, saved_splits: Path) -> None:
    given = Counter(split for label, split in survey.pictures.elements() if label is not None)
    splittable = given["train"] + given[None]
    val_share = data.val_size / max(1, splittable) if isinstance(data.val_size, int) else data.val_size
    shares = {"test": 0 if given["test"] else folder.test_share, "val": 0 if given["val"] else val_share}

    draw = f"seed {data.split_seed}, test {folder.test_share}, val {data.val_size}"
    with saved_draw(survey.table, saved_splits, draw, survey.former_digests):
        assign_splits(survey.table, shares, data.split_seed)
    trained = {entry.label for entry in survey.table.entries(MEMBERS["train"])}
    if untrained := survey.classes.keys() - trained:
        raise ActuneError(
            f"Class {min(untrained)!r} is unknown to training: all its images are held out in "
            f"{saved_splits}. Label another image of it, or change data.split_seed to draw new splits."
        )
