"""The audit of a user's folder: every image with its label and split, and everything that is wrong."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path

from actune.data.decode import UnreadableImage, decode
from actune.data.folders.finding import PassedOver, but_for, walk_images
from actune.data.folders.groups import check_groups, group_in
from actune.data.folders.layout import Place, folder_of, read_layout
from actune.data.folders.page_table import MODEL, Decision, read_page_table
from actune.data.folders.pictures import Identity, Pictures, identify
from actune.data.folders.table import Entry, FileTable
from actune.data.folders.tables.labels import LabelTable, read_labels
from actune.data.folders.twins import doubtful_classes
from actune.data.intensity import Window, choose_window, is_lost, is_stray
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
    passed_over: PassedOver = field(default_factory=PassedOver)
    notes: list[str] = field(default_factory=list)  # how the inputs were read
    window: Window | None = None
    former_digests: dict[str, str] = field(default_factory=dict)  # see Identity
    brought: dict[str, str] | None = None  # with a page's table: each entry's label without that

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
    page: Path | None = None,
    for_training: bool = True,
) -> Survey:
    """Decodes the listed `files`, or else all images in the folder.

    With `pictures`, each is kept there, and one that is there already is not decoded again. `page` is the
    table of the labelling page.
    """
    root, passed_over = Path(settings.images).expanduser(), PassedOver()
    tables = [Path(table).expanduser() for table in settings.labels]
    files = FileTable(walk_images(root, but_for(tables, root, passed_over.add))) if files is None else files
    survey = Survey(files, passed_over=passed_over)
    by_folder = not settings.labels if settings.folders_are_classes is None else settings.folders_are_classes
    places, doubts = read_layout(files.paths(), by_folder)
    survey.problems += [Problem(path, reason) for path, reason in doubts.items()]
    given = LabelTable()
    for table in (_read_table(path, files.paths(), settings, survey) for path in tables):
        given.labels |= table.labels
        given.groups |= table.groups
        given.picked = (given.picked - table.labels.keys()) | table.picked

    def read(listed: tuple[str, str | None]) -> tuple[Entry, Identity] | Problem:
        path, content = listed
        try:
            if pictures:
                content, identity = pictures.read(root / path, content)
            else:
                identity = identify(decode(root / path))
        except UnreadableImage as error:
            return Problem(path, f"unreadable: {error.reason}", not settings.skip_unreadable)
        label, split = places[folder_of(path)]
        label, group = given.labels.get(path, label), given.groups.get(path) or group_in(path, settings.group_pattern)
        return Entry(path, label, split, identity.digest, content, group, path in given.picked), identity

    unreadable, ranges = [], {}
    waiting = files.by_path("content")
    with ThreadPoolExecutor(threads) as pool, progress("reading images", len(files)) as advance:
        # In runs, since a pool keeps kilobytes for each task that it has been given.
        while outcomes := list(pool.map(read, list(islice(waiting, 256 * threads)))):
            advance(len(outcomes))
            if pictures:
                pictures.cache.commit()
            for outcome in outcomes:
                if isinstance(outcome, Problem):
                    unreadable.append(outcome)
                    continue
                entry, identity = outcome
                files.store(entry)
                survey.files[entry.label] += 1
                if identity.values:
                    ranges[entry.path] = identity.values
                    survey.former_digests[identity.digest] = str(identity.former_digest)
    survey.unreadable = len(unreadable)
    survey.problems = unreadable + survey.problems  # first, since the report shows only the start of a long list
    _settle_window(ranges, settings, survey)

    examples: dict[str | None, Entry] = {}
    decisions = read_page_table(page).decisions if page else {}
    survey.brought = {} if page else None
    for _, same in groupby(files.entries("picture IS NOT NULL"), lambda entry: entry.digest):
        entry = _merge_copies(copies := list(same), survey)
        entry = _as_decided(entry, copies, decisions, survey) if page else entry
        files.store(entry, is_entry=True)
        survey.pictures[entry.label, entry.split] += 1
        examples[entry.label] = entry
    survey.problems += [Problem(path, f"label without a file ({page})") for path in decisions if decisions[path].label]
    if for_training:
        survey.problems += _check_classes(survey, examples, str(root), is_being_labelled=page is not None)
    survey.problems += [Problem(str(root), *finding) for finding in check_groups(files, settings)]
    return survey


def _settle_window(ranges: dict[str, Window], settings: FolderSettings, survey: Survey) -> None:
    """`ranges` are those of the images of more than 8 bits."""
    if settings.intensity_window:
        survey.window = Window(*settings.intensity_window)
    elif ranges:
        survey.window = choose_window(list(ranges.values()))
    if not survey.window:
        return
    survey.notes.append(
        f"Intensity window: {survey.window.black:g} is black and {survey.window.white:g} is white, in the "
        f"{len(ranges):,} images of more than 8 bits. `intensity_window` changes it."
    )
    survey.problems += [
        Problem(path, f"its values, {used.black:g} to {used.white:g}, do not suit the window; see `intensity_window`")
        for path, used in ranges.items()
        if is_lost(used, survey.window) or (is_stray(used, survey.window) and not settings.intensity_window)
    ]


def _read_table(path: Path, images: Iterator[str], settings: FolderSettings, survey: Survey) -> LabelTable:
    table = read_labels(path, images, settings)
    survey.notes.append(f"{path.name}: {table.columns}.")
    survey.problems += [Problem(str(path), doubt) for doubt in table.doubts]
    survey.problems += [Problem(name, f"label without a file ({where})") for name, where in table.without_file]
    survey.problems += [Problem(name, f"ambiguous label: {reason}", True) for name, reason in table.ambiguous]
    return table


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
    family = next((entry.group for entry in [kept, *others] if entry.group), None)
    return kept._replace(label=labels.pop() if len(labels) == 1 else None, group=family)


def _as_decided(entry: Entry, copies: list[Entry], decisions: dict[str, Decision], survey: Survey) -> Entry:
    """With the label that the page gave any of its copies. Those decisions are taken out."""
    if survey.brought is not None and entry.label is not None:
        survey.brought[entry.path] = entry.label
    found = [decisions.pop(each.path) for each in [entry, *copies] if each.path in decisions]
    if not (decision := next((each for each in found if each.label), None)):
        return entry
    for copy in copies:
        survey.files -= Counter([copy.label])
    survey.files[decision.label] += len(copies)
    return entry._replace(label=decision.label, picked=entry.picked or decision.picked_by == MODEL)


def _check_classes(
    survey: Survey, examples: dict[str | None, Entry], root: str, is_being_labelled: bool
) -> list[Problem]:
    problems = []
    if survey.pictures.total() < 2:
        problems.append(Problem(root, f"training needs 2 readable images, and it has {survey.pictures.total()}", True))
    classes = survey.classes
    if len(classes) == 1:
        reason = f"all labels are {next(iter(classes))!r}; a classifier needs 2 classes"
        problems.append(Problem(root, reason, stops_training=not is_being_labelled))
    for name in sorted(map(str, survey.files.keys() - classes.keys() - {None})):
        problems.append(Problem(root, f"class {name!r} is left out: all its images are in other classes too"))
    trainable = {label for label, split in survey.pictures if split in ("train", None)}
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
    problems += [Problem(examples[name].path, f"class {name!r} {doubt}") for name, doubt in doubtful_classes(classes)]
    return problems
