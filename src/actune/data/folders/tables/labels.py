"""A label table: which label each image gets, and what is wrong with the other rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from actune.data.folders.tables import headings
from actune.data.folders.tables.cells import NotText, Several, cell_at
from actune.data.folders.tables.group_columns import find_group_column, likely_group_column, read_groups
from actune.data.folders.tables.label_columns import LabelColumns, NotBinary, find_label_columns
from actune.data.folders.tables.names import ImageIndex
from actune.data.folders.tables.structure import Structure, find_structure
from actune.data.folders.tables.text import read_sheets
from actune.data.settings import FolderSettings

MOST_ROWS_NAMED = 1000  # of each kind of fault
ONE_LABEL = "an image takes one label"


@dataclass
class LabelTable:
    columns: str = ""  # those that were taken, in words
    labels: dict[str, str] = field(default_factory=dict)  # by the path of an image
    groups: dict[str, str] = field(default_factory=dict)  # likewise
    picked: set[str] = field(default_factory=set)  # the images that a model chose as hard cases
    without_file: list[tuple[str, str]] = field(default_factory=list)  # a name, and where it stands
    ambiguous: list[tuple[str, str]] = field(default_factory=list)  # a name, and why
    doubts: list[str] = field(default_factory=list)


def read_labels(path: Path, images: Iterable[str], settings: FolderSettings) -> LabelTable:
    table, settings, index = LabelTable(), _settings_for(path, settings), ImageIndex(images)
    structure = find_structure(path, read_sheets(path, settings, table.doubts.append), index, settings)
    groups = find_group_column(structure, settings)
    columns = find_label_columns(structure, settings, table.doubts.append, groups)
    titles = ", ".join(map(structure.title, columns.columns))
    where = f"one-hot labels from the columns {titles}" if columns.classes else f"labels from the column {titles}"
    table.columns = f"names from the column {structure.title(structure.names)}, {where if titles else 'no labels'}"
    if groups is not None:
        table.groups = read_groups(structure, groups, index)
        table.columns += f", groups from the column {structure.title(groups)}"
    elif (
        not (settings.group_column or settings.group_pattern)
        and (likely := likely_group_column(structure, columns)) is not None
    ):
        table.doubts.append(
            f"the column {structure.title(likely)} looks like a group, such as a patient; if it is one, set "
            "`group_column`, or the score will be too high"
        )

    _read_rows(table, structure, columns, index, Path(settings.images).expanduser().resolve().name.lower())
    if not table.labels and not table.groups:
        table.doubts.append("this table labels no image; is its label column filled in?")
    for column, text in enumerate(structure.header):
        if headings.says(headings.SPLIT, text) and column not in columns.columns:
            table.doubts.append(f"the column {text!r} is ignored; to fix the splits, use train, val and test folders")
    return table


def _read_rows(table: LabelTable, structure: Structure, columns: LabelColumns, index: ImageIndex, here: str) -> None:
    # If some names lead through this very folder, those that lead through another mean other files.
    leads_here = any(index.folder_above(cell_at(row, structure.names)) == here for _, row in structure.body())
    labelled_in: dict[str, int] = {}
    unnamed: Counter[str] = Counter()
    guesses = structure.header.index(headings.GUESS) if headings.GUESS in structure.header else None

    def note(faults: list[tuple[str, str]], name: str, text: str) -> None:
        if len(faults) < MOST_ROWS_NAMED:
            faults.append((name or "(no name)", text))
        else:
            unnamed[
                "further labels have no file" if faults is table.without_file else "further rows are ambiguous"
            ] += 1

    for number, row in structure.body():
        name, label, where = cell_at(row, structure.names), columns.label(row), f"{structure.path.name}, row {number}"
        if not label:
            if columns.classes and index.find(name):
                unnamed["rows have a 1 for no class, so their images have no label"] += 1
            continue
        found = index.find(name)
        if not found or (leads_here and index.folder_above(name) not in (None, here)):
            note(table.without_file, name, where)
        elif len(found) > 1:
            note(table.ambiguous, name, f"{where} could mean {found[0]} or {found[1]}; write its folder and extension")
        elif fault := _fault(label, row, structure, index):
            note(table.ambiguous, name, f"{where}: {fault}")
        elif table.labels.setdefault(found[0], label := unicodedata.normalize("NFC", label)) != label:
            earlier = f"{table.labels[found[0]]!r} in row {labelled_in[found[0]]}"
            note(table.ambiguous, name, f"{where} labels it {label!r}, after {earlier}; {ONE_LABEL}")
        else:
            labelled_in[found[0]] = number
            if guesses is not None and cell_at(row, guesses):
                table.picked.add(found[0])

    joined = _joined_classes(set(table.labels.values()))
    for image in [image for image, label in table.labels.items() if label in joined]:
        where = f"{structure.path.name}, row {labelled_in[image]}"
        note(table.ambiguous, image, f"{where}: it has several classes ({table.labels.pop(image)}); {ONE_LABEL}")
    table.doubts += [f"{count:,} {what}" for what, count in unnamed.items()]


def _fault(label: str, row: list[str], structure: Structure, index: ImageIndex) -> str | None:
    if isinstance(label, Several):
        return f"it has several classes ({label}); {ONE_LABEL}"
    if isinstance(label, NotBinary):
        return f"{label}, not 0 or 1"
    if isinstance(label, NotText):
        return f"the label is {label}, not text; format the column as text"
    if "\n" in label and any(map(index.find, re.split(r"[\n,;\t|]", label)[1:])):
        return "a quotation mark is left open, and swallows the next rows"
    if structure.header and any(row[len(structure.header) :]):
        return "it has more cells than the header; quote a label with a separator"
    return None


def _joined_classes(labels: set[str]) -> set[str]:
    """Such as "cat;dog" beside "cat" and "dog". "tench, Tinca tinca" is one class."""
    parts = {label: {part.strip() for part in re.split("[,;|]", label)} for label in labels}
    return {label for label in labels if len(parts[label]) > 1 and parts[label] <= labels}


def _settings_for(path: Path, settings: FolderSettings) -> FolderSettings:
    """Columns chosen for the user's own table would make ours give the model's guesses as labels."""
    plain = FolderSettings(images=settings.images, encoding=settings.encoding)
    if settings.path_column or settings.label_column or settings.separator or settings.sheet:
        readings = [reading for sheet in read_sheets(path, plain, lambda doubt: None).values() for reading in sheet]
        if any(headings.GUESS in row for reading in readings for _, row in islice(reading.rows(), 1)):
            return plain
    return settings
