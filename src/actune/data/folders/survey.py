"""The audit of a user's folder: every image with its label and split, and everything that is wrong."""

import hashlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from actune.data.class_names import tidy_labels
from actune.data.decode import UnreadableImage, decode, read_bytes
from actune.data.decoding import Decoding
from actune.data.folders.brought import Brought
from actune.data.folders.entry import Entry
from actune.data.folders.finding import Listing, PassedOver, but_for, walk_images
from actune.data.folders.findings import Findings, Problem
from actune.data.folders.groups import check_groups
from actune.data.folders.masks import find_masks
from actune.data.folders.page_labels import PageImages, picture_key
from actune.data.folders.page_table import MODEL, PageTable, read_page_table
from actune.data.folders.pictures import Identity, Pictures, Reading, identify
from actune.data.folders.twins import doubtful_classes
from actune.data.intensity import Window, choose_window, is_lost, is_on_another_scale
from actune.data.settings import FolderSettings
from actune.data.several import Several, all_classes_in, classes_in, label_of, respelt, why_not_one_of_several
from actune.progress import progress

SMALLEST_SPLITTABLE_CLASS = 3
Outcomes = dict[str, Reading | str]  # by path: what a file gave, or why it is unreadable


@dataclass
class Survey(Findings):
    entries: list[Entry] = field(default_factory=list)  # the distinct pictures, in order of their digests
    readings: dict[str, Reading] = field(default_factory=dict)  # of the readable files, in order of their paths
    files: Counter[str | None] = field(default_factory=Counter)  # readable ones, by label
    unreadable: int = 0
    passed_over: PassedOver = field(default_factory=PassedOver)
    window: Window | None = None
    grouping: str | None = None  # what the groups come from, if there are any
    has_page: bool = False  # the labelling page has a table
    several: bool = False  # an image may have any number of classes
    named: dict[str, str] = field(default_factory=dict)  # the classes that need no label, with any description

    @property
    def pictures(self) -> Counter[tuple[str | None, str | None]]:
        """Counts the entries by label and split."""
        return Counter((entry.label, entry.split) for entry in self.entries)

    @property
    def classes(self) -> dict[str, int]:
        counts = Counter(all_classes_in(entry.label for entry in self.entries))
        return {name: counts[name] for name in sorted({*counts, *self.named})}

    @property
    def can_classify(self) -> bool:
        return len(self.classes) > (0 if self.several else 1) and not self.usual

    @property
    def usual(self) -> str | None:
        """Gives the only class that there is to learn from. Its test images may have others, as defects do."""
        counts = Counter(all_classes_in(entry.label for entry in self.entries if entry.is_drawable))
        known = {*counts, *self.named}
        return known.pop() if len(known) == 1 and not self.several and (self.named or counts.total() > 1) else None

    @property
    def files_by_class(self) -> dict[str, int]:
        counts = Counter(dict.fromkeys(self.named, 0))
        for label, count in self.files.items():
            counts.update(dict.fromkeys(classes_in(label), count))
        return dict(sorted(counts.items()))

    @property
    def duplicates(self) -> int:
        return len(self.readings) - len(self.entries)

    def picture_key(self, path: str) -> str:
        return picture_key(self.readings[path].identity.digest, self.readings[path].content)

    def page_images(self) -> PageImages:
        keys = {path: self.picture_key(path) for path in self.readings}
        brought = {entry.path: entry.brought for entry in self.entries if entry.brought}
        return PageImages(keys, (entry.path for entry in self.entries), brought)


