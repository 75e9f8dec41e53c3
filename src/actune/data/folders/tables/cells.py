"""What every kind of table is read as: rows of text. And text made safe for a spreadsheet to open."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from actune.data.several import all_classes_in, label_of
from actune.errors import ActuneError

Row = list[str]

MAX_BYTES = 256 * 2**20  # millions of rows; for a workbook, once unpacked
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\ufeff\u200b]")  # left by terminals and exports; no one wrote them
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True)
class Reading:
    """One way to read a table. Its rows are made anew for each pass, so that a large table is never held as cells."""

    rows: Callable[[], Iterable[tuple[int, Row]]]  # those that are not empty, with their numbers
    has_header: bool = False  # for certain, as its first row
    answers: tuple[str, ...] = ()  # the headings of what people chose in a labelling tool, beside what was imported


class BadTable(ActuneError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason


def not_read(path: Path, what: str) -> BadTable:
    return BadTable(
        path,
        f"this format is not read: it is {what}. Export the labels as CSV, with a row for each image; or as Label "
        "Studio's JSON, CVAT's XML for images, or FiftyOne's labels.json for classification.",
    )


class NotText(str):
    """A date or a formula's error: whatever was typed into the cell is lost."""


class Fault(str):
    """Says why a row gives no label."""


class EmptyList(str):
    """Says that an image has no class. It is empty text, because that means no label unless images have several."""


def as_text(cell: str) -> str:
    """Adds an apostrophe where that stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def clean(cell: str) -> str:
    cell = (cell if cell.isprintable() else INVISIBLE.sub("", cell)).strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def listed(values: Iterable[str]) -> str:
    """Makes one label of a list of classes."""
    values = list(values)
    if fault := next((value for value in values if isinstance(value, Fault)), None):
        return fault
    return label_of(names) if (names := all_classes_in(values)) else "" if values else EmptyList()


def require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BadTable(path, f"it holds {size / 2**20:,.0f} MiB; the limit for a label table is {MAX_BYTES >> 20} MiB.")
