"""The jobs of the matrix of datasets, methods, objectives and seeds, from the download to their scores."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import product
from pathlib import Path
from typing import Any

from actune.classifier.settings import AdaptSettings
from actune.data.datasets.registry import DATASETS
from actune.data.settings import ViewSettings
from actune.data.views.registry import AUGMENTATIONS
from actune.errors import ActuneError, unknown
from actune.models.backbones.registry import ARCHITECTURES
from actune.models.settings import BackboneSettings, model_files
from actune.papers.evaluation.registry import PROTOCOLS
from actune.papers.losses.registry import METHODS
from actune.papers.training.objectives.registry import OBJECTIVES
from actune.registry import Entry
from actune.workflow.planning.feasibility import check_pretraining, reads_pair_cache
from actune.workflow.planning.job import Input, Job
from actune.workflow.planning.params import Params
from actune.workflow.planning.places import SPLITS, TEMPLATE, page_table
from actune.workflow.planning.resolve import Cell, base_method, check_layers, pretrain_settings, section, skipped
from actune.workflow.planning.stages import FOLDER_READER, STAGES

TRAINING_IMAGES = "train-images.npy train-keys.npy"  # whole pictures have only the second
IMAGES_AND_LABELS = "*.npy dataset.json"
CATALOGUE = f"catalogue.parquet {IMAGES_AND_LABELS}"  # an earlier release's public dataset has only its arrays


def matrix_jobs(params: Params) -> list[Job]:
    """Each after its inputs."""
    check_layers(params)
    cells = [Cell(d, m, seed=s) for d, m, s in product(params.datasets, params.methods, params.seeds)]
    return [
        *(job for dataset in params.datasets for job in _data_jobs(params, dataset)),
        *_after_their_encoders([_pretrain(params, cell) for cell in cells]),
        *(_evaluate(params, cell) for cell in cells),
        *(_finetune(params, replace(cell, objective=o)) for cell in cells for o in params.finetune.objectives),
        *(_features(params, dataset) for dataset in params.adapt),
        *(_adapt(params, dataset) for dataset in params.adapt),
    ]


def _after_their_encoders(jobs: list[Job]) -> list[Job]:
    """Some borrow another's encoder, or continue it."""
    needs = {job.name: [each.job for each in job.inputs.values() if each.job.startswith("pretrain/")] for job in jobs}
    depth: dict[str, int] = {}
    try:
        for name in TopologicalSorter(needs).static_order():
            depth[name] = max((depth[each] + 1 for each in needs[name]), default=0)
    except CycleError as error:
        raise ActuneError(f"pretrain.continues goes in a circle: {', '.join(error.args[1])}.") from None
    return sorted(jobs, key=lambda job: depth[job.name])


def augmentations_of(views: ViewSettings) -> dict[str, Entry]:
    return AUGMENTATIONS.select(*views.extra)


def make_job(params: Params, stage: str, cell: Cell | None, **fields: Any) -> Job:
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
        inputs = {"images": Input(f"prepare/{dataset}", TRAINING_IMAGES)}
        seeded = Cell(dataset, seed=seed)
        if dataset in params.folders and not params.methods:
            jobs.append(make_job(params, "cache", seeded, skipped=True))
            continue
        jobs.append(
            make_job(
                params,
                "cache",
                seeded,
                settings=settings,
                inputs=inputs,
                uses=augmentations_of(views),
                computes=cache.rounds > 0,
            )
        )
    return jobs