def survey_folder(
    settings: FolderSettings,
    threads: int,
    files: Listing | None = None,
    pictures: Pictures | None = None,
    page: Path | None = None,
    for_training: bool = True,
    decoding: Decoding | None = None,
) -> Survey:
    """Decodes the listed `files`, or else all images in the folder.

    A file that `pictures` knows is not decoded again. `page` is the table of the labelling page. A model's `decoding`
    takes the place of the settings'.
    """
    root, survey = Path(settings.images).expanduser(), Survey(has_page=page is not None)
    if files is None:
        tables = [Path(table).expanduser() for table in settings.labels]
        files = dict.fromkeys(walk_images(root, but_for(tables, root, survey.passed_over.add)))

    def read(path: str) -> Reading | str:
        try:
            if pictures:
                return pictures.read(root / path)
            file = read_bytes(root / path)
            identity = identify(decode(file, decoding or Decoding(bands=settings.bands)))
            return Reading(identity, hashlib.sha256(file).hexdigest() if page else "")
        except UnreadableImage as error:
            return error.reason

    outcomes: Outcomes = {path: known for path in files if pictures and (known := pictures.recall(files[path]))}
    paths = _without_masks(sorted(files), outcomes, read, survey)
    on_page = read_page_table(page) if page else PageTable({})
    brought = Brought(
        paths, settings, survey, any(isinstance(each.label, Several) for each in on_page.decisions.values())
    )
    survey.several, survey.named = brought.several, brought.named
    _read_the_rest(paths, outcomes, read, threads)
    survey.readings = {path: outcome for path in paths if isinstance(outcome := outcomes[path], Reading)}
    survey.grouping, survey.unreadable = brought.grouping, len(paths) - len(survey.readings)
    # These come first, since the report shows only the start of a long list.
    survey.problems[:0] = [
        Problem(path, f"unreadable: {outcomes[path]}", not settings.skip_unreadable)
        for path in paths
        if path not in survey.readings
    ]
    if for_training:
        _settle_window(settings, survey)

    copies = [brought.entry(path, reading.identity.digest) for path, reading in survey.readings.items()]
    survey.files.update(entry.label for entry in copies)
    for _, same in groupby(sorted(copies, key=lambda entry: entry.digest), lambda entry: entry.digest):
        survey.entries.append(_merge_copies(list(same), survey, bool(settings.several_labels)))
    if page:
        _apply_page(page, on_page, survey)
    if survey.several:
        _check_several(survey, str(root))
    if for_training:
        _check_classes(survey, str(root))
    if survey.grouping:
        survey.problems += [Problem(str(root), *finding) for finding in check_groups(survey.entries, settings)]
    return survey


def _without_masks(
    paths: list[str], outcomes: Outcomes, read: Callable[[str], Reading | str], survey: Survey
) -> list[str]:
    def identity_of(path: str) -> Identity | None:
        outcomes[path] = outcome = outcomes.get(path) or read(path)
        return outcome.identity if isinstance(outcome, Reading) else None

    if masks := sorted(find_masks(paths, identity_of)):
        survey.notes.append(f"{len(masks):,} files, such as {masks[0]}, are masks of other images, and are left out.")
    for path in masks:
        survey.passed_over.add(path, "it is the mask of another image")
    left_out = set(masks)
    return [path for path in paths if path not in left_out]


def _read_the_rest(paths: list[str], outcomes: Outcomes, read: Callable[[str], Reading | str], threads: int) -> None:
    unread, step = [path for path in paths if path not in outcomes], 256 * threads
    with ThreadPoolExecutor(threads) as pool, progress("reading images", len(unread)) as advance:
        # In runs, since a pool keeps kilobytes for each task that it has been given.
        for start in range(0, len(unread), step):
            run = unread[start : start + step]
            outcomes.update(zip(run, pool.map(read, run), strict=True))
            advance(len(run))


def _settle_window(settings: FolderSettings, survey: Survey) -> None:
    """Chooses the window for the images of more than 8 bits, and names those that it does not suit."""
    ranges = {path: each.identity.values for path, each in survey.readings.items() if each.identity.values}
    if not (settings.intensity_window or ranges):
        return
    given = settings.intensity_window
    survey.window = window = Window(*given) if given else choose_window(list(ranges.values()))
    survey.notes.append(
        f"Intensity window: {window.black:g} is black and {window.white:g} is white, in the "
        f"{len(ranges):,} images of more than 8 bits. `intensity_window` changes it."
    )
    for path, used in ranges.items():
        values = f"its values, {used.black:g} to {used.white:g},"
        if not given and is_on_another_scale(used, window):
            survey.add(
                path, f"{values} are on another scale than the others'. Convert it, or set `intensity_window`", True
            )
        elif is_lost(used, window):
            survey.add(path, f"{values} show next to nothing in the window")


