"""The cost of each kind of job: how much work its settings ask for, at the rates that the trials find."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch

from actune.classifier.distil import SHORTEST_EPOCH
from actune.classifier.teacher import MOST_GUESSED
from actune.data.datasets.registry import DATASETS
from actune.data.settings import FolderSettings
from actune.data.views.kinds import KINDS
from actune.models.backbones.opening import open_backbone
from actune.models.settings import EncoderSettings
from actune.papers.losses.registry import METHODS
from actune.papers.training.initial import BATCH_NORM_IMAGES
from actune.papers.training.monitors import KNN_BANK, KNN_QUERIES, knn_interval
from actune.papers.training.settings import FitSettings
from actune.workflow.estimating import trials
from actune.workflow.estimating.sizes import Sizes, prepare_job, training_images
from actune.workflow.planning.flat import flatten
from actune.workflow.planning.job import Job
from actune.workflow.results.pinned_weights import fetch_pinned_backbone

T = TypeVar("T")
TRAINING_COST = 5  # of a student's view, in frozen passes
OF_NO_COST: dict[str, Any] = {"epochs": 1, "lr": 1e-3, "weight_decay": 0.0}
OF_THE_PACE = {"optimizer", "precision", "activation_checkpointing", "whiten_first_layer"}


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    memory: float = 0  # bytes, beyond those of an idle process
    disk: float = 0
    views: float = 0  # that it trains on
    operations: float = 0  # of its training


class _Phase(NamedTuple):
    """Steps of training that are all alike."""

    make: trials.Recipe
    settings: FitSettings
    steps: int
    recipe: str  # all that decides an image's operations
    kind: str  # of work, which decides how fast they are


class Costs:
    """A method for each stage that can be estimated."""

    def __init__(self, jobs: dict[str, Job], sizes: dict[str, Sizes | None], device: torch.device) -> None:
        """`sizes` are by `prepare` job."""
        self.jobs, self.sizes, self.device = jobs, sizes, device
        self._tried: dict[str, Any] = {}

    def of(self, job: Job) -> Cost | None:
        rule = getattr(self, f"_{job.stage}", None)
        sizes = self._sizes(job) if rule else None
        return rule(job, sizes, **job.settings) if rule and sizes else None

    def _sizes(self, job: Job) -> Sizes | None:
        return self.sizes.get(prepare_job(self.jobs, job).name)

    def _try(self, trial: Callable[..., T], *arguments: Any) -> T:
        key = _key(trial.__name__, *arguments)
        if key not in self._tried:
            self._tried[key] = trial(*arguments, self.device)
        return self._tried[key]

    def _encoder(self, job: Job) -> tuple[EncoderSettings, int]:
        """That of a `pretrain` job, or of one that reads such a job; and its input size."""
        while "encoder" in job.inputs:
            job = self.jobs[job.inputs["encoder"].job]
        sizes = self._sizes(job)
        return _plain(job.settings["pretrain"].encoder), job.settings["views"].size or (sizes.side if sizes else 32)

    def _prepare(self, job: Job, sizes: Sizes, data: Any, source: Any, arrays: bool = True, **_: Any) -> Cost:
        """A public dataset's time is unknown, since its files may not be here yet."""
        seconds = (
            trials.decoding(Path(source.images).expanduser(), sizes.side)
            if isinstance(source, FolderSettings)
            else math.nan
        )
        if data.keep_shape:  # a public dataset's files are then stored once more, and a user's not at all
            files = {} if isinstance(source, FolderSettings) else DATASETS[job.dataset].files
            return Cost(seconds, disk=sum(file.size for file in files.values()))
        return Cost(seconds, disk=arrays * sizes.images * 3 * sizes.side**2)

    def _cache(self, job: Job, sizes: Sizes, views: Any, cache: Any, seed: int) -> Cost:
        count = cache.rounds * cache.views * sizes.train
        return Cost(
            count * self._try(trials.rendering, views, sizes.side), disk=count * 3 * (views.size or sizes.side) ** 2
        )

    def _pretrain(
        self, job: Job, sizes: Sizes, method: str = "", pretrain: Any = None, views: Any = None, seed: int = 0
    ) -> Cost:
        per_image, _, weights = self._try(trials.frozen_pass, *self._encoder(job))
        if not method or not METHODS[method].trains:
            return Cost(per_image * min(sizes.train, BATCH_NORM_IMAGES) * job.computes, weights, weights)
        cost = self._training(job, sizes)
        every, seconds = knn_interval(pretrain), 0.0
        if every:
            watched = min(sizes.labelled, KNN_BANK) + min(sizes.val or sizes.labelled // 4, KNN_QUERIES)
            seconds = math.ceil(pretrain.epochs / every) * per_image * watched
        snapshots = pretrain.epochs // pretrain.snapshot_every if pretrain.snapshot_every else 0
        count = sum(count for count, _ in pretrain.view_groups(views, sizes.side))
        disk = (3 + snapshots) * cost.disk  # with Adam's two moments
        return replace(cost, seconds=cost.seconds + seconds, disk=disk, views=count * cost.views)

    def operations(self, job: Job) -> float:
        """Counts those of a `pretrain` or `finetune` job's training, and times nothing."""
        sizes = self._sizes(job)
        assert sizes is not None
        return sum(
            each.steps * each.settings.batch_size * self._count(each).operations for each in self._phases(job, sizes)
        )

    def _phases(self, job: Job, sizes: Sizes) -> list[_Phase]:
        if not (images := training_images(job, sizes)):
            return []
        assert job.training is not None
        epochs, batch = job.training.epochs, max(2, min(job.training.batch_size, images))
        if job.stage == "pretrain":
            method, pretrain, views = (job.settings[name] for name in ("method", "pretrain", "views"))
            early = 2 * epochs // 3 if pretrain.early_size else 0
            parts = [(early, views.model_copy(update={"size": pretrain.early_size})), (epochs - early, views)]
            return [
                _pretraining(method, pretrain, own, sizes.side, batch, count * (images // batch))
                for count, own in parts
                if count
            ]
        settings: Any = job.training.model_copy(
            update=OF_NO_COST | {"batch_size": batch, "labels_per_class": None, "start_from_probe": False}
        )
        encoder, size = self._encoder(job)
        make = trials.finetuning(settings, encoder, size, sizes.side)
        recipe = [settings.model_copy(update={"batch_size": 2}), encoder, size]
        return [
            _Phase(
                make,
                settings,
                epochs * (images // batch),
                _key(*recipe),
                _key(job.stage, encoder, size, settings.objectives),
            )
        ]

    def _count(self, phase: _Phase) -> trials.Counted:
        if (key := f"counted {phase.recipe}") not in self._tried:
            self._tried[key] = trials.count_step(phase.make)
        counted: trials.Counted = self._tried[key]
        return counted

    def _training(self, job: Job, sizes: Sizes) -> Cost:
        return self._cost_of(self._phases(job, sizes))

    def _cost_of(self, phases: list[_Phase]) -> Cost:
        """Times one step for each kind of work. The other recipes of that kind differ by their operations."""
        total = Cost()
        for phase in phases:
            (operations, weights), batch = self._count(phase), phase.settings.batch_size
            own = operations * batch / phase.settings.processes
            if (key := _key(phase.kind, phase.settings.model_dump(include=OF_THE_PACE))) not in self._tried:
                self._tried[key] = trials.time_step(phase.make, phase.settings, self.device), own
            step, timed = self._tried[key]
            share = own / timed if timed else 1
            total = Cost(
                total.seconds + phase.steps * share * step.seconds,
                max(total.memory, share * step.activations + trials.COPIES_OF_WEIGHTS * weights),
                weights,
                total.views + phase.steps * batch,
                total.operations + phase.steps * batch * operations,
            )
        return total

    def _evaluate(self, job: Job, sizes: Sizes, evaluate: Any, **_: Any) -> Cost:
        per_image, width, weights = self._try(trials.frozen_pass, *self._encoder(job))
        queries = sizes.val + sizes.test
        encoded = sizes.labelled * (3 if evaluate.pair_readers else 1) + queries
        seconds = per_image * encoded
        for draws, count in [
            (1, sizes.labelled),
            *((evaluate.draws, min(sizes.labelled, n * sizes.classes)) for n in evaluate.shots),
        ]:
            if count and "linear" in evaluate.protocols:
                seconds += evaluate.linear_epochs * self._try(trials.probe_epoch, draws, count, width, sizes.classes)
            seconds += (
                sum("knn" in name for name in evaluate.protocols)
                * draws
                * count
                * queries
                * self._try(trials.knn_pair, width)
            )
        return Cost(seconds, weights + 4 * width * encoded)

    def _finetune(self, job: Job, sizes: Sizes, finetune: Any, seed: int) -> Cost:
        encoder, size = self._encoder(job)
        per_image, _, weights = self._try(trials.frozen_pass, encoder, size)
        scored = (
            (finetune.epochs + 1) * sizes.val
            + sizes.test
            + (1 + finetune.bound_draws) * min(finetune.bound_images, sizes.test)
        )
        cost = self._training(job, sizes)
        return replace(cost, seconds=cost.seconds + scored * per_image, disk=weights)

    def _features(self, job: Job, sizes: Sizes, backbones: Any, features: Any) -> Cost | None:
        if any(role.startswith("backbone ") for role in job.inputs):
            return None
        viewed, seconds, weights, width = min(sizes.images, features.view_images + sizes.labelled), 0.0, 0, 0
        for settings in (each for each in backbones if not each.for_names):  # nothing shows yet whether names help
            clean, view, its_weights, its_width = self._try(_backbone, settings, features.precision)
            seconds += sizes.images * clean + len(KINDS) * viewed * view
            weights, width = weights + its_weights, width + its_width
        stored = 2 * width * (sizes.images + len(KINDS) * viewed)
        return Cost(seconds, weights + stored, weights + stored)

    def _student(self, job: Job, sizes: Sizes, student: Any, **_: Any) -> Cost | None:
        if any(role.startswith("backbone ") for role in job.inputs):
            return None
        per_image, _view, weights, _width = self._try(_backbone, student.network, "float32")
        seen = student.epochs * student_views(student, sizes.train)
        return Cost(TRAINING_COST * seen * per_image, trials.COPIES_OF_WEIGHTS * weights, 2 * weights, seen)

    def _theory(
        self, job: Job, sizes: Sizes, study: Any, pretrain: Any, views: Any, seeds: list[int], **_: Any
    ) -> Cost | None:
        if job.label not in ("source_size", "view_strength"):  # the others train networks of their own
            return None
        steps = len(seeds) * len(study.values) * study.steps
        cost = self._cost_of([_pretraining("act", pretrain, views, sizes.side, pretrain.batch_size, steps)])
        return replace(cost, disk=0, views=pretrain.views * cost.views)


def _pretraining(method: str, settings: Any, views: Any, side: int, batch: int, steps: int) -> _Phase:
    changes = {"encoder": _plain(settings.encoder), "batch_size": batch, "source_size": None, "early_size": None}
    settings = settings.model_copy(update=OF_NO_COST | changes)
    recipe = settings.model_dump(exclude={"batch_size": True, "loss": {"weight"}})
    kind = _key(settings.encoder, views, side, settings.view_source)
    return _Phase(
        trials.pretraining(method, settings, views, side), settings, steps, _key(method, recipe, views, side), kind
    )


def student_views(student: Any, images: int) -> int:
    """Counts those of one epoch."""
    return int(max(SHORTEST_EPOCH, min(MOST_GUESSED, images)) * (2 if student.beta else 1))


def _plain(encoder: EncoderSettings) -> EncoderSettings:
    return encoder.model_copy(update={"mean": None, "std": None, "weights": None})


def _key(*values: Any) -> str:
    return json.dumps(flatten({"values": values}))


def _backbone(settings: Any, precision: str, device: torch.device) -> tuple[float, float, int, int]:
    """Seconds for a clean image and for a view, the bytes of its weights, and the number of its features."""
    backbone = open_backbone(settings, settings.path or fetch_pinned_backbone(settings.name))
    clean, view = (
        trials.backbone_pass(backbone, size, precision, device) for size in (backbone.size, backbone.view_size)
    )
    return clean, view, sum(each.nbytes for each in backbone.parameters()), sum(part.width for part in backbone.parts)