def _folder_jobs(params: Params, cell: Cell) -> list[Job]:
    folder = params.folders[cell.dataset]
    outside = tuple(Path(path).expanduser() for path in [folder.images, *folder.labels])
    outside += (page,) if (page := page_table(cell.dataset)).exists() else ()
    download = make_job(params, "download", cell, settings={"files": {}, "own": True}, outside=outside)
    data, adapt = section(params, "data", cell), params.adapt.get(cell.dataset, AdaptSettings())
    # Only a network that trains needs arrays of pixels, and only a score that is not cross-validated needs test images.
    arrays = bool(params.methods or params.theory)
    holds_out = bool(arrays or data.val_size or adapt.shots or params.select.refit == "never")
    prepare = make_job(
        params,
        "prepare",
        cell,
        settings={"data": data, "source": folder, "arrays": arrays, "holds_out": holds_out},
        inputs={"download": Input(download.name)},
        uses=FOLDER_READER,
        saved_splits=SPLITS / f"{cell}.json" if holds_out else None,
    )
    return [download, prepare]


def _public_dataset_jobs(params: Params, cell: Cell) -> list[Job]:
    public = DATASETS[cell.dataset]
    files = {url: params.download.checksums.get(url.rsplit("/")[-1], md5) for url, (md5, _) in public.files.items()}
    embedded = () if files or public.plugged else tuple(sorted((TEMPLATE / "data" / cell.dataset).glob("*")))
    download = make_job(params, "download", cell, settings={"files": files, "own": False}, outside=embedded)
    prepare = make_job(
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
    reads_pairs = reads_pair_cache(method, settings)
    views = section(params, "views", Cell(cell.dataset))
    inputs = {
        "images": Input(f"prepare/{cell.dataset}", TRAINING_IMAGES),
        "pairs": Input(f"cache/{Cell(cell.dataset, seed=cell.seed)}", "*" if reads_pairs else ""),
    }
    if settings.continues and not skipped(params, "pretrain", cell):
        inputs["continued"] = _continued(params, cell, settings.continues)
    return make_job(
        params,
        "pretrain",
        cell,
        settings={
            "method": base,
            "pretrain": settings.model_copy(update={"source": None}),
            "views": views,
            "seed": cell.seed,
        },
        schemas={"pretrain.loss": method.schema},
        inputs=inputs,
        uses=METHODS.select(base) | ARCHITECTURES.select(encoder.architecture) | augmentations_of(views),
        outside=(encoder.weights_file,) if encoder.weights_file else (),
        starts_from=encoder if encoder.public_weights else None,
        computes=not method.needs_weights,
    )


def _continued(params: Params, cell: Cell, name: str) -> Input:
    if name not in params.methods:
        raise ActuneError(f"pretrain.continues must be listed in `methods`: {unknown('method', name, params.methods)}")
    earlier = replace(cell, method=name)
    is_borrowed = pretrain_settings(params, earlier).source not in (None, cell.dataset)
    if is_borrowed or not METHODS[base_method(params, name)].trains or skipped(params, "pretrain", earlier):
        raise ActuneError(f"pretrain.continues: {cell} needs {earlier}, which is skipped, untrained or borrowed.")
    return Input(f"pretrain/{earlier}", "model.* head.* continuing.*")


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
    return make_job(params, "pretrain", cell, inputs={"encoder": Input(f"pretrain/{lender}")}, computes=False)


def architecture_of(params: Params, cell: Cell) -> dict[str, Entry]:
    """Of the encoder that this cell trains or borrows."""
    cell = replace(cell, objective=None)
    trained_on = replace(cell, dataset=pretrain_settings(params, cell).source or cell.dataset)
    return ARCHITECTURES.select(pretrain_settings(params, trained_on).encoder.architecture)


def _evaluate(params: Params, cell: Cell) -> Job:
    assert cell.method is not None
    settings = section(params, "evaluate", cell)
    job = make_job(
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
        uses=PROTOCOLS.select(*settings.protocols) | architecture_of(params, cell),
    )
    if settings.pair_readers and not job.skipped and not section(params, "cache", Cell(cell.dataset)).rounds:
        raise ActuneError(
            f"evaluate.protocols: {settings.pair_readers[0]!r} reads the pair cache, "
            "so cache.rounds must be at least 1."
        )
    return job


def _finetune(params: Params, cell: Cell) -> Job:
    assert cell.objective is not None
    settings = section(params, "finetune", cell).for_objective(cell.objective)
    return make_job(
        params,
        "finetune",
        cell,
        settings={"finetune": settings, "seed": cell.seed},
        inputs={
            "encoder": Input(f"pretrain/{replace(cell, objective=None)}", "model.*"),
            "dataset": Input(f"prepare/{cell.dataset}", IMAGES_AND_LABELS),
        },
        uses=OBJECTIVES.select(cell.objective)
        | architecture_of(params, cell)
        | augmentations_of(settings.augmentation),
    )


def _features(params: Params, dataset: str) -> Job:
    settings = params.adapt[dataset]
    # Both sides of a transfer need the same backbones and looks, so neither may leave one to a trial.
    pairs = [(name, each.source) for name, each in params.adapt.items() if each.source not in (None, name)]
    transfers = any(dataset in pair for pair in pairs)
    backbones = [each for each in settings.backbones if not (each.for_names and transfers)]
    features = settings.features.model_copy(update={"looks": []}) if transfers else settings.features
    inputs, outside, uses = _network_inputs(params, dataset, backbones)
    inputs = {"images": Input(f"prepare/{dataset}", CATALOGUE), **inputs}
    uses |= augmentations_of(settings.features.augmentation)
    values = {"backbones": backbones, "features": features}
    return make_job(params, "features", Cell(dataset), settings=values, inputs=inputs, outside=outside, uses=uses)


def _adapt(params: Params, dataset: str) -> Job:
    settings, cell = params.adapt[dataset], Cell(dataset)
    inputs = {"dataset": Input(f"prepare/{dataset}", CATALOGUE), "features": Input(f"features/{dataset}")}
    if settings.source not in (None, dataset):
        inputs["source"] = Input(f"features/{settings.source}")
        inputs["source images"] = Input(f"prepare/{settings.source}", CATALOGUE)
    # A public dataset's test images are never learnt from.
    refit = params.select.refit if dataset in params.folders else "never"
    shared = {"head": settings.head, "features": settings.features, "refit": refit}
    controls = {"shots": settings.shots, "draws": settings.draws}
    return make_job(params, "adapt", cell, settings=shared | controls, inputs=inputs)


def student_job(params: Params, dataset: str) -> Job:
    """It is skipped unless the dataset's entry under `adapt` names a student."""
    if not (student := params.adapt.get(dataset, AdaptSettings()).student):
        return make_job(params, "student", Cell(dataset), skipped=True)
    teacher = _adapt(params, dataset)
    inputs, outside, uses = _network_inputs(params, dataset, [student.network])
    settings = {name: teacher.settings[name] for name in ("head", "features", "refit")}
    settings |= {"student": student, "tests": bool(teacher.settings["shots"]), "backbones": [student.network]}
    inputs |= teacher.inputs | {"teacher": Input(teacher.name, "findings.npz")}
    uses |= augmentations_of(settings["features"].augmentation) | STAGES.select("adapt", "export")
    return make_job(params, "student", Cell(dataset), settings=settings, inputs=inputs, outside=outside, uses=uses)


def _network_inputs(
    params: Params, dataset: str, backbones: list[BackboneSettings]
) -> tuple[dict[str, Input], tuple[Path, ...], dict[str, Entry]]:
    """Gives the jobs, the local files and the architectures that those pretrained networks come from."""
    inputs, outside, uses = {}, list[Path](), dict[str, Entry]()
    for backbone in backbones:
        if backbone.name in params.methods:
            cell = Cell(params.adapt[dataset].source or dataset, backbone.name, seed=params.seeds[0])
            if skipped(params, "pretrain", cell):
                raise ActuneError(f"adapt.{dataset} needs pretrain/{cell}, which is skipped.")
            inputs[f"backbone {backbone.name}"] = Input(f"pretrain/{cell}", "model.*")
            uses |= architecture_of(params, cell)
        elif backbone.path:
            outside += model_files(backbone.path)
    return inputs, tuple(outside), uses
