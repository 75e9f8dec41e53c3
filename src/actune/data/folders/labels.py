"""A label table: which column names the images, which holds the labels, and which file each row means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from actune.data.folders.finding import SUFFIXES
from actune.data.folders.sheets import BadTable, Grid, NotText, read_sheets
from actune.data.settings import FolderSettings
from actune.errors import unknown

PATH_HEADING = re.compile(r"(image|img|file|photo|picture)?(file)?(path|name|id)?s?")
LABEL_HEADING = re.compile(r"(class|label|category|species|breed|target|tag|diagnosis)(name|label|id|s|es)?")
SPLIT_HEADINGS = {"split", "set", "subset", "partition"}
GUESS_HEADING = "model's guess"  # marks the table of images to label next, which actune writes itself
ROWS_TO_JUDGE_BY = 5000


@dataclass
class LabelTable:
    labels: dict[str, str] = field(default_factory=dict)  # by the path of an image
    without_file: list[tuple[str, str]] = field(default_factory=list)  # a name, and where it stands
    ambiguous: list[tuple[str, str]] = field(default_factory=list)  # a name, and why
    doubts: list[str] = field(default_factory=list)


class ImageIndex:
    """Finds images by the names that people write: partial, longer, without extension, in another case."""

    def __init__(self, paths: Iterable[str], names: Iterable[str]) -> None:
        """It holds only the images that one of `names` may mean, as most have no label."""
        wanted = {last for name in names for last in _parts(name)[-1:]}
        self.example = "(there are none)"
        self.whole: dict[str, list[str]] = defaultdict(list)
        self.endings: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self.example, parts = path, _parts(path)
            for last in wanted & {parts[-1], parts[-1].rpartition(".")[0] or parts[-1]}:
                for start in range(len(parts)):
                    (self.endings if start else self.whole)["/".join([*parts[start:-1], last])].append(path)

    def find(self, name: str) -> list[str]:
        parts = _parts(name)
        found = self.whole.get("/".join(parts)) or self.endings.get("/".join(parts))
        # A longer name must end in an image's whole path: dogs/1.jpg is not cats/1.jpg.
        found = found or next(filter(None, (self.whole.get("/".join(parts[i:])) for i in range(1, len(parts)))), [])
        same_case = [path for path in found if Path(path).name == name.replace("\\", "/").rpartition("/")[2]]
        return same_case or found

    def folder_above(self, name: str) -> str | None:
        """For a name that is longer than its image's path: the folder in which that path begins."""
        found = self.find(name)
        above = _parts(name)[: -len(_parts(found[0]))] if found else []
        return above[-1] if above else None


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name).lower()) if part not in ("", ".")]


def read_labels(path: Path, images: Iterable[str], settings: FolderSettings) -> LabelTable:
    table, settings = LabelTable(), _settings_for(path, settings)
    sheets = read_sheets(path, settings, table.doubts.append)
    cells = (cell for readings in sheets.values() for grid in readings for row in grid for cell in row)
    index = ImageIndex(images, (name for cell in cells for name in (cell, *_swallowed(cell))))
    grid = _choose_grid(path, sheets, index)
    header, first_row, name_column = _find_header(path, grid, index, settings)
    rows = [(number, row) for number, row in enumerate(grid[first_row:], first_row + 1) if any(row) and row != header]
    label_column = _find_label_column(path, header, [row for _, row in rows], name_column, settings)

    # If some names lead through this very folder, those that lead through another mean other files.
    here = Path(settings.images).expanduser().resolve().name.lower()
    leads_here = any(index.folder_above(_cell(row, name_column)) == here for _, row in rows)
    labelled_in: dict[str, int] = {}
    for number, row in rows:
        name, label, where = _cell(row, name_column), _cell(row, label_column), f"{path.name}, row {number}"
        if not label:
            continue
        found = index.find(name)
        if not found or (leads_here and index.folder_above(name) not in (None, here)):
            table.without_file.append((name or "(no name)", where))
        elif len(found) > 1:
            table.ambiguous.append(
                (name, f"{where} could mean {found[0]} or {found[1]}; write its folder and extension")
            )
        elif isinstance(label, NotText):
            table.ambiguous.append((name, f"{where}: the label is {label}, not text; format the column as text"))
        elif any(map(index.find, _swallowed(label))):
            table.ambiguous.append((name, f"{where}: a quotation mark is left open, and swallows the next rows"))
        elif header and any(row[len(header) :]):
            table.ambiguous.append((name, f"{where} has more cells than the header; quote a label with a separator"))
        elif table.labels.setdefault(found[0], label := unicodedata.normalize("NFC", label)) != label:
            earlier = f"{table.labels[found[0]]!r} in row {labelled_in[found[0]]}"
            table.ambiguous.append((name, f"{where} labels it {label!r}, after {earlier}; an image takes one label"))
        else:
            labelled_in[found[0]] = number
    if not table.labels:
        table.doubts.append("this table labels no image; is its label column filled in?")
    for column, text in enumerate(header):
        if _heading(text) in SPLIT_HEADINGS and column != label_column:
            table.doubts.append(f"the column {text!r} is ignored; to fix the splits, use train, val and test folders")
    return table


def _settings_for(path: Path, settings: FolderSettings) -> FolderSettings:
    """Columns chosen for the user's own table would make ours give the model's guesses as labels."""
    plain = FolderSettings(images=settings.images, encoding=settings.encoding)
    if settings.path_column or settings.label_column or settings.separator or settings.sheet:
        readings = [grid for grids in read_sheets(path, plain, lambda doubt: None).values() for grid in grids]
        if any(GUESS_HEADING in row for grid in readings for row in grid[:1]):
            return plain
    return settings


