"""Tables as people save them, read as text; and text made safe for a spreadsheet to open."""

import codecs
import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from actune.data.settings import FolderSettings
from actune.errors import ActuneError, unknown

Grid = list[list[str]]

MAX_BYTES = 256 * 2**20  # millions of rows; for a workbook, once unpacked
MAX_CELLS = 20_000_000
SEPARATORS = (",", ";", "\t", "|", " ")
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# What another legacy encoding looks like when read as Windows-1252: odd signs, or runs of accents.
NOT_WESTERN = re.compile(r"[^\x00-\x7fÀ-ÿœ\xa0–—‘’“”„«»°€£§µ…]|[^\x00-\x7f]{3}|[a-z][À-Þ]|”\w")
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\ufeff\u200b]")  # left by terminals and exports; no one wrote them
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)\s*[=+\-@]|[\t\r]")


class BadTable(ActuneError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason


def as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def _clean(cell: str) -> str:
    cell = INVISIBLE.sub("", cell).strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def read_sheets(path: Path, settings: FolderSettings, doubt: Callable[[str], None]) -> dict[str, list[Grid]]:
    """For each sheet, the ways to read it: one for a workbook's, and one per plausible separator for text."""
    if not path.is_file():
        raise BadTable(path, "this label table does not exist.")
    _require_small(path, path.stat().st_size)
    content = path.read_bytes()
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadTable(path, "it is an old or password-protected Excel file. Save it as .xlsx or .csv.")
    if content.startswith(b"PK\x03\x04"):
        return {name: [grid] for name, grid in _read_workbook(path, content, settings.sheet).items()}

    text = _decode(path, content, settings.encoding, doubt).rstrip("\x1a\0")
    separators = [settings.separator] if settings.separator else [s for s in SEPARATORS if s in text[:100_000]]
    readings, fault = [], None
    for separator in separators or [","]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            readings.append([[_clean(cell) for cell in row] for row in reader])
        except csv.Error as error:
            fault = f"line {reader.line_num}: {error}. Is a quotation mark left open?"
    if not readings:
        raise BadTable(path, str(fault))
    return {"": readings}


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BadTable(path, f"it holds {size / 2**20:,.0f} MiB; the limit for a label table is {MAX_BYTES >> 20} MiB.")


def _decode(path: Path, content: bytes, encoding: str | None, doubt: Callable[[str], None]) -> str:
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if content.startswith(mark)), encoding)
    if not encoding and content[:200].count(0) > len(content[:200]) / 4:
        encoding = "utf-16-le" if content[1:200:2].count(0) > content[:200:2].count(0) else "utf-16-be"
    try:
        return content.decode(encoding or "utf-8")
    except LookupError:
        raise BadTable(path, f"encoding: {encoding!r} is not an encoding that Python knows.") from None
    except UnicodeDecodeError as error:
        western = content.decode("cp1252", errors="replace")
        if not encoding and not NOT_WESTERN.search(western):
            sample = re.findall(r"\w*[^\x00-\x7f]\w*", western)[0]
            doubt(f"read as Windows-1252, which gives {sample!r}; if that is misspelt, set `encoding`")
            return western
        line = content[: error.start].count(b"\n") + 1
        raise BadTable(
            path,
            f"line {line}: the text is not {encoding or 'UTF-8'}, and its encoding cannot be told. Save it "
            "as 'CSV UTF-8', or set `encoding` (such as cp1252, cp1251, mac_roman, shift_jis or gbk).",
        ) from None


def _read_workbook(path: Path, content: bytes, wanted: str | None) -> dict[str, Grid]:
    import openpyxl

    grids: dict[str, Grid] = {}
    cells = 0
    try:
        _require_small(path, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            if wanted and wanted not in book.sheetnames:
                raise BadTable(path, f"{unknown('sheet', wanted, book.sheetnames)}")
            for sheet in book.worksheets:
                if sheet.title == wanted or (not wanted and sheet.sheet_state == "visible"):
                    sheet.reset_dimensions()  # the declared size is often wrong
                    grids[sheet.title] = []
                    for row in sheet.iter_rows():
                        if (cells := cells + max(1, len(row))) > MAX_CELLS:
                            raise BadTable(path, f"it has more than the limit of {MAX_CELLS:,} cells.")
                        grids[sheet.title].append([_shown(cell) for cell in row])
                    _fill_merged_cells(sheet, grids[sheet.title])
    except ActuneError:
        raise
    except Exception as error:  # openpyxl raises many types on damaged files
        raise BadTable(path, f"it is not a readable .xlsx workbook ({error}). Save it as .xlsx or .csv.") from None
    return grids


def _fill_merged_cells(sheet: Any, grid: Grid) -> None:
    """A label merged down over several rows holds for each. openpyxl's streaming mode does not list merges."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        ranges = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read())
    for cells in ranges:
        column, top, _, bottom = range_boundaries(cells.decode())
        for row in grid[top:bottom]:
            row[column - 1 : column] = grid[top - 1][column - 1 : column] if len(row) >= column - 1 else []


class NotText(str):
    """A date or a formula's error: whatever was typed into the cell is lost."""


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta) or cell.data_type == "e":
        return NotText(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if padded := re.fullmatch(r"(0+)(?:\.(0+))?", cell.number_format or ""):
            return f"{value:0{len(padded[0])}.{len(padded[2] or '')}f}"
        return str(int(value)) if value == int(value) else f"{value:.15g}"
    return _clean(value)
