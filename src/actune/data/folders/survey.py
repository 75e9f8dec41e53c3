"""The audit of a user's folder: every image with its label and split, and everything that is wrong."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path

from actune.data.decode import UnreadableImage, read_image
from actune.data.folders.finding import walk_images
from actune.data.folders.labels import read_labels
from actune.data.folders.layout import Place, folder_of, read_layout
from actune.data.folders.pictures import Pictures, picture_digest
from actune.data.folders.table import Entry, FileTable
from actune.data.settings import FolderSettings
from actune.progress import progress

SMALLEST_SPLITTABLE_CLASS = 3


@dataclass(frozen=True)
class Problem:
    path: str
    reason: str
    stops_training: bool = False


@dataclass
class Survey:
    table: FileTable = field(default_factory=FileTable)  # its entries are the distinct pictures
    pictures: Counter[Place] = field(default_factory=Counter)  # the entries, counted
    problems: list[Problem] = field(default_factory=list)
    files: Counter[str | None] = field(default_factory=Counter)  # readable ones, by label
    unreadable: int = 0
    duplicates: int = 0

    @property
    def classes(self) -> dict[str, int]:
        return dict(sorted(Counter(label for label, _ in self.pictures.elements() if label is not None).items()))

    @property
    def blockers(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.stops_training]


def survey_folder(
    settings: FolderSettings,
    threads: int,
    files: FileTable | None = None,
    pictures: Pictures | None = None,
) -> Survey:
    """Decodes the listed `files`, or else all images in the folder.

    With `pictures`, each is kept there, and one that is there already is not decoded again.
    """
    root = Path(settings.images).expanduser()
    files = FileTable(walk_images(root)) if files is None else files
    survey = Survey(files)
    by_folder = not settings.labels if settings.folders_are_classes is None else settings.folders_are_classes
    places, doubts = read_layout(files.paths(), by_folder)
    survey.problems += [Problem(path, reason) for path, reason in doubts.items()]
    labels: dict[str, str] = {}
    for table in settings.labels:
        labels |= _read_table(Path(table).expanduser(), files.paths(), settings, survey)

    def decode(listed: tuple[str, str | None]) -> Entry | Problem:
        path, content = listed
        try:
            if pictures:
                content, digest = pictures.read(root / path, content)
            else:
                digest = picture_digest(read_image(root / path))
        except UnreadableImage as error:
            return Problem(path, f"unreadable: {error.reason}", not settings.skip_unreadable)
        label, split = places[folder_of(path)]
        return Entry(path, labels.get(path, label), split, digest, content)

    unreadable = []
    waiting = files.by_path("content")
    with ThreadPoolExecutor(threads) as pool, progress("reading images", len(files)) as advance:
        # In runs, since a pool keeps kilobytes for each task that it has been given.
        while outcomes := list(pool.map(decode, list(islice(waiting, 256 * threads)))):
            advance(len(outcomes))
            if pictures:
                pictures.cache.commit()
            for outcome in outcomes:
                if isinstance(outcome, Problem):
                    unreadable.append(outcome)
                else:
                    files.store(outcome)
                    survey.files[outcome.label] += 1
    survey.unreadable = len(unreadable)
    survey.problems = unreadable + survey.problems  # first, since the report shows only the start of a long list

    examples: dict[str | None, Entry] = {}
    for _, copies in groupby(files.entries("picture IS NOT NULL"), lambda entry: entry.digest):
        entry = _merge_copies(list(copies), survey)
        files.store(entry, is_entry=True)
        survey.pictures[entry.label, entry.split] += 1
        examples[entry.label] = entry
    survey.problems += _check_classes(survey, examples, str(root))
    return survey


def _read_table(path: Path, images: Iterator[str], settings: FolderSettings, survey: Survey) -> dict[str, str]:
    table = read_labels(path, images, settings)
    survey.problems += [Problem(str(path), doubt) for doubt in table.doubts]
    survey.problems += [Problem(name, f"label without a file ({where})") for name, where in table.without_file]
    survey.problems += [Problem(name, f"ambiguous label: {reason}", True) for name, reason in table.ambiguous]
    return table.labels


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
    return kept._replace(label=labels.pop() if len(labels) == 1 else None)


def _check_classes(survey: Survey, examples: dict[str | None, Entry], root: str) -> list[Problem]:
    problems = []
    if survey.pictures.total() < 2:
        problems.append(Problem(root, f"training needs 2 readable images, and it has {survey.pictures.total()}", True))
    classes = survey.classes
    if len(classes) == 1:
        problems.append(Problem(root, f"all labels are {next(iter(classes))!r}; a classifier needs 2 classes", True))
    for name in sorted(map(str, survey.files.keys() - classes.keys() - {None})):
        problems.append(Problem(root, f"class {name!r} is left out: all its images are in other classes too"))
    trainable = {label for label, split in survey.pictures if split in ("train", None)}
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
