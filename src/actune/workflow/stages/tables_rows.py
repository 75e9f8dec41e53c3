"""The rows and curves of jobs, with the columns that say where each belongs."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from actune.papers.evaluation.settings import NEIGHBOURS
from actune.report import adapted
from actune.report.sweeps import as_text
from actune.workflow.execution.task import Task
from actune.workflow.planning.job import Job
from actune.workflow.results.scores import read_scores

COLUMNS = ["dataset", "method", "objective", "protocol", "shots", "seed", "metric", "value", "job", "draw", "source"]


def gather_rows(task: Task, jobs: list[Job]) -> pd.DataFrame:
    records = [_place(task, job) | asdict(row) for job in jobs for row in read_scores(job.folder)]
    return pd.DataFrame(records, columns=COLUMNS).astype({"shots": "Int64", "seed": "Int64", "draw": "Int64"})


def sweep_rows(task: Task, sweep: Job) -> pd.DataFrame:
    """With further columns: the sweep's name, and each of its settings."""
    return pd.concat(
        [
            gather_rows(task, [task.inputs[name] for name in point["jobs"]]).assign(
                sweep=sweep.label, **{key: as_text(value) for key, value in point["values"].items()}
            )
            for point in sweep.settings["points"]
        ],
        ignore_index=True,
    )


def for_display(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    """With `knn` called by its k, and a column that tells whether a row is from a sample of its dataset."""
    jobs = [task.inputs[name] for name in rows["job"]]
    counts = [job.settings["evaluate"].k if job.stage == "evaluate" else NEIGHBOURS for job in jobs]
    protocols = [
        f"{k}-NN" if name == "knn" and k != NEIGHBOURS else name
        for name, k in zip(rows["protocol"], counts, strict=True)
    ]
    sampled = {name: _is_sampled(task, task.inputs[name]) for name in rows["job"].unique()}
    return rows.assign(protocol=pd.Series(protocols, rows.index, object), sampled=rows["job"].map(sampled))


def _is_sampled(task: Task, job: Job) -> bool:
    sizes = [
        getattr(section, key, None)
        for section in job.settings.values()
        for key in ("train_size", "test_size", "source_size")
    ]
    return any(sizes) or any(_is_sampled(task, task.inputs[source.job]) for source in job.inputs.values())


def _place(task: Task, job: Job) -> dict[str, Any]:
    """The columns that say where a job's rows belong."""
    assert job.cell is not None
    if job.stage in adapted.STAGES:
        learnt_from = task.inputs[job.inputs["source"].job].cell if "source" in job.inputs else job.cell
        place = {"method": job.stage, "objective": "", "job": job.name, "source": str(learnt_from)}
        return vars(job.cell) | place
    origin = job
    while "encoder" in origin.inputs:
        origin = task.inputs[origin.inputs["encoder"].job]
    source = origin.cell.dataset if origin.cell and job.cell.method else ""
    return vars(job.cell) | {
        "method": job.cell.method or "",
        "objective": job.cell.objective or "",
        "job": job.name,
        "source": source,
    }


def gather_curves(task: Task, jobs: list[Job]) -> pd.DataFrame:
    (task.out / "curves").mkdir()
    records = []
    for job in jobs:
        borrowed = job.stage == "pretrain" and "encoder" in job.inputs
        if (job.folder / "curves.csv").exists() and not borrowed:
            history = pd.read_csv(job.folder / "curves.csv")
            history.to_csv(task.out / "curves" / f"{job.stage}-{job.cell}.csv", index=False)  # for `dvc plots`
            records.append(history.melt("epoch", var_name="metric").dropna().assign(**_place(task, job)))
    return pd.concat(records) if records else pd.DataFrame(columns=[*COLUMNS, "epoch"])


def headline_metrics(rows: pd.DataFrame) -> dict[str, Any]:
    """Test, validation and cross-validated scores, as the mean over seeds, for `dvc metrics show`."""
    is_headline = rows["metric"].str.fullmatch("(val_|cv_)?(top1|mean_average_precision)")
    headline = rows[is_headline & rows["draw"].isna()]
    metrics: dict[str, Any] = {}
    for key, mean in (
        headline.groupby(["dataset", "method", "objective", "protocol", "metric"], sort=False)["value"].mean().items()
    ):
        dataset, method, objective, protocol, metric = key
        name = metric.removesuffix("top1").replace("mean_average_precision", "map_") + (objective or protocol)
        metrics.setdefault(dataset, {}).setdefault(method, {})[name] = round(mean, 3)
    return metrics
