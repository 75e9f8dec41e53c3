"""The one plan: every job with its inputs and settings."""

from dataclasses import replace
from itertools import product
from pathlib import Path

from actune.classifier.settings import FROZEN, AdaptSettings, OnBackbones
from actune.errors import ActuneError
from actune.models.backbones.registry import ARCHITECTURES
from actune.papers.evaluation.registry import PROTOCOLS
from actune.papers.losses.registry import METHODS
from actune.papers.theory.registry import STUDIES
from actune.registry import Entry
from actune.workflow.planning.feasibility import check_out_of_harms_way, check_processes, check_theory
from actune.workflow.planning.job import Input, Job
from actune.workflow.planning.matrix import (
    IMAGES_AND_LABELS,
    architecture_of,
    augmentations_of,
    make_job,
    matrix_jobs,
    student_job,
)
from actune.workflow.planning.params import Params
from actune.workflow.planning.places import DIGESTS, SET_ASIDE, STATE
from actune.workflow.planning.resolve import Cell, base_method, pretrain_settings, section
from actune.workflow.planning.stages import STAGES
from actune.workflow.planning.sweeps import sweep_jobs

REWRITTEN = ["data/downloads", "data/prepared", "data/pairs", "data/features", "results"]
REWRITTEN += map(str, (STATE, SET_ASIDE, DIGESTS))


def plan(params: Params) -> dict[str, Job]:
    """The jobs by name, each after its inputs."""
    matrix = matrix_jobs(params)
    jobs = [*matrix, *sweep_jobs(params, matrix), *(_theory(params, study) for study in params.theory)]
    for dataset in params.select.datasets:
        select = _select(params, dataset, [*matrix, student := student_job(params, dataset)])
        jobs += [student, select, _export(params, select)]
    jobs.append(_tables(params, jobs))
    by_name: dict[str, Job] = {}
    for job in jobs:
        check_out_of_harms_way(job.outside, REWRITTEN)
        if job.training:
            check_processes(job.stage, job.training)
        if by_name.setdefault(job.name, job) is not job:
            raise ActuneError(f"Two jobs would be called {job.name}. List each name once, or rename one.")
    return by_name


def _theory(params: Params, study: str) -> Job:
    """It takes ACT's recipe and the views of the first dataset, which is the source."""
    source = Cell(params.datasets[0])
    pretrain, views = (
        pretrain_settings(params, replace(source, method="act", seed=params.seeds[0])),
        section(params, "views", source),
    )
    settings = params.theory[study].for_study(study)
    check_theory(pretrain)
    return Job(
        "theory",
        None,
        Path(STAGES["theory"].folder.format(name=params.name, cell=study)),
        settings={
            "study": settings,
            "pretrain": pretrain,
            "views": views,
            "seeds": params.seeds,
            "datasets": params.datasets,
        },
        schemas={"pretrain.loss": METHODS["act"].schema},
        inputs={dataset: Input(f"prepare/{dataset}", IMAGES_AND_LABELS) for dataset in params.datasets},
        uses=STUDIES.select(study)
        | METHODS.select("act", "act_plain")
        | ARCHITECTURES.select(pretrain.encoder.architecture, "norm_constrained")
        | PROTOCOLS.select("template")
        | augmentations_of(views),
        label=study,
    )


def _select(params: Params, dataset: str, jobs: list[Job]) -> Job:
    """Plans a contest among the classifier on backbones, its student, and the first seed's encoders."""
    inputs = {"dataset": Input(f"prepare/{dataset}", IMAGES_AND_LABELS)}
    adapt = params.adapt.get(dataset, AdaptSettings())
    encoders: list[Cell] = []
    uses: dict[str, Entry] = {}
    for job in jobs:
        cell = job.cell
        makes_model = job.stage == "pretrain" and not job.skipped
        is_in_adapt = cell and [cell.method] == [each.name for each in adapt.backbones]
        if makes_model and not is_in_adapt and cell and (cell.dataset, cell.seed) == (dataset, params.seeds[0]):
            inputs[f"{cell.method}/{FROZEN}"] = Input(job.name, "model.*")
            uses |= architecture_of(params, cell)
            encoders.append(cell)
        elif job.stage in ("adapt", "student") and cell == Cell(dataset) and not job.skipped:
            inputs[job.stage] = Input(job.name, "model.* findings.npz")
    if len(inputs) == 1:
        raise ActuneError(f"select.datasets: no job makes a model for {dataset!r}. Is it listed in `datasets`?")
    stored, viewed = section(params, "data", Cell(dataset)).image_size, section(params, "views", Cell(dataset)).size
    if encoders and dataset in params.folders and viewed not in (None, stored):
        raise ActuneError(f"Set data.image_size to views.size, {viewed}: prediction must resize as training does.")

    trained = [cell for cell in encoders if METHODS[base_method(params, str(cell.method))].trains]
    untrained = [cell for cell in encoders if cell not in trained]
    controls = {}  # for each trained encoder, the untrained one that starts alike
    for cell, control in product(trained, untrained):
        if pretrain_settings(params, cell).encoder == pretrain_settings(params, control).encoder:
            controls[cell.method] = control.method
    fallback = (trained or untrained)[-1].method if encoders else None  # exported when there are no labels to choose by
    classifier = OnBackbones(head=adapt.head, features=adapt.features)
    settings = {"refit": params.select.refit, "controls": controls, "fallback": fallback, "classifier": classifier}
    uses |= augmentations_of(adapt.features.augmentation)
    return make_job(params, "select", Cell(dataset), settings=settings, inputs=inputs, uses=uses)


def _export(params: Params, select: Job) -> Job:
    inputs = {"winner": Input(select.name, "model.*"), "images": Input(f"prepare/{select.cell}", "")}
    return make_job(params, "export", select.cell, inputs=inputs, uses=select.uses)


def _tables(params: Params, jobs: list[Job]) -> Job:
    inputs = {job.name: Input(job.name, "" if job.skipped else "*") for job in jobs}
    order = {"datasets": params.datasets, "methods": params.methods, "objectives": params.finetune.objectives}
    settings = {"name": params.name, "tables": params.tables, "order": order}
    return make_job(params, "tables", None, settings=settings, inputs=inputs)
