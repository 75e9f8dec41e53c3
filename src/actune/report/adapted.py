"""The table of the classifier on pretrained backbones, beside its controls."""

import pandas as pd

from actune.report.statistics import estimate
from actune.report.table import Cell, Table

STAGES = ("adapt", "student")  # which stand in the `method` column of their rows
SCORES = {"balanced_top1": "balanced accuracy", "mean_average_precision": "mean average precision"}
TITLES = {
    "act_ubgean": "ACT and UBGEAN",
    "no_consistency": "without UBGEAN's consistency term",
    "no_act": "without ACT",
    "no_names": "without the classes' names",
    "neither": "without ACT or the consistency term",
    "act_templates": "ACT with the nearest class mean",
    "probe": "a plain probe",
}


def adapted_table(rows: pd.DataFrame) -> Table:
    scores = rows[rows["metric"].str.removeprefix("cv_").isin(list(SCORES))]
    measured = " or ".join(SCORES[name] for name in sorted(set(scores["metric"].str.removeprefix("cv_"))))
    # One score for each: on the test images, if it has one.
    scores = (
        scores.sort_values("metric", kind="stable", key=lambda names: names.str.startswith("cv_"))
        .drop_duplicates(["dataset", "protocol", "shots", "draw"])
        .sort_index()
    )
    scores = scores.assign(labels=scores["shots"].map(lambda count: "all" if pd.isna(count) else f"{count:.0f}"))
    columns = list(scores.groupby(["dataset", "labels"], sort=False))
    body = []
    for protocol, title in TITLES.items():
        if protocol in set(scores["protocol"]):
            body.append([Cell(title), *(_cell(group[group["protocol"] == protocol]) for _, group in columns)])
    header = [f"{name}, all labels" if count == "all" else f"{name}, {count} a class" for (name, count), _ in columns]
    caption = (
        "Each control has the same features and labels. The plain probe is logistic regression on the first "
        "backbone's last layer. Where no test images were set aside, the score is cross-validated. Among few images, "
        "a difference of a few points is chance."
    )
    caption += " With a count of labels a class, the ± is over draws of them." * bool(scores["shots"].notna().any())
    return Table(
        "adapted", f"On pretrained backbones: {measured}, %", caption, ["classifier", *header], body, over="draws"
    )


def _cell(rows: pd.DataFrame) -> Cell:
    if rows.empty:
        return Cell("–")
    mean, jobs = estimate(rows["value"]), list(rows["job"].unique())
    return Cell.of(mean, ".1f", False, jobs, is_counted=mean.seeds > 1)
