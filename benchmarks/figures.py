"""The file of measured figures, and the manual's tables that are made from it.

`python -m benchmarks.figures [FILE]` adds the tables in FILE, which another machine measured, and rewrites the page.
"""

import fnmatch
import json
import re
import sys
from pathlib import Path
from typing import Any

from actune.atomic import write_text

FORMAT = 1
DOCS = Path(__file__).parents[1] / "docs"
FIGURES, PAGE = DOCS / "figures.json", DOCS / "performance.md"
GENERATED = re.compile(r"(<!-- figures: ([\w*-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
Table = dict[str, Any]  # hardware, header and rows


def read_tables(file: Path) -> dict[str, Table]:
    return json.loads(file.read_text(encoding="utf-8"))["tables"] if file.exists() else {}


def add_tables(file: Path, tables: dict[str, Table]) -> None:
    content = {"format": FORMAT, "tables": read_tables(file) | tables}
    write_text(file, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def markdown(table: Table) -> str:
    header, *rows = ("| " + " | ".join(row) + " |" for row in [table["header"], *table["rows"]])
    return "\n".join([header, "|---" * len(table["header"]) + "|", *rows, "", f"Measured on {table['hardware']}.", ""])


def fill_in(page: str, tables: dict[str, Table]) -> str:
    """A place named like `gpu-*` takes every table that fits."""

    def filled(place: re.Match[str]) -> str:
        return place[1] + "\n".join(markdown(tables[name]) for name in fnmatch.filter(tables, place[2])) + place[3]

    return GENERATED.sub(filled, page)


def update_manual(tables: dict[str, Table]) -> None:
    add_tables(FIGURES, tables)
    write_text(PAGE, fill_in(PAGE.read_text(encoding="utf-8"), read_tables(FIGURES)))


if __name__ == "__main__":
    if len(sys.argv) > 1 and not Path(sys.argv[1]).is_file():
        sys.exit(f"Error: there is no file {sys.argv[1]}.")
    update_manual(read_tables(Path(sys.argv[1])) if len(sys.argv) > 1 else {})
