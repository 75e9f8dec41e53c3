"""A label table: which label, group and split each image gets, and what is wrong with the other rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from actune.data.class_names import is_never_a_class, plain_spelling, tidy_labels
from actune.data.folders.layout import split_named
from actune.data.folders.tables import headings
from actune.data.folders.tables.cells import BadTable, EmptyList, Fault, NotText, Row, cell_at
from actune.data.folders.tables.group_columns import likely_group_column, likely_split_column
from actune.data.folders.tables.label_columns import LabelColumns, find_label_columns
from actune.data.folders.tables.locating import Locator
from actune.data.folders.tables.names import ImageIndex
from actune.data.folders.tables.structure import Structure, chosen_column, find_structure, named_column
from actune.data.folders.tables.text import read_sheets
from actune.data.settings import FolderSettings
from actune.data.several import Several, all_classes_in, label_of, respelt, split_label

MOST_ROWS_NAMED = 1000  # of each kind of fault
ONE_LABEL = "correct it, or set `several_labels` to true if an image may have several classes"
NO_SPLIT = ("", "default", "none", "pool", "unassigned")


@dataclass
class LabelTable:
    columns: str = ""  # those that were taken, in words
    labels: dict[str, str] = field(default_factory=dict)  # by the path of an image, as the table spells them
    without_class: set[str] = field(default_factory=set)  # the images with an empty list, or with only zeros
    groups: dict[str, str] = field(default_factory=dict)  # by the path of an image
    splits: dict[str, str] = field(default_factory=dict)  # likewise
    grouped_by: str | None = None  # the heading of the groups
    picked: set[str] = field(default_factory=set)  # the images that a model chose as hard cases
    without_file: list[tuple[str, str]] = field(default_factory=list)  # a name, and where it stands
    ambiguous: list[tuple[str, str]] = field(default_factory=list)  # a name, and why
    doubts: list[str] = field(default_factory=list)


def read_labels(path: Path, images: Iterable[str], settings: FolderSettings) -> LabelTable:
    table, settings, index = LabelTable(), _settings_for(path, settings), ImageIndex(images)
    structure = find_structure(path, read_sheets(path, settings, table.doubts.append), index, settings)
    if settings.label_column == headings.REST and not structure.header:
        settings = settings.model_copy(update={"label_column": None})
    groups = chosen_column(structure, "group_column", settings.group_column)
    splits = chosen_column(structure, "split_column", settings.split_column)
    if settings.split_column is None:
        named = settings.label_column
        labels = named_column(path, "label_column", named, structure.header) if named else None
        splits = likely_split_column(structure, _present(labels, groups))
    columns = find_label_columns(structure, settings, table.doubts.append, _present(groups, splits))
    if settings.group_column is None and not settings.group_pattern:
        groups = likely_group_column(structure, columns, _present(splits))
    locator = Locator(structure, index, settings, columns.columns)

    titles = (", " if columns.classes else ", or else ").join(map(structure.title, columns.columns))
    where = f"one-hot labels from the columns {titles}" if columns.classes else f"labels from the column {titles}"
    table.columns = f"names from the column {structure.title(structure.names)}, {where if titles else 'no labels'}"
    for what, used in {"folders": locator.folders, "groups": _present(groups), "splits": _present(splits)}.items():
        table.columns += f", {what} from the column {', '.join(map(structure.title, used))}" if used else ""
    _read_labels(table, columns, locator, settings)
    if groups is not None:
        table.groups, table.grouped_by = _read_groups(locator, groups), cell_at(structure.header, groups)
    if splits is not None:
        table.splits = _read_splits(locator, splits)
    if not (table.labels or (table.without_class and settings.several_labels) or table.groups or table.splits):
        table.doubts.append("this table labels no image; is its label column filled in?")
    return table


def _present(*columns: int | None) -> list[int]:
    return [column for column in columns if column is not None]


def _cells_by_image(locator: Locator, column: int) -> dict[str, str]:
    located = ((locator.find(row), row[column]) for _, row in locator.table.body() if cell_at(row, column))
    return {found[0]: cell for found, cell in located if len(found) == 1}


def _read_groups(locator: Locator, column: int) -> dict[str, str]:
    groups = _cells_by_image(locator, column)
    tidied = tidy_labels(groups.values())
    return {image: name for image, cell in groups.items() if (name := tidied.get(cell, cell))}


def _read_splits(locator: Locator, column: int) -> dict[str, str]:
    cells = _cells_by_image(locator, column)
    blank = {cell for cell, meant in tidy_labels(cells.values()).items() if meant is None}
    splits = {cell: split_named(cell) for cell in set(cells.values()) - blank if cell.lower() not in NO_SPLIT}
    if strangers := [cell for cell, split in splits.items() if not split]:
        raise BadTable(
            locator.table.path,
            f"the column {locator.table.title(column)} holds {min(strangers)!r}, which is not train, val or test. "
            "Write one of those, or set `split_column` to another column or to false.",
        )
    return {image: split for image, cell in cells.items() if (split := splits.get(cell))}


def _read_labels(table: LabelTable, columns: LabelColumns, locator: Locator, settings: FolderSettings) -> None:
    structure, index = locator.table, locator.index
    labelled_in: dict[str, int] = {}
    origins: dict[str, set[str]] = {}
    unnamed: Counter[str] = Counter()
    guesses = structure.header.index(headings.GUESS) if headings.GUESS in structure.header else None

    def note(faults: list[tuple[str, str]], name: str, text: str) -> None:
        if len(faults) < MOST_ROWS_NAMED:
            faults.append((name or "(no name)", text))
        else:
            kind = "labels have no file" if faults is table.without_file else "rows are ambiguous"
            unnamed[f"further {kind}"] += 1

    for number, row in structure.body():
        name, label, where = cell_at(row, structure.names), columns.label(row), f"{structure.path.name}, row {number}"
        found = locator.find(row)
        if len(found) == 1 and (origin := locator.origin(row)):
            origins.setdefault(found[0], set()).add("/".join(origin))
        if not label:
            if isinstance(label, EmptyList) and len(found) == 1:
                table.without_class.add(found[0])
                if guesses is not None and cell_at(row, guesses):
                    table.picked.add(found[0])
        elif not found:
            note(table.without_file, name, where)
        elif len(found) > 1:
            note(table.ambiguous, name, f"{where} could mean {found[0]} or {found[1]}; write its folder and extension")
        elif fault := _fault(label, row, structure, index):
            note(table.ambiguous, name, f"{where}: {fault}")
        elif _contradicts(earlier := table.labels.get(found[0], ""), label := _tidied(label, settings)):
            if settings.several_labels:
                table.labels[found[0]] = label_of(all_classes_in([earlier, label]))
            else:
                after = f"{earlier!r} in row {labelled_in[found[0]]}"
                note(table.ambiguous, name, f"{where} labels it {label!r}, after {after}; {ONE_LABEL}")
        elif is_never_a_class(earlier):
            table.labels[found[0]], labelled_in[found[0]] = label, number
            if guesses is not None and cell_at(row, guesses):
                table.picked.add(found[0])

    joined = joined_classes(set(table.labels.values()), ",") if settings.label_separator is None else set()
    for image, label in list(table.labels.items()):
        where = f"{structure.path.name}, row {labelled_in[image]}"
        named = sorted(sorted(origins.get(image, ())), key=len)
        if isinstance(label, Several) and settings.several_labels is False:
            note(table.ambiguous, image, f"{where}: it has several classes ({table.labels.pop(image)}); {ONE_LABEL}")
        elif label in joined:
            advice = 'set `label_separator` to "," if so, or to false if that is one class'
            note(table.ambiguous, image, f"{where}: it may have several classes ({table.labels.pop(image)}); {advice}")
        elif other := next((each for each in named if not f"/{named[-1]}".endswith(f"/{each}")), None):
            del table.labels[image]
            advice = "name a folder of images that holds those"
            note(table.ambiguous, image, f"{where}: it could be the file in {other} or in {named[-1]}; {advice}")
    table.doubts += [f"{count:,} {what}" for what, count in unnamed.items()]


def _tidied(label: str, settings: FolderSettings) -> str:
    label = respelt(label, lambda name: unicodedata.normalize("NFC", name))
    return split_label(label, settings.label_separator) if settings.label_separator else label


def _contradicts(earlier: str, label: str) -> bool:
    return not any(map(is_never_a_class, (earlier, label))) and plain_spelling(earlier) != plain_spelling(label)


def _fault(label: str, row: Row, structure: Structure, index: ImageIndex) -> str | None:
    if isinstance(label, Fault):
        return label
    if isinstance(label, NotText) and not is_never_a_class(label):
        return f"the label is {label}, not text; format the column as text"
    if "\n" in label and any(map(index.find, re.split(r"[\n,;\t|]", label)[1:])):
        return "a quotation mark is left open, and swallows the next rows"
    if structure.header and any(row[len(structure.header) :]):
        return "it has more cells than the header; quote a label with a separator"
    return None


def joined_classes(labels: set[str], separator: str) -> set[str]:
    """Finds labels such as "cat;dog" beside "cat" and "dog". "tench, Tinca tinca" is one class."""
    parts = {
        label: {part.strip() for part in label.split(separator)} for label in labels if not isinstance(label, Several)
    }
    return {label for label in parts if len(parts[label]) > 1 and parts[label] <= labels}


def _settings_for(path: Path, settings: FolderSettings) -> FolderSettings:
    """Drops the chosen columns for a table that actune wrote, where they would make labels of the model's guesses."""
    further = settings.group_column, settings.split_column, settings.folder_column
    plain = FolderSettings(images=settings.images, encoding=settings.encoding)
    if any([settings.path_column, settings.label_column, settings.separator, settings.sheet, *further]):
        readings = [reading for sheet in read_sheets(path, plain, lambda doubt: None).values() for reading in sheet]
        headers = (row for reading in readings for _, row in islice(reading.rows(), 1))
        if any(headings.GUESS in header or headings.LOOKS_LIKE in header for header in headers):
            return plain.model_copy(
                update={name: getattr(settings, name) for name in ("several_labels", "label_separator")}
            )
    return settings
