"""Gathers the rows and curves of every job in the plan, and writes the tables and the report."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from actune.data.imageset import open_images
from actune.data.views.cache import open_cache
from actune.errors import check_format
from actune.report import adapted, verdict
from actune.report.figures import Picture, make_figures, view_grid
from actune.report.page import Report
from actune.report.review import make_review, problem_table
from actune.report.sections import Dataset
from actune.report.settings import TableSettings
from actune.report.table import Cell, Table
from actune.report.tables import make_tables
from actune.report.worklists import write_label_next, write_suspects
from actune.workflow.execution.task import Task
from actune.workflow.planning.job import Job
from actune.workflow.results.manifests import read_manifest
from actune.workflow.results.scores import read_scores

COLUMNS = ["dataset", "method", "objective", "protocol", "shots", "seed", "metric", "value", "job", "draw", "source"]
SAMPLE_IMAGES = 12


def run(task: Task, name: str, tables: TableSettings, order: dict[str, list[str]]) -> None:
    """`order` is already that of the plan. It is a setting so that reordering a list rewrites the tables."""
    jobs = [job for job in task.inputs.values() if not job.skipped]  # their roles are their names
    records = [_place(task, job) | asdict(row) for job in jobs for row in read_scores(job.folder)]
    rows = pd.DataFrame(records, columns=COLUMNS).astype({"shots": "Int64", "seed": "Int64", "draw": "Int64"})
    rows.to_csv(task.out / "results.csv", index=False)
    (task.out / "metrics.json").write_text(json.dumps(_headline_metrics(rows), indent=2))
    curves = _gather_curves(task, jobs)

    last_epochs = curves[curves["metric"] == "collapsing"].groupby("job", sort=False)["value"].last()
    on_backbones = rows["method"].isin(adapted.STAGES) & rows["seed"].isna()
    all_tables = [adapted.adapted_table(rows[on_backbones]), *make_tables(rows[~on_backbones], tables.questions)]
    report = Report(
        name,
        tables.note,
        [table for table in [*all_tables, _recipes(jobs)] if table.rows],
        [*make_figures(rows[~on_backbones], curves), *_view_grids(task, jobs)],
        runs={job.name: _run_name((read_manifest(job.folder) or {})["mlflow"]) for job in jobs},
        warnings=[f"{job} ended with collapsing embeddings." for job, flag in last_epochs.items() if flag],
    )
    _add_own_images(task, jobs, report)
    report.write(task.out)
    (task.out / "summary.txt").write_text(report.summary(task.job.folder), encoding="utf-8")
    task.artifacts += sorted(path for path in task.out.iterdir() if path.is_file())


def _run_name(address: dict[str, str | None]) -> str:
    """A run that MLflow has yet to receive has no id, and is found by this tag later."""
    return address["run_id"] or f"actune.record={address['record']}"


def _add_own_images(task: Task, jobs: list[Job], report: Report) -> None:
    """What was found in the user's folders, and the outcome of the contest."""
    paths = {}
    for job in jobs:
        if job.stage == "prepare" and (job.folder / "files.json").exists():
            audit = json.loads((job.folder / "files.json").read_text())
            paths[job.name] = audit["paths"]
            report.tables += [problem_table(str(job.cell), audit)] if audit["problems"] else []
            counts = {"unreadable files skipped": audit["unreadable"], "duplicates left out": audit["duplicates"]}
            report.warnings += [f"{job.cell}: {what}: {count}." for what, count in counts.items() if count]
        elif job.stage == "select":
            prepared = task.inputs[job.inputs["dataset"].job]
            _add_review(task, job, Dataset(prepared.folder, paths.get(prepared.name, {})), report)


def _add_review(task: Task, select: Job, dataset: Dataset, report: Report) -> None:
    contest, arrays = json.loads((select.folder / "contest.json").read_text()), np.load(select.folder / "review.npz")
    check_format(contest["format"], verdict.FORMAT, select.folder)
    model = task.inputs[f"export/{select.cell}"].folder
    report.review = make_review(contest, arrays, dataset)
    report.review.details.append(_cost(task, model))
    report.places["Model"] = str(model)
    if dataset.paths and "label_next" in arrays:
        chosen = [dataset.name(row) for row in arrays["label_next"]]
        guesses = [dataset.classes[guess] for guess in arrays.get("guesses", [])] or [""] * len(chosen)
        write_label_next(task.out / "label_next.csv", chosen, guesses)
        report.places["To label"] = str(task.job.folder / "label_next.csv")
    if "found_suspects" in arrays:
        write_suspects(task.out / "suspect_labels.csv", arrays, dataset)