def _swallowed(cell: str) -> list[str]:
    """The cells that stand inside this one, if a quotation mark was left open."""
    return re.split(r"[\n,;\t|]", cell)[1:] if "\n" in cell else []


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _images_per_column(grid: Grid, index: ImageIndex) -> list[int]:
    sample = grid[:: 1 + len(grid) // ROWS_TO_JUDGE_BY]
    return [
        len({tuple(index.find(cell)) for cell in set(cells)} - {()}) for cells in zip_longest(*sample, fillvalue="")
    ]


def _choose_grid(path: Path, sheet_readings: dict[str, list[Grid]], index: ImageIndex) -> Grid:
    def fitness(grid: Grid) -> int:
        return max(_images_per_column([row for row in grid if len(row) > 1], index), default=0)

    sheets = {name: max(readings, key=fitness) for name, readings in sheet_readings.items()}
    usable = [name for name, grid in sheets.items() if fitness(grid)]
    if len(usable) > 1:
        raise BadTable(path, f"the sheets {', '.join(map(repr, usable))} all name images. Choose one with `sheet`.")
    if not usable:
        raise BadTable(
            path,
            f"no row has both the name of an image in the folder, such as {index.example}, and a second "
            "column. Check the folder, or set `separator`.",
        )
    return sheets[usable[0]]


def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _find_header(path: Path, grid: Grid, index: ImageIndex, settings: FolderSettings) -> tuple[list[str], int, int]:
    """The header (empty if there is none), the first row below it, and the column of names."""
    counts = _images_per_column(grid, index)
    columns = [i for i, count in enumerate(counts) if count]
    # A row counter matches files called 1.jpg, 2.jpg; names with an extension are the better evidence.
    columns = [i for i in columns if any(_cell(row, i).lower().endswith(SUFFIXES) for row in grid)] or columns
    column = max(columns, key=counts.__getitem__)
    matches = (number for number, row in enumerate(grid) if index.find(_cell(row, column)))
    # The heading "image" also matches a file called image.jpg.
    first_image = next((n for n in matches if not PATH_HEADING.fullmatch(_heading(grid[n][column]))), len(grid))
    # Above the first image that exists stand titles, the header, and rows whose file is missing.
    above = [
        number
        for number, row in enumerate(grid[:first_image])
        if sum(map(bool, row)) > 1 and _cell(row, column) and not row[column].lower().endswith(SUFFIXES)
    ]

    def looks_like_header(number: int) -> tuple[bool, bool, int]:
        row, wanted = grid[number], _heading(settings.label_column or "")
        has_label = any(_heading(text) == wanted if wanted else LABEL_HEADING.fullmatch(_heading(text)) for text in row)
        return has_label, not re.search(r"\d", row[column]), number

    number = max(above, key=looks_like_header, default=-1)
    header = grid[number] if above else []
    if settings.path_column:
        return header, number + 1, _named_column(path, "path_column", settings.path_column, header)

    return header, number + 1, _choose_name_column(path, header, grid[number + 1 :], columns, counts, index)


def _choose_name_column(
    path: Path, header: list[str], rows: Grid, columns: list[int], counts: list[int], index: ImageIndex
) -> int:
    """Among `columns`, which name so many images each. Several are ambiguous only if they name different ones."""
    headings = {i: _heading(_cell(header, i)) for i in columns}
    fullest = max(columns, key=counts.__getitem__)
    # "id" settles nothing: as often as not, it counts rows.
    named = [i for i in columns if headings[i] not in ("", "id") and PATH_HEADING.fullmatch(headings[i])]
    likely = [i for i in columns if counts[i] > counts[fullest] / 2 and not LABEL_HEADING.fullmatch(headings[i])]
    rivals = named or likely or [fullest]

    def images_named_in(column: int) -> list[list[str]]:
        return [index.find(_cell(row, column)) for row in rows]

    if any(images_named_in(other) != images_named_in(rivals[0]) for other in rivals[1:]):
        listing = " and ".join(repr(_cell(header, i) or str(i + 1)) for i in rivals)
        raise BadTable(path, f"the columns {listing} each name images. Choose one with `path_column`.")
    return rivals[0]


def _find_label_column(path: Path, header: list[str], rows: Grid, names: int, settings: FolderSettings) -> int:
    if settings.label_column:
        return _named_column(path, "label_column", settings.label_column, header)
    known = [i for i, text in enumerate(header) if i != names and LABEL_HEADING.fullmatch(_heading(text))]
    filled = [i for i, cells in enumerate(zip_longest(*rows, fillvalue="")) if i != names and any(cells)]
    candidates = known or [i for i in filled if _cell(header, i)] or filled
    if len(candidates) != 1:
        listing = ", ".join(repr(_cell(header, i) or str(i + 1)) for i in candidates) or "none"
        raise BadTable(path, f"cannot tell which column holds the labels ({listing}). Choose with `label_column`.")
    return candidates[0]


def _named_column(path: Path, setting: str, name: str, header: list[str]) -> int:
    """`name` is a heading, or a column's number from 1."""
    matches = [i for i, text in enumerate(header) if _heading(text) == _heading(name)]
    if len(matches) > 1:
        raise BadTable(path, f"several columns are called {name!r}. Set `{setting}` to a number, from 1.")
    if not matches and not (name.isdecimal() and int(name)):
        raise BadTable(path, f"{setting}: {unknown('column', name, filter(None, header))}")
    return matches[0] if matches else int(name) - 1
