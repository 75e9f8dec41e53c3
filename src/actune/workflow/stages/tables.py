"""Gathers the rows and curves of every job in the plan, and writes the tables and the report."""

import json
from pathlib import Path

import pandas as pd

from actune.classifier.findings import load_findings
from actune.data.catalogue import open_catalogue
from actune.data.features import read_choice
from actune.data.imageset import open_images
from actune.data.views.cache import open_cache
from actune.errors import check_format
from actune.report import adapted, verdict
from actune.report.figures import Picture, make_figures, view_grid
from actune.report.findings import near_duplicate_groups
from actune.report.page import Report
from actune.report.reasons import Reasons
from actune.report.review import make_review, problem_table, teacher_and_student
from actune.report.sections import Section
from actune.report.settings import TableSettings
from actune.report.sweeps import show_sweep
from actune.report.table import Cell, Table, escape_markdown
from actune.report.tables import make_tables
from actune.report.theory import show_study
from actune.report.worklists import write_label_next, write_near_duplicates, write_suspects
from actune.workflow.execution.task import Task
from actune.workflow.planning.job import Job
from actune.workflow.results.manifests import read_manifest
from actune.workflow.results.measurements import read_measurements
from actune.workflow.stages.tables_rows import for_display, gather_curves, gather_rows, headline_metrics, sweep_rows

SAMPLE_IMAGES = 12


def run(task: Task, name: str, tables: TableSettings, order: dict[str, list[str]]) -> None:
    """`order` is already that of the plan. It is a setting so that reordering a list rewrites the tables."""
    everything = [job for job in task.inputs.values() if not job.skipped]  # their roles are their names
    jobs = [job for job in everything if not job.label]
    rows, curves = gather_rows(task, jobs), gather_curves(task, jobs)
    sweeps = {job.label: sweep_rows(task, job) for job in everything if job.stage == "sweep"}
    pd.concat([rows, *sweeps.values()]).to_csv(task.out / "results.csv", index=False)
    (task.out / "metrics.json").write_text(json.dumps(headline_metrics(rows), indent=2))
    rows = for_display(task, rows)

    last_epochs = curves[curves["metric"] == "collapsing"].groupby("job", sort=False)["value"].last()
    on_backbones = rows["method"].isin(adapted.STAGES) & rows["seed"].isna()
    all_tables = [adapted.adapted_table(rows[on_backbones]), *make_tables(rows[~on_backbones], tables.questions)]
    report = Report(
        name,
        tables,
        [table for table in [*all_tables, _recipes(jobs)] if table.rows],
        [*make_figures(rows[~on_backbones], curves), *_view_grids(task, jobs)],
        runs={job.name: _run_name((read_manifest(job.folder) or {})["mlflow"]) for job in everything},
        warnings=[f"{job} ended with collapsing embeddings." for job, flag in last_epochs.items() if flag],
    )
    _add_sweeps_and_studies(everything, sweeps, report)
    _add_own_images(task, jobs, report)
    report.write(task.out)
    (task.out / "summary.txt").write_text(report.summary(task.job.folder), encoding="utf-8")
    task.artifacts += sorted(path for path in task.out.iterdir() if path.is_file())


def _run_name(address: dict[str, str | None]) -> str:
    """A run that MLflow has yet to receive has no id, and is found by this tag later."""
    return address["run_id"] or f"actune.record={address['record']}"


def _add_sweeps_and_studies(jobs: list[Job], sweeps: dict[str, pd.DataFrame], report: Report) -> None:
    shown = []
    for job in jobs:
        if job.stage == "theory":
            shown.append(show_study(job.label, read_measurements(job.folder), job.name))
        elif job.stage == "sweep" and (
            found := show_sweep(job.label, sweeps[job.label], list(job.settings["points"][0]["values"]))
        ):
            table, picture, warning = found
            shown.append((table, picture))
            report.warnings += [warning] if warning else []
    report.tables[:0] = [table for table, _ in shown]
    report.pictures[:0] = [picture for _, picture in shown]


def _add_own_images(task: Task, jobs: list[Job], report: Report) -> None:
    """Adds what was found in the user's folders, and the outcome of the contest."""
    for job in jobs:
        if job.stage == "prepare" and (job.folder / "files.json").exists():
            audit = json.loads((job.folder / "files.json").read_text())
            report.tables += [problem_table(str(job.cell), audit)] if audit["problems"] else []
            counts = {"unreadable files": audit["unreadable"], "exact duplicates": audit["duplicates"]}
            report.warnings += [
                f"The run left out {what} of {job.cell} ({count:,})." for what, count in counts.items() if count
            ]
        elif job.stage == "select":
            _add_review(task, job, report)


def _add_review(task: Task, select: Job, report: Report) -> None:
    contest, found = json.loads((select.folder / "contest.json").read_text()), load_findings(select.folder)
    check_format(contest["format"], verdict.FORMAT, select.folder)
    catalogue, model = (
        open_catalogue(task.input(select.inputs["dataset"].job), task.threads),
        task.input(f"export/{select.cell}"),
    )
    report.review = make_review(contest, found, catalogue, Reasons(model, catalogue))
    if contest["winner"] == "adapt" and (choice := read_choice(task.input(f"features/{select.cell}"))):
        report.review.details.append(choice)
    report.review.details.append(_sizes(model))
    if seconds := _seconds_per_image(model):
        report.timings.append(f"The ONNX file needs {1000 * seconds:,.1f} ms an image on one core.")
    report.places["Model"] = str(model)
    if (
        "student" in select.inputs
        and (student := task.input(select.inputs["student"].job)).joinpath("model.json").exists()
    ):
        teacher = model if contest["winner"] == "adapt" else task.input(select.inputs["adapt"].job)
        folders = {"teacher": teacher, "student": student}
        models = {name: (folder, _seconds_per_image(folder)) for name, folder in folders.items()}
        report.review.sections.insert(0, Section.of(teacher_and_student(models)))
        report.places["Student"] = str(student)
    if catalogue.paths and len(found.label_next.rows):
        write_label_next(task.out / "label_next.csv", found.label_next, catalogue)
        report.places["To label"] = str(task.job.folder / "label_next.csv")
    if found.validated.suspects:
        write_suspects(task.out / "suspect_labels.csv", found.validated.suspects, catalogue)
    if groups := near_duplicate_groups(found.validated, catalogue):
        write_near_duplicates(task.out / "near_duplicates.csv", groups, catalogue)
    if not any(len(catalogue.rows(name)) for name in ("val", "test")):
        report.tables = [table for table in report.tables if table.name != "splits" or len(table.rows) > 1]
    task.headline = {
        "model": f"export/{select.cell}",
        "score": f"It scores {found.estimate.score:.0f}%. " if found.estimate else "",
        "text": escape_markdown(" ".join([report.review.verdict, *report.review.details, *report.timings])),
    }


def _seconds_per_image(folder: Path) -> float:
    return float((read_manifest(folder) or {}).get("runtime", {}).get("seconds_per_image", 0))


def _sizes(model: Path) -> str:
    stated = json.loads((model / "model.json").read_text())["preprocessing"]
    size = "their own size" if stated.get("own_size") else "{size} × {size} pixels".format(**stated)
    return f"The model takes images at {size}. Its ONNX file has {(model / 'model.onnx').stat().st_size / 1e6:,.1f} MB."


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