def _cost(task: Task, model: Path) -> str:
    def measured(folder: Path, name: str) -> float:
        return float((read_manifest(folder) or {}).get("runtime", {}).get(name, 0))

    side = json.loads((model / "model.json").read_text())["preprocessing"]["size"]
    text = f"It takes images at {side} × {side} pixels, and has {(model / 'model.onnx').stat().st_size / 1e6:,.1f} MB"
    if seconds := measured(model, "seconds_per_image"):
        text += f"; as ONNX it needs {1000 * seconds:,.1f} ms for one on this CPU"
    total = sum(measured(job.folder, "seconds") for job in task.inputs.values())
    return f"{text}. The jobs took {total:,.0f} s when each last ran."


def _place(task: Task, job: Job) -> dict[str, Any]:
    """The columns that say where a job's rows belong."""
    assert job.cell is not None
    if job.stage in adapted.STAGES:
        learnt_from = task.inputs[job.inputs["source"].job].cell if "source" in job.inputs else job.cell
        objective = "tuned" if job.stage == "tune" else ""
        place = {"method": job.stage, "objective": objective, "job": job.name, "source": str(learnt_from)}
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


def _gather_curves(task: Task, jobs: list[Job]) -> pd.DataFrame:
    (task.out / "curves").mkdir()
    records = []
    for job in jobs:
        borrowed = job.stage == "pretrain" and "encoder" in job.inputs
        if (job.folder / "curves.csv").exists() and not borrowed:
            history = pd.read_csv(job.folder / "curves.csv")
            history.to_csv(task.out / "curves" / f"{job.stage}-{job.cell}.csv", index=False)  # for `dvc plots`
            records.append(history.melt("epoch", var_name="metric").dropna().assign(**_place(task, job)))
    return pd.concat(records) if records else pd.DataFrame(columns=[*COLUMNS, "epoch"])


def _headline_metrics(rows: pd.DataFrame) -> dict[str, Any]:
    """Test and cross-validated accuracy, as the mean over seeds, for `dvc metrics show`."""
    headline = rows[rows["metric"].isin(["top1", "cv_top1"]) & rows["draw"].isna()]
    headline = headline.assign(protocol=headline["metric"].str.removesuffix("top1") + headline["protocol"])
    metrics: dict[str, Any] = {}
    for key, mean in (
        headline.groupby(["dataset", "method", "objective", "protocol"], sort=False)["value"].mean().items()
    ):
        dataset, method, objective, protocol = key
        metrics.setdefault(dataset, {}).setdefault(method, {})[objective or protocol] = round(mean, 3)
    return metrics


def _recipes(jobs: list[Job]) -> Table:
    lines = {}
    for job in jobs:
        if job.cell and (settings := job.settings.get("pretrain")) and (job.folder / "curves.csv").exists():
            loss = ", ".join(f"{key} {value}" for key, value in settings.loss.items() if key != "refresh_steps")
            values = [settings.encoder.architecture, settings.epochs, settings.batch_size]
            values += [
                f"{settings.views} {settings.view_source}",
                f"{settings.optimizer} {settings.lr:g}",
                settings.dim,
                loss,
            ]
            lines[job.cell.dataset, job.cell.method] = [
                Cell(str(v)) for v in [job.cell.dataset, job.cell.method, *values]
            ]
    header = ["dataset", "method", "encoder", "epochs", "batch", "views", "optimiser", "dim", "loss"]
    return Table(
        "recipes",
        "Pretraining recipes",
        "Each job's manifest.json has all its settings.",
        header,
        list(lines.values()),
        len(header),
    )


def _view_grids(task: Task, jobs: list[Job]) -> list[Picture]:
    grids = {}
    for job in jobs:
        if job.stage == "cache" and job.cell and job.cell.dataset not in grids and (rounds := open_cache(job.folder)):
            images = open_images(task.inputs[job.inputs["images"].job].folder, "train")
            rows = list(range(len(images)))[:: max(1, len(images) // SAMPLE_IMAGES)][:SAMPLE_IMAGES]
            grids[job.cell.dataset] = view_grid(job.cell.dataset, images[rows], rounds[0][rows, :4])
    return list(grids.values())
