"""Makes a sweep's table and figure. They show validation scores, since a sweep is for choosing."""

import json
from typing import Any

import pandas as pd

from actune.report.adapted import STAGES, TITLES
from actune.report.figures import Picture, chart
from actune.report.pivot import pivot
from actune.report.table import Table
from actune.report.tables import headline_scores

CLASSIFIER = "act_ubgean"  # on pretrained backbones; the others there are its controls
ON_TEST = (
    "it has no validation scores, so it shows test scores, of which the best is too high by luck. Set data.val_size."
)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def show_sweep(name: str, rows: pd.DataFrame, keys: list[str]) -> tuple[Table, Picture, str | None] | None:
    """Gives a table, a figure and perhaps a warning. `rows` are result rows, with a text column for each of `keys`."""
    on_backbones = rows["method"].isin(STAGES) & rows["seed"].isna()
    adapted = rows[on_backbones & (rows["protocol"] == CLASSIFIER)]
    adapted = adapted.assign(seed=0, objective=adapted["protocol"].map(TITLES))
    adapted = adapted.replace({"metric": {"cv_mean_average_precision": "cv_balanced_top1"}})
    to_choose_by = [headline_scores(rows[~on_backbones], "val_top1"), headline_scores(adapted, "cv_balanced_top1")]
    to_choose_by.append(headline_scores(adapted[~adapted["job"].isin(to_choose_by[1]["job"])], "val_top1"))
    scores, kind, warning = pd.concat(to_choose_by), "validation", None
    if scores.empty:
        scores = pd.concat([headline_scores(rows[~on_backbones], "top1"), headline_scores(adapted, "top1")])
        kind, warning = "test", f"sweeps.{name}: {ON_TEST}"
    if scores.empty:
        return None
    title = f"Sweep {name}: {kind} accuracy, %"
    caption = (
        "results.csv has every score of every point. Those on pretrained backbones are cross-validated and balanced, "
        "and are the mean average precision where an image may have several classes."
    )
    table = pivot(
        scores.drop(columns="metric"), f"sweep_{name}", title, caption, ["method", *keys], ["dataset", "score"]
    )
    return table, _figure(scores, f"sweep_{name}", title, keys), warning


def _figure(scores: pd.DataFrame, name: str, title: str, keys: list[str]) -> Picture:
    """Draws the setting with the most values along x, and a line for each choice of the others."""
    along = max(keys, key=lambda key: scores[key].nunique())
    others = [key for key in ["method", *keys] if key != along and scores[key].nunique() > 1]
    series = [", ".join(f"{key.rpartition('.')[2]} {row[key]}" for key in others) for _, row in scores.iterrows()]
    numbers = pd.to_numeric(scores[along], errors="coerce")
    x = numbers if numbers.notna().all() else scores[along]
    return chart(
        scores.assign(panel=scores["dataset"] + ": " + scores["score"], series=series, x=x), name, title, along
    )
