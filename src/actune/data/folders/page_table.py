"""The table that the labelling page writes. It has the last word, after the user's folders and own tables."""

import csv
import os
from pathlib import Path
from typing import NamedTuple

from actune.atomic import replacing
from actune.data.folders.tables.cells import BadTable, as_text, clean
from actune.data.folders.tables.names import read_name, written_name
from actune.errors import check_format

FORMAT = 1
HEADER = ["path", "label", "picked by", "checked", "format"]
MODEL, CHANCE = "model", "chance"


class Decision(NamedTuple):
    label: str  # empty if the image was skipped
    picked_by: str = ""  # MODEL or CHANCE; empty if it corrects a label that the user brought
    checked: bool = False  # it was a suspect, and has been looked at again


class PageTable(NamedTuple):
    decisions: dict[str, Decision]  # by the path of an image
    classes: tuple[str, ...] = ()  # those that were added by name; each is a row without a path


def read_page_table(file: Path) -> PageTable:
    decisions, classes = {}, []
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            header, *rows = [row for row in csv.reader(stream) if any(row)] or [HEADER]
    except (UnicodeError, csv.Error) as error:
        raise BadTable(file, f"it is not CSV in UTF-8 ({error}). Save it as that.") from None
    if header[: len(HEADER)] != HEADER:
        raise BadTable(file, f"its first row should be {','.join(HEADER)}. Restore it, with commas between cells.")
    for row in rows:
        name, label, picked_by, checked, version, *_ = row + [""] * len(HEADER)
        check_format(version or str(FORMAT), str(FORMAT), file)
        if name:
            decisions[read_name(name)] = Decision(clean(label), picked_by, bool(checked))
        else:
            classes.append(clean(label))
    return PageTable(decisions, tuple(filter(None, classes)))


def write_page_table(table: PageTable, file: Path) -> None:
    # Excel takes a file for UTF-8 only if it starts with the byte-order mark.
    with replacing(file) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(HEADER)
        for path, (label, picked_by, checked) in table.decisions.items():
            writer.writerow([written_name(path), as_text(label), picked_by, "yes" if checked else "", FORMAT])
        writer.writerows(["", as_text(name), "", "", FORMAT] for name in table.classes)
        stream.flush()
        os.fsync(stream.fileno())  # unlike a result, a label cannot be computed again
