"""Where a table's labels are: in one column, or one-hot in a column for each class."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from actune.data.folders.layout import UNLABELLED_NAMES
from actune.data.folders.tables import headings
from actune.data.folders.tables.cells import BadTable, Row, cell_at, one_of
from actune.data.folders.tables.records import as_cell
from actune.data.folders.tables.structure import Structure, named_column
from actune.data.settings import FolderSettings

HOT = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes|x", re.IGNORECASE)
BINARY = re.compile(rf"{HOT.pattern}|0([.,]0*)?(e\+?0+)?|false|no|", re.IGNORECASE)
LIST = re.compile(r"""\[['"].*\]|\[\]|\{"choices":.*\}""", re.DOTALL)  # as pandas and Label Studio write one in a cell
MOST_VALUES = 1000
MOSTLY = 0.8


class NotBinary(str):
    """Says which one-hot cell is at fault."""


@dataclass
class Profile:
    """Of a column."""

    filled: int = 0
    binary: int = 0
    values: set[str] = field(default_factory=set)  # the first ones

    @property
    def is_binary(self) -> bool:
        return self.binary > MOSTLY * self.filled

    @property
    def has_classes(self) -> bool:
        return 1 < len(self.values) < min(MOST_VALUES, self.filled)


@dataclass(frozen=True)
class LabelColumns:
    columns: list[int]
    classes: list[str] | None = None  # for one-hot columns

    def label(self, row: Row) -> str:
        if self.classes:
            cells = [(name, cell_at(row, column)) for column, name in zip(self.columns, self.classes, strict=True)]
            for name, cell in cells:
                if not BINARY.fullmatch(cell):
                    return NotBinary(f"the column {name!r} holds {cell!r}")
            hot = (name for name, cell in cells if HOT.fullmatch(cell))
            # Roboflow has a column for images without a label.
            return one_of(name for name in hot if name.casefold() not in UNLABELLED_NAMES)
        cell = cell_at(row, self.columns[0]) if self.columns else ""
        if LIST.fullmatch(cell):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return as_cell(ast.literal_eval(cell))
        return cell


def find_label_columns(
    table: Structure, settings: FolderSettings, doubt: Callable[[str], None], groups: int | None = None
) -> LabelColumns:
    """`groups` is the column of the groups. If there is no other, the table has no labels."""
    header = table.header
    if settings.label_column:
        return LabelColumns([named_column(table.path, "label_column", settings.label_column, header)])
    profiles = _profile(table)
    if list(profiles) == [groups]:
        return LabelColumns([])
    profiles = {column: profile for column, profile in profiles.items() if column != groups}
    titled = [i for i in profiles if cell_at(header, i)] or list(profiles)
    others = [i for i in titled if not headings.says(headings.BESIDE_LABEL, cell_at(header, i))] or titled
    known = [i for i, text in enumerate(header) if i != table.names and headings.says(headings.LABEL, text)]
    binary = [i for i in others if profiles[i].is_binary and header and not headings.FLAG.fullmatch(cell_at(header, i))]

    if len(binary) > 1 and not (profiles.keys() & known) - set(binary):
        one_hot = LabelColumns(binary, [cell_at(header, i) for i in binary])
        # Otherwise, if nothing else could hold labels, it is a table of several classes a row, and its rows say so.
        if _is_mostly_one_hot(table, binary) or (binary == others and not known):
            return one_hot
        raise _cannot_tell(table, others, "Several columns hold 0 and 1, but a row does not have exactly one 1. ")
    candidates = known or others
    if len(candidates) != 1:
        raise _cannot_tell(table, candidates)
    [column] = candidates
    rivals = [i for i in others if i != column and profiles[i].has_classes]
    if rivals and not headings.says(headings.SURE_LABEL, header[column]):
        if headings.says(headings.VAGUE_LABEL, header[column]):
            raise _cannot_tell(table, sorted([column, *rivals]))
        doubt(
            f"the labels are those of {table.title(column)}; if you meant {table.title(rivals[0])}, set `label_column`"
        )
    return LabelColumns([column])


def _profile(table: Structure) -> dict[int, Profile]:
    """Of each column that is not empty, but for the names."""
    profiles: dict[int, Profile] = defaultdict(Profile)
    for _, row in table.body():
        for column, cell in enumerate(row):
            if cell and column != table.names:
                profile = profiles[column]
                profile.filled += 1
                profile.binary += bool(BINARY.fullmatch(cell))
                if len(profile.values) < MOST_VALUES:
                    profile.values.add(cell)
    return dict(sorted(profiles.items()))


def _is_mostly_one_hot(table: Structure, columns: list[int]) -> bool:
    rows = exact = 0
    for _, row in table.body():
        cells = [cell_at(row, column) for column in columns]
        rows += any(cells)
        exact += len(list(filter(HOT.fullmatch, cells))) == 1
    return exact > MOSTLY * rows


def _cannot_tell(table: Structure, columns: list[int], why: str = "") -> BadTable:
    listing = ", ".join(map(table.title, columns)) or "none"
    return BadTable(
        table.path, f"cannot tell which column holds the labels ({listing}). {why}Choose with `label_column`."
    )
