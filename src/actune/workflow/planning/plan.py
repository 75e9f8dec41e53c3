"""The one plan: every job with its inputs and settings."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from actune.data.datasets.registry import DATASETS
from actune.errors import ActuneError, unknown
from actune.evaluation.registry import PROTOCOLS
from actune.evaluation.settings import PROBE
from actune.losses.registry import METHODS
from actune.models.backbones.registry import ARCHITECTURES
from actune.models.settings import model_files
from actune.registry import Entry
from actune.training.objectives.registry import OBJECTIVES
from actune.workflow.planning.feasibility import check_out_of_harms_way, check_pretraining, check_processes
from actune.workflow.planning.job import Input, Job
from actune.workflow.planning.params import Params
from actune.workflow.planning.places import SPLITS, STATE, TEMPLATE, page_table
from actune.workflow.planning.resolve import Cell, base_method, check_layers, pretrain_settings, section, skipped
from actune.workflow.planning.stages import STAGES

IMAGES_AND_LABELS = "*.npy dataset.json"
REWRITTEN = ["data/downloads", "data/prepared", "data/pairs", "data/features", "results", str(STATE)]


def plan(params: Params) -> dict[str, Job]:
    """The jobs by name, each after its inputs."""
    check_layers(params)
    cells = [Cell(d, m, seed=s) for d, m, s in product(params.datasets, params.methods, params.seeds)]
    lenders_first = sorted((_pretrain(params, cell) for cell in cells), key=lambda job: "encoder" in job.inputs)
    jobs = [
        *(job for dataset in params.datasets for job in _data_jobs(params, dataset)),
        *lenders_first,
        *(_evaluate(params, cell) for cell in cells),
        *(_finetune(params, replace(cell, objective=o)) for cell in cells for o in params.finetune.objectives),
    ]
    jobs += [_features(params, dataset) for dataset in params.adapt]
    jobs += [job for dataset in params.adapt for job in _adapt_jobs(params, dataset)]
    for dataset in params.select.datasets:
        select = _select(params, dataset, jobs)
        jobs += [select, _export(params, select)]
    jobs.append(_tables(params, jobs))
    by_name: dict[str, Job] = {}
    for job in jobs:
        check_out_of_harms_way(job.outside, REWRITTEN)
        if job.training:
            check_processes(job.stage, job.training)
        if by_name.setdefault(job.name, job) is not job:
            raise ActuneError(f"Two jobs would be called {job.name}. List each name once, or rename one.")
    return by_name


def _job(params: Params, stage: str, cell: Cell | None, **fields: Any) -> Job:
    folder = Path(STAGES[stage].folder.format(name=params.name, cell=cell))
    if cell and cell.method and skipped(params, stage, cell):
        return Job(stage, cell, folder, skipped=True)
    return Job(stage, cell, folder, **fields)


def _data_jobs(params: Params, dataset: str) -> list[Job]:
    cell = Cell(dataset)
    jobs = _folder_jobs(params, cell) if dataset in params.folders else _public_dataset_jobs(params, cell)
    views, cache = section(params, "views", cell), section(params, "cache", cell)
    for seed in params.seeds:
        settings = {"views": views, "cache": cache, "seed": seed}
        inputs = {"images": Input(f"prepare/{dataset}", "train-images.npy")}
        seeded = Cell(dataset, seed=seed)
        jobs.append(_job(params, "cache", seeded, settings=settings, inputs=inputs, computes=cache.rounds > 0))
    return jobs


def _folder_jobs(params: Params, cell: Cell) -> list[Job]:
    folder = params.folders[cell.dataset]
    outside = tuple(Path(path).expanduser() for path in [folder.images, *folder.labels])
    outside += (page,) if (page := page_table(cell.dataset)).exists() else ()
    download = _job(params, "download", cell, settings={"files": {}, "own": True}, outside=outside)
    prepare = _job(
        params,
        "prepare",
        cell,
        settings={"data": section(params, "data", cell), "source": folder},
        inputs={"download": Input(download.name)},
        saved_splits=SPLITS / f"{cell}.json",
    )
    return [download, prepare]


def _public_dataset_jobs(params: Params, cell: Cell) -> list[Job]:
    public = DATASETS[cell.dataset]
    files = {url: params.download.checksums.get(url.rsplit("/")[-1], md5) for url, md5 in public.files.items()}
    embedded = () if files else tuple(sorted((TEMPLATE / "data" / cell.dataset).iterdir()))
    download = _job(params, "download", cell, settings={"files": files, "own": False}, outside=embedded)
    prepare = _job(
        params,
        "prepare",
        cell,
        settings={"data": section(params, "data", cell), "source": public.reader},
        inputs={"download": Input(download.name)},
        uses=DATASETS.select(cell.dataset),
    )
    return [download, prepare]


def _pretrain(params: Params, cell: Cell) -> Job:
    assert cell.method is not None
    settings, base = pretrain_settings(params, cell), base_method(params, cell.method)
    if settings.source not in (None, cell.dataset):
        return _borrow(params, cell, str(settings.source))
    method, encoder = METHODS[base], settings.encoder
    check_pretraining(cell.method, method, settings, section(params, "cache", Cell(cell.dataset)))
    reads_pairs = settings.view_source == "cached" or method.schema(**settings.loss).reads_pairs
    return _job(
        params,
        "pretrain",
        cell,
        settings={
            "method": base,
            "pretrain": settings.model_copy(update={"source": None}),
            "views": section(params, "views", Cell(cell.dataset)),
            "seed": cell.seed,
        },
        schemas={"pretrain.loss": method.schema},
        inputs={
            "images": Input(f"prepare/{cell.dataset}", "train-images.npy"),
            "pairs": Input(f"cache/{Cell(cell.dataset, seed=cell.seed)}", "*" if reads_pairs else ""),
        },
        uses=METHODS.select(base) | ARCHITECTURES.select(encoder.architecture),
        outside=(encoder.weights_file,) if encoder.weights_file else (),
        starts_from=encoder if encoder.public_weights else None,
        computes=not method.needs_weights,
    )


def _borrow(params: Params, cell: Cell, source: str) -> Job:
    """Transfer: the encoder is trained once, on its source, and each target gets a copy."""
    lender = replace(cell, dataset=source)
    if source not in params.datasets:
        raise ActuneError(
            f"pretrain.source must be listed in `datasets`: {unknown('dataset', source, params.datasets)}"
        )
    usable = pretrain_settings(params, lender).source in (None, source) and not skipped(params, "pretrain", lender)
    if not usable and not skipped(params, "pretrain", cell):
        raise ActuneError(f"pretrain.source: {cell} needs {lender}, which is skipped or has another source itself.")
    return _job(params, "pretrain", cell, inputs={"encoder": Input(f"pretrain/{lender}")}, computes=False)


def _architecture(params: Params, cell: Cell) -> dict[str, Entry]:
    """Of the encoder that this cell trains or borrows."""
    cell = replace(cell, objective=None)
    trained_on = replace(cell, dataset=pretrain_settings(params, cell).source or cell.dataset)
    return ARCHITECTURES.select(pretrain_settings(params, trained_on).encoder.architecture)


def _evaluate(params: Params, cell: Cell) -> Job:
    assert cell.method is not None
    settings = section(params, "evaluate", cell)
    job = _job(
        params,
        "evaluate",
        cell,
        settings={
            "evaluate": settings,
            "readout": METHODS[base_method(params, cell.method)].readout,
            "seed": cell.seed,
        },
        inputs={
            "encoder": Input(f"pretrain/{cell}"),
            "dataset": Input(f"prepare/{cell.dataset}", IMAGES_AND_LABELS),
            "pairs": Input(f"cache/{Cell(cell.dataset, seed=cell.seed)}", "round-0.npy"),
        },
        uses=PROTOCOLS.select(*settings.protocols) | _architecture(params, cell),
    )
    if settings.pair_readers and not job.skipped and not section(params, "cache", Cell(cell.dataset)).rounds:
        raise ActuneError(
            f"evaluate.protocols: {settings.pair_readers[0]!r} reads the pair cache, "
            "so cache.rounds must be at least 1."
        )
    return job


def _finetune(params: Params, cell: Cell) -> Job:
    assert cell.objective is not None
    # Adding an objective should leave the others current.
    settings = section(params, "finetune", cell).model_copy(update={"objectives": [cell.objective]})
    return _job(
        params,
        "finetune",
        cell,
        settings={"finetune": settings, "seed": cell.seed},
        inputs={
            "encoder": Input(f"pretrain/{replace(cell, objective=None)}", "model.*"),
            "dataset": Input(f"prepare/{cell.dataset}", IMAGES_AND_LABELS),
        },
        uses=OBJECTIVES.select(cell.objective) | _architecture(params, cell),
    )


def _features(params: Params, dataset: str) -> Job:
    settings = params.adapt[dataset]
    inputs = {"images": Input(f"prepare/{dataset}", "*-images.npy")}
    outside: list[Path] = []
    uses: dict[str, Entry] = {}
    for backbone in settings.backbones:
        if backbone.name in params.methods:
            cell = Cell(settings.source or dataset, backbone.name, seed=params.seeds[0])
            if skipped(params, "pretrain", cell):
                raise ActuneError(f"adapt.{dataset}.backbones needs pretrain/{cell}, which is skipped.")
            inputs[f"backbone {backbone.name}"] = Input(f"pretrain/{cell}", "model.*")
            uses |= _architecture(params, cell)
        elif backbone.path:
            outside += model_files(backbone.path)
    values = {"backbones": settings.backbones, "features": settings.features}
    return _job(params, "features", Cell(dataset), settings=values, inputs=inputs, outside=tuple(outside), uses=uses)


def _adapt_jobs(params: Params, dataset: str) -> list[Job]:
    settings, cell = params.adapt[dataset], Cell(dataset)
    inputs = {"dataset": Input(f"prepare/{dataset}", IMAGES_AND_LABELS), "features": Input(f"features/{dataset}")}
    if settings.source not in (None, dataset):
        inputs["source"] = Input(f"features/{settings.source}")
        inputs["source images"] = Input(f"prepare/{settings.source}", "train-images.npy")
    # A public dataset's test images are never learnt from.
    shared = {"head": settings.head, "refit": params.select.refit if dataset in params.folders else "never"}
    controls = {"shots": settings.shots, "draws": settings.draws}
    tuning = {"tune": settings.tune, "features": settings.features}
    return [
        _job(params, "adapt", cell, settings=shared | controls, inputs=inputs),
        _job(params, "tune", cell, settings=shared | tuning, inputs=inputs, uses=METHODS.select("act"))
        if settings.tune
        else _job(params, "tune", cell, skipped=True),
    ]


def _select(params: Params, dataset: str, jobs: list[Job]) -> Job:
    """A contest among the models on backbones and the first seed's: a probe on each encoder, and each fine-tuned."""
    inputs = {"dataset": Input(f"prepare/{dataset}", IMAGES_AND_LABELS)}
    encoders: list[Cell] = []
    uses: dict[str, Entry] = {}
    for job in jobs:
        cell = job.cell
        makes_model = job.stage in ("pretrain", "finetune") and not job.skipped
        if makes_model and cell and (cell.dataset, cell.seed) == (dataset, params.seeds[0]):
            inputs[f"{cell.method}/{cell.objective or PROBE}"] = Input(job.name, "model.*")
            uses |= _architecture(params, cell)
            if job.stage == "pretrain":
                encoders.append(cell)
        elif job.stage in ("adapt", "tune") and cell == Cell(dataset) and not job.skipped:
            inputs[job.stage] = Input(job.name, "model.* review.npz")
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
    settings = {"refit": params.select.refit, "controls": controls, "fallback": fallback}
    return _job(params, "select", Cell(dataset), settings=settings, inputs=inputs, uses=uses)


def _export(params: Params, select: Job) -> Job:
    inputs = {"winner": Input(select.name, "model.*"), "images": Input(f"prepare/{select.cell}", "train-images.npy")}
    return _job(params, "export", select.cell, inputs=inputs, uses=select.uses)


def _tables(params: Params, jobs: list[Job]) -> Job:
    inputs = {job.name: Input(job.name, "" if job.skipped else "*") for job in jobs}
    order = {"datasets": params.datasets, "methods": params.methods, "objectives": params.finetune.objectives}
    settings = {"name": params.name, "tables": params.tables, "order": order}
    return _job(params, "tables", None, settings=settings, inputs=inputs)
