"""Where a table's labels are: in one column, or one-hot in a column for each class."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from actune.data.class_names import UNLABELLED_WORDS
from actune.data.folders.tables import headings
from actune.data.folders.tables.cells import BadTable, EmptyList, Fault, Row, cell_at, listed
from actune.data.folders.tables.records import unpacked
from actune.data.folders.tables.structure import Structure, named_column
from actune.data.settings import FolderSettings

HOT = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes|x", re.IGNORECASE)
BINARY = re.compile(rf"{HOT.pattern}|0([.,]0*)?(e\+?0+)?|false|no|", re.IGNORECASE)
MOST_VALUES = 1000
MOSTLY = 0.8


@dataclass
class Profile:
    """Counts what a column holds."""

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
    columns: list[int]  # the first that is filled in counts, unless they are one-hot
    classes: list[str] | None = None  # for one-hot columns

    def label(self, row: Row) -> str:
        if self.classes:
            cells = [(name, cell_at(row, column)) for column, name in zip(self.columns, self.classes, strict=True)]
            for name, cell in cells:
                if not BINARY.fullmatch(cell):
                    return Fault(f"the column {name!r} holds {cell!r}, not 0 or 1")
            if not any(cell for _, cell in cells):
                return ""
            # Roboflow has a column for images without a label.
            return listed(
                "" if UNLABELLED_WORDS.fullmatch(name) else name for name, cell in cells if HOT.fullmatch(cell)
            )
        labels = [unpacked(cell_at(row, column)) for column in self.columns]
        return next(filter(None, labels), next((label for label in labels if isinstance(label, EmptyList)), ""))


def find_label_columns(
    table: Structure, settings: FolderSettings, doubt: Callable[[str], None], taken: list[int]
) -> LabelColumns:
    """Finds the labels among the columns that are not `taken` for groups or splits. There may be none."""
    header = table.header
    if settings.label_column:
        return LabelColumns([named_column(table.path, "label_column", settings.label_column, header)])
    profiles = _profile(table)
    if profiles and profiles.keys() <= set(taken):
        return LabelColumns([])
    profiles = {column: profile for column, profile in profiles.items() if column not in taken}
    titled = [i for i in profiles if cell_at(header, i)] or list(profiles)
    others = [i for i in titled if not headings.says(headings.BESIDE_LABEL, cell_at(header, i))] or titled
    known = [i for i, text in enumerate(header) if i != table.names and headings.says(headings.LABEL, text)]
    binary = [i for i in others if profiles[i].is_binary and header and not headings.FLAG.fullmatch(cell_at(header, i))]

    if (answers := _answers(table, others, profiles)) is not None:
        # What was imported into Label Studio counts only where nobody has answered, and only if it is of that kind.
        imported = [
            i for i in known if i in profiles and i != answers and profiles[i].values & profiles[answers].values
        ]
        return LabelColumns([answers, *imported[:1]])
    if len(binary) > 1 and not (profiles.keys() & known) - set(binary):
        one_hot = LabelColumns(binary, [cell_at(header, i) for i in binary])
        # Otherwise, if nothing else could hold labels, its images have several classes.
        if settings.several_labels or _is_mostly_one_hot(table, binary) or (binary == others and not known):
            _point_out_gaps(table, binary, doubt)
            return one_hot
        why = "Several columns hold 0 and 1, but a row does not have exactly one 1. If each is a class, set "
        raise _cannot_tell(table, others, f"{why}`several_labels` to true. ")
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


def _answers(table: Structure, columns: list[int], profiles: dict[int, Profile]) -> int | None:
    """Finds the column of what people chose, in an export of Label Studio's. A flat export does not mark it."""
    header = table.header
    answers = [i for i in profiles if cell_at(header, i) in table.reading.answers]
    if not answers and any(headings.says(headings.LABEL_STUDIO, text) for text in header):
        plausible = [i for i in columns if profiles[i].has_classes or headings.says(headings.LABEL, header[i])]
        answers = [i for i in columns if header[i] == "choice"] or plausible  # that is its templates' name for it
        if len(answers) > 1:
            raise _cannot_tell(table, answers, "Some may have been imported into Label Studio, and not chosen there. ")
    answers = [i for i in answers if headings.says(headings.LABEL, header[i])] or answers
    if len(answers) > 1:
        raise _cannot_tell(table, answers)
    return answers[0] if answers else None


def _profile(table: Structure) -> dict[int, Profile]:
    """Profiles each column that is not empty, but for the names."""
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


def _point_out_gaps(table: Structure, columns: list[int], doubt: Callable[[str], None]) -> None:
    """In a table that writes its zeros, an empty cell beside filled ones may mean that nobody knows."""
    rows = ((number, [cell_at(row, column) for column in columns]) for number, row in table.body())
    gaps, has_zeros = list[int](), False
    for number, cells in rows:
        has_zeros = has_zeros or any(cell and not HOT.fullmatch(cell) for cell in cells)
        gaps += [number] if any(cells) and not all(cells) else []
    if gaps and has_zeros:
        doubt(f"{len(gaps):,} rows, such as row {gaps[0]}, leave a class's cell empty. That is read as 0")


def _cannot_tell(table: Structure, columns: list[int], why: str = "") -> BadTable:
    listing = ", ".join(map(table.title, columns)) or "none"
    rest = "" if table.header else f" If a label has several words, set it to {headings.REST}."
    return BadTable(
        table.path, f"cannot tell which column holds the labels ({listing}). {why}Choose with `label_column`.{rest}"
    )
