"""The audit of a user's folder: every image with its label and split, and everything that is wrong."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from actune.data.decode import UnreadableImage, read_image
from actune.data.files import find_images
from actune.data.labels import read_labels
from actune.data.layout import read_layout
from actune.data.settings import FolderSettings
from actune.progress import progress

SMALLEST_SPLITTABLE_CLASS = 3


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    label: str | None
    split: str | None  # as the user's folders give it
    digest: str = ""  # of the decoded pixels, so that a copy in another format is a duplicate too


@dataclass(frozen=True)
class Problem:
    path: str
    reason: str
    stops_training: bool = False


@dataclass
class Survey:
    entries: list[Entry] = field(default_factory=list)  # one for each distinct picture
    problems: list[Problem] = field(default_factory=list)
    files: Counter[str | None] = field(default_factory=Counter)  # readable ones, by label
    unreadable: int = 0
    duplicates: int = 0

    @property
    def classes(self) -> dict[str, int]:
        return dict(sorted(Counter(entry.label for entry in self.entries if entry.label is not None).items()))

    @property
    def blockers(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.stops_training]


def survey_folder(
    settings: FolderSettings, threads: int, keep: Callable[[str, np.ndarray], None] | None = None
) -> Survey:
    """Decodes every image. `keep` is handed each digest and picture, so that none is decoded twice."""
    root = Path(settings.images).expanduser()
    survey = Survey()
    by_folder = not settings.labels if settings.folders_are_classes is None else settings.folders_are_classes
    places, doubts = read_layout(find_images(root), by_folder)
    entries = [Entry(path, label, split) for path, (label, split) in places.items()]
    del places
    survey.problems += [Problem(path, reason) for path, reason in doubts.items()]
    for table in settings.labels:
        entries = _apply_table(entries, Path(table).expanduser(), settings, survey)

    def decode(entry: Entry) -> Entry | Problem:
        try:
            pixels = read_image(root / entry.path)
        except UnreadableImage as error:
            return Problem(entry.path, f"unreadable: {error.reason}", not settings.skip_unreadable)
        digest = hashlib.sha256(pixels.data)
        digest.update(str(pixels.shape).encode())
        entry = replace(entry, digest=digest.hexdigest()[:32])
        if keep:
            keep(entry.digest, pixels)
        return entry

    copies = defaultdict(list)
    with ThreadPoolExecutor(threads) as pool, progress("reading images", len(entries)) as advance:
        # In runs, since a pool keeps kilobytes for each task that it has been given.
        runs = (entries[start : start + 256 * threads] for start in range(0, len(entries), 256 * threads))
        for outcome in chain.from_iterable(pool.map(decode, run) for run in runs):
            advance(1)
            if isinstance(outcome, Problem):
                survey.problems.append(outcome)
                survey.unreadable += 1
            else:
                copies[outcome.digest].append(outcome)
                survey.files[outcome.label] += 1
    survey.entries = [_merge_copies(group, survey) for group in copies.values()]
    survey.problems += _check_classes(survey, str(root))
    return survey


def _apply_table(entries: list[Entry], path: Path, settings: FolderSettings, survey: Survey) -> list[Entry]:
    table = read_labels(path, [entry.path for entry in entries], settings)
    survey.problems += [Problem(str(path), doubt) for doubt in table.doubts]
    survey.problems += [Problem(name, f"label without a file ({where})") for name, where in table.without_file]
    survey.problems += [Problem(name, f"ambiguous label: {reason}", True) for name, reason in table.ambiguous]
    return [replace(entry, label=table.labels.get(entry.path, entry.label)) for entry in entries]


def _merge_copies(group: list[Entry], survey: Survey) -> Entry:
    """One entry for identical pictures. It stays in the split that training sees least of."""
    kept, *others = sorted(group, key=lambda e: (["test", "val", "train", None].index(e.split), e.label is None))
    labels = {entry.label for entry in group} - {None}
    for other in others:
        reason = f"duplicate of {kept.path}"
        if other.split != kept.split:
            reason += f", across splits: it is kept in {kept.split} only"
        if len(labels) > 1:
            reason += f", across classes ({', '.join(sorted(map(str, labels)))}): it counts as unlabelled"
        survey.problems.append(Problem(other.path, reason))
    survey.duplicates += len(others)
    return replace(kept, label=labels.pop() if len(labels) == 1 else None)


def _check_classes(survey: Survey, root: str) -> list[Problem]:
    problems = []
    if len(survey.entries) < 2:
        problems.append(Problem(root, f"training needs 2 readable images, and it has {len(survey.entries)}", True))
    classes = survey.classes
    if len(classes) == 1:
        problems.append(Problem(root, f"all labels are {next(iter(classes))!r}; a classifier needs 2 classes", True))
    for name in sorted(map(str, survey.files.keys() - classes.keys() - {None})):
        problems.append(Problem(root, f"class {name!r} is left out: all its images are in other classes too"))
    trainable = {entry.label for entry in survey.entries if entry.split in ("train", None)}
    examples = {entry.label: entry for entry in survey.entries}
    spellings = Counter(name.casefold().strip() for name in classes)
    for name, count in classes.items():
        path = examples[name].path
        if name not in trainable:
            problems.append(
                Problem(path, f"class {name!r} is in {examples[name].split}, but unknown to training", True)
            )
        elif count < SMALLEST_SPLITTABLE_CLASS:
            problems.append(
                Problem(path, f"class {name!r} is too small to split: it has {count} of the 3 images needed")
            )
        if spellings[name.casefold().strip()] > 1:
            problems.append(Problem(path, f"class {name!r} differs from another only in case or spaces; both are kept"))
    return problems
