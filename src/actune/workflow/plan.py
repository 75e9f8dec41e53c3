"""The one plan: every job with its inputs and settings. dvc.yaml repeats its shape; a test holds them equal."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from actune.data.datasets.table import DATASETS
from actune.errors import ActuneError, unknown
from actune.losses.table import METHODS
from actune.models.settings import WEIGHT_FILE_SUFFIXES, EncoderSettings
from actune.workflow.feasibility import check_out_of_harms_way, check_pretraining, check_spread
from actune.workflow.params import Params
from actune.workflow.resolve import Cell, base_method, check_layers, pretrain_settings, section, skipped
from actune.workflow.template import TEMPLATE

DATA_FOLDERS = {"download": "data/downloads", "prepare": "data/prepared", "cache": "data/pairs"}
IMAGES_AND_LABELS = "*.npy dataset.json"


@dataclass(frozen=True)
class Input:
    job: str
    reads: str = "*"  # patterns of the files that matter; changes to the others make nothing stale


class Spread(NamedTuple):
    processes: int  # on all nodes together
    nodes: int


@dataclass(frozen=True)
class Job:
    stage: str
    cell: Cell | None
    folder: Path
    settings: dict[str, Any] = field(default_factory=dict)  # the keyword arguments of the stage's `run`
    inputs: dict[str, Input] = field(default_factory=dict)
    modules: tuple[str, ...] = ()  # code that the stage imports by name
    outside: tuple[Path, ...] = ()  # files and folders that it reads and no job makes
    skipped: bool = False  # DVC's matrix has no holes, so a skipped job still writes a manifest

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.cell}" if self.cell else self.stage

    @property
    def spread(self) -> Spread:
        training = self.settings.get(self.stage) if self.stage in ("pretrain", "finetune") else None
        return Spread(training.processes, training.nodes) if training else Spread(1, 1)


def plan(params: Params) -> dict[str, Job]:
    """The jobs by name, each after its inputs."""
    check_layers(params)
    cells = [Cell(d, m, seed=s) for d, m, s in product(params.datasets, params.methods, params.seeds)]
    encoders = sorted((_pretrain(params, cell) for cell in cells), key=lambda job: "encoder" in job.inputs)
    jobs = [
        *(job for dataset in params.datasets for job in _data_jobs(params, dataset)),
        *encoders,
        *(_evaluate(params, cell) for cell in cells),
        *(_finetune(params, replace(cell, objective=o)) for cell in cells for o in params.finetune.objectives),
    ]
    jobs += [job for dataset in params.select.datasets for job in _contest_jobs(params, dataset, jobs)]
    jobs.append(_tables(params, jobs))
    by_name: dict[str, Job] = {}
    for job in jobs:
        check_out_of_harms_way(job.outside, [*DATA_FOLDERS.values(), "results", ".actune"])
        if job.spread != (1, 1):
            check_spread(job.stage, job.settings[job.stage])
        if by_name.setdefault(job.name, job) is not job:
            raise ActuneError(f"Two jobs would be called {job.name}. List each name once, or rename one.")
    return by_name


def _job(params: Params, stage: str, cell: Cell, **fields: Any) -> Job:
    folder = Path(DATA_FOLDERS.get(stage, f"results/{params.name}/{stage}"), str(cell))
    if cell.method and skipped(params, stage, cell):
        return Job(stage, cell, folder, skipped=True)
    return Job(stage, cell, folder, **fields)


def _data_jobs(params: Params, dataset: str) -> Iterator[Job]:
    cell = Cell(dataset)
    data, downloaded = section(params, "data", cell), {"download": Input(f"download/{dataset}")}
    if folder := params.folders.get(dataset):
        outside = tuple(Path(path).expanduser() for path in [folder.images, *folder.labels])
        yield _job(params, "download", cell, settings={"files": {}, "own": True}, outside=outside)
        yield _job(params, "prepare", cell, settings={"data": data, "source": folder}, inputs=downloaded)
    else:
        public = DATASETS[dataset]
        files = {url: params.download.checksums.get(url.rsplit("/")[-1], md5) for url, md5 in public.files.items()}
        outside = () if files else tuple(sorted((TEMPLATE / "data" / dataset).iterdir()))
        yield _job(params, "download", cell, settings={"files": files, "own": False}, outside=outside)
        settings, modules = {"data": data, "source": public.reader}, (f"data.datasets.{public.reader}",)
        yield _job(params, "prepare", cell, settings=settings, inputs=downloaded, modules=modules)
    for seed in params.seeds:
        settings = {"views": section(params, "views", cell), "cache": section(params, "cache", cell), "seed": seed}
        inputs = {"images": Input(f"prepare/{dataset}", "train-images.npy")}
        yield _job(params, "cache", Cell(dataset, seed=seed), settings=settings, inputs=inputs)


def _pretrain(params: Params, cell: Cell) -> Job:
    assert cell.method is not None
    settings, base = pretrain_settings(params, cell), base_method(params, cell.method)
    if settings.source not in (None, cell.dataset):
        return _borrow(params, cell, str(settings.source))
    check_pretraining(cell.method, base, settings, section(params, "cache", Cell(cell.dataset)))
    reads_pairs = settings.view_source == "cached" or settings.loss.get("g") == "dataset"
    loss, weights = METHODS[base].loss, settings.encoder.weights or ""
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
        inputs={
            "images": Input(f"prepare/{cell.dataset}", "train-images.npy"),
            "pairs": Input(f"cache/{Cell(cell.dataset, seed=cell.seed)}", "*" if reads_pairs else ""),
        },
        modules=(f"losses.{loss.split('.')[0]}",) if loss else (),
        outside=(Path(weights).expanduser(),) if weights.endswith(WEIGHT_FILE_SUFFIXES) else (),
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
    return _job(params, "pretrain", cell, inputs={"encoder": Input(f"pretrain/{lender}")})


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
        modules=tuple(f"evaluation.{protocol}" for protocol in settings.protocols),
    )
    if not job.skipped and "template" in settings.protocols and not section(params, "cache", Cell(cell.dataset)).rounds:
        raise ActuneError("evaluate.protocols: 'template' reads the pair cache, so cache.rounds must be at least 1.")
    return job


def _finetune(params: Params, cell: Cell) -> Job:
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
    )


def _contest_jobs(params: Params, dataset: str, jobs: list[Job]) -> list[Job]:
    """Among the first seed's models: a probe on each encoder, and each fine-tuned model."""
    inputs = {"dataset": Input(f"prepare/{dataset}", IMAGES_AND_LABELS)}
    trained: dict[str | None, EncoderSettings] = {}
    untrained: dict[str | None, EncoderSettings] = {}
    for job in jobs:
        cell = job.cell
        if cell and (cell.dataset, cell.seed) == (dataset, params.seeds[0]) and not job.skipped:
            if job.stage in ("pretrain", "finetune"):
                inputs[f"{cell.method}/{cell.objective or 'probe'}"] = Input(job.name, "model.*")
            if job.stage == "pretrain":
                trains = METHODS[base_method(params, str(cell.method))].loss
                (trained if trains else untrained)[cell.method] = pretrain_settings(params, cell).encoder
    if len(inputs) == 1:
        raise ActuneError(f"select.datasets: no job makes a model for {dataset!r}. Is it listed in `datasets`?")
    stored, viewed = section(params, "data", Cell(dataset)).image_size, section(params, "views", Cell(dataset)).size
    if dataset in params.folders and viewed not in (None, stored):
        raise ActuneError(f"Set data.image_size to views.size, {viewed}: prediction must resize as training does.")
    controls = {ours: theirs for ours in trained for theirs in untrained if trained[ours] == untrained[theirs]}
    settings = {"refit": params.select.refit, "controls": controls, "fallback": list(trained or untrained)[-1]}
    select = _job(params, "select", Cell(dataset), settings=settings, inputs=inputs)
    exported = {"winner": Input(select.name, "model.*"), "images": Input(f"prepare/{dataset}", "train-images.npy")}
    return [select, Job("export", Cell(dataset), Path(f"results/{params.name}/model"), inputs=exported)]


def _tables(params: Params, jobs: list[Job]) -> Job:
    inputs = {job.name: Input(job.name, "" if job.skipped else "*") for job in jobs}
    order = {"datasets": params.datasets, "methods": params.methods, "objectives": params.finetune.objectives}
    settings = {"name": params.name, "tables": params.tables, "order": order}
    return Job("tables", None, Path(f"results/{params.name}/tables"), settings, inputs)
