"""The tables of images that the user should look at next, made for a spreadsheet."""

import csv
from pathlib import Path

import numpy as np

from actune.classifier.findings import Suggestions, Suspects
from actune.data.catalogue import Catalogue
from actune.data.folders.tables import headings
from actune.data.folders.tables.cells import as_text
from actune.data.folders.tables.names import written_name


def write_label_next(path: Path, found: Suggestions, catalogue: Catalogue) -> None:
    guessed = np.isin(found.rows, found.guessed)
    guesses = [
        catalogue.spell(found.guesses[row]) if has else "?" for row, has in zip(found.rows, guessed, strict=True)
    ]
    # A guess marks an image as picked. The estimate rests on the others, so they must be labelled without one.
    rows = [
        [catalogue.name(row), "", "" if is_drawn else guess]
        for row, is_drawn, guess in zip(found.rows, found.by_chance, guesses, strict=True)
    ]
    _write(path, ["path", "label", headings.GUESS], rows)


def write_suspects(path: Path, found: Suspects, catalogue: Catalogue) -> None:
    rows = [
        [catalogue.name(row), catalogue.label(row), catalogue.spell(guess), f"{probability:.3f}"]
        for row, guess, probability in zip(*found, strict=True)
    ]
    _write(path, ["path", "label", headings.LOOKS_LIKE, "probability"], rows)


def write_near_duplicates(path: Path, groups: list[np.ndarray], catalogue: Catalogue) -> None:
    rows = [
        [catalogue.name(row), catalogue.label(row), str(number)]
        for number, group in enumerate(groups, 1)
        for row in group.tolist()
    ]
    _write(path, ["path", "label", "group"], rows)


def _write(path: Path, header: list[str], rows: list[list[str]]) -> None:
    # Excel takes a file for UTF-8 only if it starts with the byte-order mark.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        writer.writerows([written_name(file), *map(as_text, cells)] for file, *cells in rows)
