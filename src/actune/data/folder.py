"""From a user's folder to a prepared dataset."""

import json
import tempfile
import threading
from dataclasses import asdict
from pathlib import Path

import numpy as np

from actune.data.decode import read_image, read_square
from actune.data.files import find_images
from actune.data.holdout import POOL, assign_splits
from actune.data.imageset import SPLITS, UNLABELLED
from actune.data.prepare import Catalogue, Listing, choose_splits, write_dataset
from actune.data.settings import DataSettings, FolderSettings
from actune.data.survey import Entry, survey_folder
from actune.errors import ActuneError, check_format
from actune.progress import log

SPLITS_FORMAT = 1
LARGEST_DEFAULT_SIDE = 224


def prepare_folder(folder: FolderSettings, data: DataSettings, saved_splits: Path, out: Path, threads: int) -> None:
    side = data.image_size or min(LARGEST_DEFAULT_SIDE, typical_side(Path(folder.images).expanduser()))
    with tempfile.TemporaryFile(dir=out) as spool:
        offsets: dict[str, int] = {}
        lock = threading.Lock()

        def keep(digest: str, pixels: np.ndarray) -> None:
            square = read_square(pixels, side).tobytes()
            with lock:
                offsets[digest] = spool.tell()
                spool.write(square)

        def recall(digest: str) -> np.ndarray:
            spool.seek(offsets[digest])
            return np.frombuffer(spool.read(3 * side**2), np.uint8).reshape(side, side, 3)

        survey = survey_folder(folder, threads, keep)
        if survey.blockers:
            listing = "".join(f"\n  {problem.path}: {problem.reason}" for problem in survey.blockers)
            hint = "\nMend or remove unreadable files, or set skip_unreadable: true for this folder in params.yaml."
            raise ActuneError(f"{folder.images} cannot be trained on:{listing}{hint if survey.unreadable else ''}")
        for problem in survey.problems:
            log.warning("%s: %s", problem.path, problem.reason)

        classes = list(survey.classes)
        splits = choose_splits(_split(survey.entries, classes, folder, data, saved_splits), data)
        catalogue = Catalogue(classes, splits, lambda digests: ((d, recall(d)) for d in digests), side)
        write_dataset(catalogue, splits, side, out, threads)

    paths = {entry.digest: entry.path for entry in survey.entries}
    audit = {
        "paths": {split: [paths[digest] for digest, _ in splits[split]] for split in SPLITS},
        "unreadable": survey.unreadable,
        "duplicates": survey.duplicates,
        "problems": [asdict(problem) for problem in survey.problems],
    }
    with (out / "files.json").open("w") as stream:
        json.dump(audit, stream, indent=1)


def typical_side(root: Path) -> int:
    """The median shorter side of a few of the images."""
    paths = find_images(root)
    sides = []
    for path in paths[:: max(1, len(paths) // 15)]:
        try:
            sides.append(min(read_image(root / path).shape[:2]))
        except ActuneError:  # the survey reports it
            continue
    return max(8, int(np.median(sides or [0])))


def _split(
    entries: list[Entry], classes: list[str], folder: FolderSettings, data: DataSettings, saved_splits: Path
) -> dict[str, Listing]:
    given = {entry.split for entry in entries if entry.label is not None}
    splittable = sum(entry.label is not None and entry.split in ("train", None) for entry in entries)
    val_share = data.val_size / max(1, splittable) if isinstance(data.val_size, int) else data.val_size
    shares = {"test": 0 if "test" in given else folder.test_share, "val": 0 if "val" in given else val_share}

    try:
        stored = json.loads(saved_splits.read_text())
    except FileNotFoundError:
        stored = {"format": SPLITS_FORMAT}
    except ValueError:
        raise ActuneError(f"{saved_splits} is damaged. Restore it from git, or delete it to draw new splits.") from None
    check_format(stored.get("format"), SPLITS_FORMAT, saved_splits)
    # Other settings draw other splits. The earlier draw is kept, for when the settings return.
    draw = f"seed {data.split_seed}, test {folder.test_share}, val {data.val_size}"
    assigned = assign_splits(entries, stored.get(draw, {}), shares, data.split_seed)
    drawn = {entry.digest: assigned[entry.digest] for entry in entries if entry.split not in ("val", "test")}
    stored[draw] = stored.get(draw, {}) | drawn
    saved_splits.parent.mkdir(parents=True, exist_ok=True)
    partial = saved_splits.with_suffix(".part")
    with partial.open("w") as stream:
        json.dump(stored, stream, indent=0, sort_keys=True)
    partial.replace(saved_splits)

    numbers = {name: number for number, name in enumerate(classes)}
    splits: dict[str, Listing] = {split: [] for split in SPLITS}
    # In order of content, so that neither a new label nor a new file name changes what pretraining reads.
    for entry in sorted(entries, key=lambda entry: entry.digest):
        split = "train" if assigned[entry.digest] == POOL else assigned[entry.digest]
        if entry.label is not None:
            splits[split].append((entry.digest, numbers[entry.label]))
        elif split == "train":
            splits[split].append((entry.digest, UNLABELLED))
    if untrained := set(range(len(classes))) - {label for _, label in splits["train"]}:
        raise ActuneError(
            f"Class {classes[min(untrained)]!r} is unknown to training: all its images are held out in "
            f"{saved_splits}. Label another image of it, or change data.split_seed to draw new splits."
        )
    return splits
