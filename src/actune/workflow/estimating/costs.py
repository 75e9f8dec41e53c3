"""The cost of each kind of job: how much work its settings ask for, at the rates that the trials find."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from actune.data.settings import FolderSettings
from actune.data.views.kinds import KINDS
from actune.models.backbones.opening import open_backbone
from actune.models.settings import EncoderSettings
from actune.papers.losses.registry import METHODS
from actune.papers.training.initial import BATCH_NORM_IMAGES
from actune.papers.training.monitors import KNN_BANK, KNN_QUERIES, knn_interval
from actune.workflow.estimating import trials
from actune.workflow.estimating.sizes import Sizes
from actune.workflow.planning.flat import flatten
from actune.workflow.planning.job import Job
from actune.workflow.results.pinned_weights import fetch_pinned_backbone

T = TypeVar("T")
TUNING_COST = 8  # of an image in an epoch, in forward passes: two views, forwards and backwards


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    memory: float = 0  # bytes, beyond those of an idle process
    disk: float = 0
    views: float = 0  # that it trains on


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
        if job.stage == "prepare":
            return self.sizes[job.name]
        sources = [self.jobs[source.job] for source in job.inputs.values()]
        return self._sizes(next((each for each in sources if each.stage == "prepare"), sources[0]))

    def _try(self, trial: Callable[..., T], *arguments: Any) -> T:
        key = json.dumps(flatten({trial.__name__: list(arguments)}))
        if key not in self._tried:
            self._tried[key] = trial(*arguments, self.device)
        return self._tried[key]

    def _encoder(self, job: Job) -> tuple[EncoderSettings, int]:
        """That of a `pretrain` job, or of one that reads such a job; and its input size."""
        while "encoder" in job.inputs:
            job = self.jobs[job.inputs["encoder"].job]
        sizes = self._sizes(job)
        return job.settings["pretrain"].encoder, job.settings["views"].size or (sizes.side if sizes else 32)

    def _prepare(self, job: Job, sizes: Sizes, data: Any, source: Any, arrays: bool = True, **_: Any) -> Cost:
        """A public dataset's time is unknown, since its files may not be here yet."""
        seconds = (
            trials.decoding(Path(source.images).expanduser(), sizes.side)
            if isinstance(source, FolderSettings)
            else math.nan
        )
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
        images = pretrain.source_size or sizes.train
        pretrain = pretrain.model_copy(update={"batch_size": max(2, min(pretrain.batch_size, images))})
        step = self._try(trials.pretraining_step, method, pretrain, views, sizes.side)
        early_epochs, seconds = 2 * pretrain.epochs // 3 if pretrain.early_size else 0, 0.0
        if early_epochs:
            small = views.model_copy(update={"size": pretrain.early_size})
            seconds = early_epochs * self._try(trials.pretraining_step, method, pretrain, small, sizes.side).seconds
        steps = images // pretrain.batch_size
        seconds = steps * (seconds + (pretrain.epochs - early_epochs) * step.seconds)
        every = knn_interval(pretrain)
        if every and sizes.val:
            seconds += (
                math.ceil(pretrain.epochs / every)
                * per_image
                * (min(sizes.labelled, KNN_BANK) + min(sizes.val, KNN_QUERIES))
            )
        snapshots = pretrain.epochs // pretrain.snapshot_every if pretrain.snapshot_every else 0
        seen = steps * pretrain.epochs * pretrain.batch_size * pretrain.views
        return Cost(seconds, step.memory, (3 + snapshots) * step.weights, seen)  # with Adam's two moments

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
        images = min(sizes.labelled, (finetune.labels_per_class or sizes.labelled) * sizes.classes)
        finetune = finetune.model_copy(update={"batch_size": max(2, min(finetune.batch_size, images))})
        step = self._try(trials.finetuning_step, finetune, encoder, size, sizes.side)
        steps = finetune.epochs * (images // finetune.batch_size)
        scored = (
            (finetune.epochs + 1) * sizes.val
            + sizes.test
            + (1 + finetune.bound_draws) * min(finetune.bound_images, sizes.test)
        )
        return Cost(steps * step.seconds + scored * per_image, step.memory, weights, steps * finetune.batch_size)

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

    def _tune(self, job: Job, sizes: Sizes, tune: Any, features: Any, **_: Any) -> Cost | None:
        source = self.jobs[job.inputs["features"].job]
        if not (encoding := self.of(source)):
            return None
        precision = "auto" if tune.precision == "bfloat16" else "float32"
        clean, view, weights, _width = self._try(_backbone, source.backbones[0], precision)
        images = tune.epochs * min(sizes.train, features.view_images)
        seconds = TUNING_COST * images * (clean if tune.full_size else view) + encoding.seconds
        return Cost(seconds, encoding.memory + trials.COPIES_OF_WEIGHTS * weights, weights, 2 * images)

    def _theory(
        self, job: Job, sizes: Sizes, study: Any, pretrain: Any, views: Any, seeds: list[int], **_: Any
    ) -> Cost | None:
        if job.label not in ("source_size", "view_strength"):  # the others train networks of their own
            return None
        step = self._try(trials.pretraining_step, "act", pretrain, views, sizes.side)
        steps = len(seeds) * len(study.values) * study.steps
        return Cost(steps * step.seconds, step.memory, views=steps * pretrain.batch_size * pretrain.views)


def _backbone(settings: Any, precision: str, device: torch.device) -> tuple[float, float, int, int]:
    """Seconds for a clean image and for a view, the bytes of its weights, and the number of its features."""
    backbone = open_backbone(settings, settings.path or fetch_pinned_backbone(settings.name))
    clean, view = (
        trials.backbone_pass(backbone, size, precision, device) for size in (backbone.size, backbone.view_size)
    )
    return clean, view, sum(each.nbytes for each in backbone.parameters()), sum(part.width for part in backbone.parts)