def _merge_copies(group: list[Entry], survey: Survey, adds_up: bool) -> Entry:
    """Makes one entry of identical pictures. Of the splits that label it, it stays in the most held out.

    If it `adds_up` their labels, a picture in two classes' folders has both classes.
    """
    if len(group) == 1:
        return group[0]
    kept, *others = sorted(group, key=lambda e: (e.label is None, ["test", "val", "train", None].index(e.split)))
    labels = {entry.label for entry in group} - {None}
    if adds_up and labels:
        labels = {label_of(all_classes_in(labels))}
    for other in others:
        reason = f"duplicate of {kept.path}"
        if other.split != kept.split:
            reason += f", across splits: it is kept in {kept.split} only"
        if len(labels) > 1:
            reason += f", across classes ({', '.join(sorted(map(str, labels)))}): it counts as unlabelled"
        survey.add(other.path, reason)
    family = next((entry.group for entry in [kept, *others] if entry.group), None)
    label = labels.pop() if len(labels) == 1 else None
    return kept._replace(label=label, brought=label, group=family)


def _apply_page(page: Path, table: PageTable, survey: Survey) -> None:
    images = survey.page_images()
    table = images.follow(table)
    labels = images.labels(table)
    survey.named = {table.renamed.get(name, name): text for name, text in survey.named.items()}
    spellings = tidy_labels(all_classes_in(labels.values()), {*all_classes_in(images.brought.values()), *survey.named})
    survey.several |= any(isinstance(label, Several) for label in labels.values())
    picked = {path for path, decision in table.decisions.items() if decision.picked_by == MODEL}
    for place, entry in enumerate(survey.entries):
        if label := labels.get(entry.path):
            label = respelt(label, lambda name: spellings.get(name) or name)
            survey.entries[place] = entry._replace(label=label, picked=entry.picked or entry.path in picked)
    by_digest = {entry.digest: entry.label for entry in survey.entries}
    survey.files = Counter(by_digest[reading.identity.digest] for reading in survey.readings.values())
    for path, is_replaced in images.lost(table):
        if is_replaced:
            advice = f"If its label still holds, empty its `picture` cell in {page}. If not, delete its row"
            survey.add(path, f"the picture has changed since it was labelled. {advice}", stops_training=True)
        else:
            survey.add(path, f"label without a file ({page})")


def _check_several(survey: Survey, root: str) -> None:
    sizes = Counter(min(2, len(classes_in(entry.label))) for entry in survey.entries if entry.label is not None)
    survey.notes.append(
        f"An image may have any number of classes: {sizes[2]:,} have several, and {sizes[0]:,} are known to have none."
        " If that is a mistake, `several_labels: false` names the rows."
    )
    for fault in filter(None, map(why_not_one_of_several, survey.classes)):
        survey.add(root, fault, stops_training=True)


def _check_classes(survey: Survey, root: str) -> None:
    if len(survey.entries) < 2:
        survey.add(root, f"training needs 2 readable images, and it has {len(survey.entries)}", stops_training=True)
    classes = survey.classes
    if usual := survey.usual:
        survey.add(root, f"{usual!r} is the only class to learn from, so the model is a detector of what is unlike it")
    elif classes and not survey.can_classify:
        reason = f"the only label is {next(iter(classes))!r}; a classifier needs 2 classes, and a detector 2 images"
        survey.add(root, reason, stops_training=not survey.has_page)
    for name in sorted(set(all_classes_in(survey.files)) - classes.keys()):
        survey.add(root, f"class {name!r} is left out: all its images are in other classes too")
    examples = {name: entry for entry in survey.entries for name in classes_in(entry.label)}
    trainable = set(all_classes_in(entry.label for entry in survey.entries if entry.is_drawable))
    for name, count in classes.items():
        if name in survey.named or usual:
            continue
        example = examples[name]
        if name not in trainable:
            survey.add(example.path, f"class {name!r} is in {example.split}, but unknown to training", True)
        elif count < SMALLEST_SPLITTABLE_CLASS:
            survey.add(example.path, f"class {name!r} is too small to split: it has {count} of the 3 images needed")
    for name, doubt in doubtful_classes(classes):
        survey.add(examples[name].path if name in examples else root, f"class {name!r} {doubt}")
