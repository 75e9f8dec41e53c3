"""The table that the labelling page writes. A user may edit it, and add columns to it."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from actune.atomic import replacing
from actune.data.folders.tables.cells import BadTable, as_text, clean
from actune.data.folders.tables.names import read_name, written_name
from actune.data.several import read, written
from actune.errors import check_format

FORMAT = 2  # 1 had only the first five columns
HEADER = ["path", "label", "picked by", "checked", "format", "picture", "was"]
NEEDED = HEADER[:5]
MODEL, CHANCE = "model", "chance"
Cells = tuple[str, ...]


class Decision(NamedTuple):
    label: str  # empty if the image was skipped. Several classes, or none, are written as a JSON list
    picked_by: str = ""  # MODEL or CHANCE; empty if it corrects a label that the user brought
    checked: bool = False  # it was a suspect, and has been looked at again
    picture: str = ""  # see `picture_key`. Without it, the row is about whatever is at its path
    was: str = ""  # the label that the user's folders and tables gave it then
    notes: Cells = ()  # in the user's own columns


class PageTable(NamedTuple):
    decisions: dict[str, Decision]  # by the path of an image
    classes: tuple[str, ...] = ()  # each is a row without a path
    renamed: Mapping[str, str] = MappingProxyType({})  # the page's name for a class that the user brought
    absent: tuple[tuple[str, Decision], ...] = ()  # about pictures that are not at their paths; they may come back
    columns: Cells = ()  # the user's own
    notes: tuple[tuple[str, Cells], ...] = ()  # those columns' cells in the rows without a path, with the class


def read_page_table(file: Path) -> PageTable:
    try:
        lines = list(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline=""))
        separator = max(",;\t", key="".join(lines[:1]).count)  # a spreadsheet saves it with its own
        header, *rows = [row for row in csv.reader(lines, delimiter=separator) if any(row)] or [HEADER]
    except (UnicodeError, csv.Error) as error:
        raise BadTable(file, f"it is not CSV in UTF-8 ({error}). Save it as that.") from None
    if missing := [name for name in NEEDED if name not in header]:
        raise BadTable(file, f"its first row lacks the heading {missing[0]!r}. Restore that.")
    header += [""] * (max(map(len, rows), default=0) - len(header))
    ours = {name: header.index(name) for name in HEADER if name in header}
    theirs = [column for column in range(len(header)) if column not in ours.values()]

    decisions: dict[str, Decision] = {}
    classes, renamed, absent, class_notes = [], {}, [], []
    for row in rows:
        row += [""] * len(header)
        name, label, picked_by, checked, version, picture, was = (row[ours[n]] if n in ours else "" for n in HEADER)
        if version not in ("", "1"):
            check_format(version, str(FORMAT), file)
        label, was, notes = clean(label), clean(was), tuple(row[column] for column in theirs)
        if version != "1":
            label, was = read(label), read(was)
        if name:
            if (earlier := decisions.pop(path := read_name(name), None)) and (earlier.picture or any(earlier.notes)):
                absent.append((path, earlier))
            decisions[path] = Decision(label, picked_by, bool(checked), picture, was, notes)
            continue
        if label and was:
            renamed[was] = label
        classes += [label] if label else []
        class_notes += [(label, notes)] if any(notes) else []
    columns = tuple(header[column] for column in theirs)
    return PageTable(decisions, tuple(dict.fromkeys(classes)), renamed, tuple(absent), columns, tuple(class_notes))


def write_page_table(table: PageTable, file: Path) -> None:
    # Excel takes a file for UTF-8 only if it starts with the byte-order mark.
    with replacing(file) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)

        def write(name: str, row: Decision) -> None:
            checked, notes = "yes" if row.checked else "", row.notes + ("",) * (len(table.columns) - len(row.notes))
            label, was = as_text(written(row.label)), as_text(written(row.was))
            writer.writerow([name, label, row.picked_by, checked, FORMAT, row.picture, was, *notes])

        writer.writerow([*HEADER, *table.columns])
        for path, decision in [*table.absent, *table.decisions.items()]:
            write(written_name(path), decision)
        for name in table.classes:
            for notes in [cells for owner, cells in table.notes if owner == name] or [()]:
                write("", Decision(name, notes=notes))
        for old, new in table.renamed.items():
            write("", Decision(new, was=old))
        for notes in [cells for owner, cells in table.notes if owner not in table.classes]:
            write("", Decision("", notes=notes))
        stream.flush()
        os.fsync(stream.fileno())  # unlike a result, a label cannot be computed again
