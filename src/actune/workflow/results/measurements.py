"""measurements.json: what a study of the theory found at each seed and value."""

import json
from pathlib import Path
from typing import Any

from actune.atomic import write_text
from actune.errors import check_format

FORMAT = 1
FILE = "measurements.json"
Measurements = list[dict[str, Any]]  # each has seed, x, panel, series and value


def save_measurements(rows: Measurements, folder: Path) -> None:
    write_text(folder / FILE, json.dumps({"format": FORMAT, "rows": rows}, indent=1, allow_nan=False))


def read_measurements(folder: Path) -> Measurements:
    if not (folder / FILE).exists():
        return []
    content = json.loads((folder / FILE).read_text())
    check_format(content["format"], FORMAT, folder)
    return list(content["rows"])
