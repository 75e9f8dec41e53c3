"""Turns result rows into a table of estimates, with published figures beside them."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from actune.papers.evaluation.registry import PROTOCOLS
from actune.report.statistics import by_seed, estimate, leads
from actune.report.table import PUBLISHED, Cell, Table

MISSING = Cell("–")
PUBLISHED_KEY = ["dataset", "method", "objective", "protocol", "metric"]


def pivot(
    rows: pd.DataFrame,
    name: str,
    title: str,
    caption: str,
    down: list[str],
    across: list[str],
    spec: str = ".2f",
    contest: bool = False,
) -> Table:
    """Tabulates result rows. In a `contest`, rows that differ only in the last of `down` compete for bold."""
    if rows["dataset"].nunique() == 1 and len(rows):
        title += f" ({rows['dataset'].iloc[0]})"
        down, across = ([key for key in keys if key != "dataset"] or keys for keys in (down, across))
    lines, columns = (list(dict.fromkeys(rows[keys].itertuples(index=False, name=None))) for keys in (down, across))
    first_seen = [list(dict.fromkeys(rows[key])) for key in down]
    lines.sort(key=lambda line: [order.index(value) for order, value in zip(first_seen, line, strict=True)])
    groups: dict[Any, pd.DataFrame] = dict(list(rows.groupby(down + across, sort=False, dropna=False)))
    header, datasets = list(down), dict[int, str]()
    body = [[Cell(label(key, value)) for key, value in zip(down, line, strict=True)] for line in lines]
    citations: set[str] = set()
    for column in columns:
        present = {line: groups[line + column] for line in lines if line + column in groups}
        values = {line: by_seed(group) for line, group in present.items()}
        datasets |= {len(header): str(column[0])} if across[0] == "dataset" else {}
        header.append(" ".join(label(key, value) for key, value in zip(across, column, strict=True)))
        for line, cells in zip(lines, body, strict=True):
            if line not in present:
                cells.append(MISSING)
            elif present[line]["seed"].isna().all():  # a count, which no seed changes
                cells.append(Cell(f"{present[line]['value'].iloc[0]:,.0f}", jobs=list(present[line]["job"])))
            else:
                rivals = [series for other, series in values.items() if other != line and other[:-1] == line[:-1]]
                mean, jobs = estimate(values[line]), list(present[line]["job"].unique())
                cells.append(Cell.of(mean, spec, contest and leads(values[line], rivals), jobs))

        published = {line: figure for line, group in present.items() if (figure := _published_figure(group))}
        if published:
            header.append(header[-1] + PUBLISHED)
            citations.update(citation for _, citation in published.values())
            for line, cells in zip(lines, body, strict=True):
                cells.append(Cell(published[line][0]) if line in published else MISSING)
    if citations:
        caption += f" Published figures are the papers' runs, at their settings: {'; '.join(sorted(citations))}."
    return Table(name, title, caption, header, body, len(down), datasets)


def label(key: str, value: Any) -> str:
    if key == "protocol":
        return PROTOCOLS[value].title if value in PROTOCOLS else "fine-tuned" if value == "finetune" else value
    return str(value).replace("_", " ") if key == "metric" else str(value)


def _published_figure(rows: pd.DataFrame) -> tuple[str, str] | None:
    if "metric" not in rows:
        return None
    row = rows.iloc[0]
    comparable = pd.isna(row["shots"]) and row["source"] in ("", row["dataset"]) and not row.get("sampled")
    return _published().get(tuple(row[PUBLISHED_KEY])) if comparable else None


@cache
def _published() -> dict[tuple[str, ...], tuple[str, str]]:
    figures = pd.read_csv(Path(__file__).with_name("published.csv"), dtype=str, keep_default_na=False)
    return {tuple(row[PUBLISHED_KEY]): (row["value"], row["citation"]) for _, row in figures.iterrows()}
