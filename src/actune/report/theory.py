"""Makes the table and the figure of a study of ACT's theory."""

from typing import Any

import pandas as pd

from actune.papers.theory.registry import STUDIES
from actune.report.figures import Picture, chart
from actune.report.statistics import by_seed, difference, estimate
from actune.report.table import Cell, Table


def show_study(name: str, measurements: list[dict[str, Any]], job: str) -> tuple[Table, Picture]:
    study, points = STUDIES[name], pd.DataFrame(measurements)
    xs, body = sorted(points["x"].unique()), []
    for panel, shown in points.groupby("panel", sort=False):
        for series, own in shown.groupby("series", sort=False):
            values = [by_seed(own[own["x"] == x]) for x in xs]
            change = difference(values[-1], values[0])
            cells = [Cell.of(mean, ".3g", False, [job]) for mean in map(estimate, values)]
            changed = Cell.of(change, "+.3g", change.above_zero or change.below_zero, [job])
            body.append([Cell(str(panel)), Cell(str(series)), *cells, changed])
    header = ["measured", "of", *(f"{x:g}" for x in xs), "last less first"]
    caption = f"By {study.varies}. The last column is paired by seed, and bold if its interval excludes zero."
    table = Table(f"theory_{name}", study.title, caption, header, body, 2)
    return table, chart(points, f"theory_{name}", study.title, study.varies)
