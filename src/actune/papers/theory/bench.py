"""Holds what the studies share: their data, short trainings, and the error of ACT's templates."""

import math
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from actune.data.imageset import ImageSet
from actune.data.settings import ViewSettings
from actune.data.whole_pictures import Squares
from actune.papers.evaluate import evaluate
from actune.papers.evaluation.settings import EvaluateSettings
from actune.papers.losses.registry import METHODS
from actune.papers.pairs import temporary_pairs
from actune.papers.pretrain import make_pretraining
from actune.papers.theory.settings import TheorySettings
from actune.papers.training.loop import Trainer
from actune.papers.training.objectives.pretraining import Pretraining
from actune.papers.training.settings import PretrainSettings

ERROR = "test error of templates, %"


class Measured(NamedTuple):
    panel: str  # what was measured
    series: str
    value: float


@dataclass(frozen=True)
class Bench:
    datasets: dict[str, dict[str, ImageSet]]  # the first is the source
    settings: TheorySettings
    pretrain: PretrainSettings
    views: ViewSettings
    seed: int
    device: torch.device

    @property
    def source(self) -> dict[str, ImageSet]:
        return next(iter(self.datasets.values()))

    def with_views(self, **changes: Any) -> "Bench":
        return replace(self, views=self.views.model_copy(update=changes))

    def train(self, method: str, **changes: Any) -> Pretraining:
        """Trains for the same number of steps however many images there are, so that only their number varies."""
        assert self.settings.steps is not None
        images, settings = self.source["train"].images, self.pretrain.model_copy(update=changes)
        steps_per_epoch = max(1, (settings.source_size or len(images)) // settings.batch_size)
        settings = settings.model_copy(update={"epochs": math.ceil(self.settings.steps / steps_per_epoch)})
        rounds = [self.pairs(images, settings.views)] if settings.view_source == "cached" else []
        objective = make_pretraining(images, method, settings, self.views, self.seed, self.device, rounds=rounds)
        trainer = Trainer(objective, settings, self.seed)
        for _ in range(self.settings.steps):
            trainer.step()
        trainer.require_finite(None, weights_too=True)
        return objective.eval()

    def pairs(self, images: Squares, views: int = 2) -> np.ndarray:
        return temporary_pairs(images, self.views, views, self.seed, self.device)

    def errors(
        self, trained: Pretraining, method: str, target: dict[str, ImageSet], shots: list[int]
    ) -> dict[int | None, float]:
        """Gives the templates' error by labels per class, as the mean over draws. None stands for all labels."""
        settings, pairs = EvaluateSettings(protocols=["template"], shots=shots), self.pairs(target["train"].images)
        readout = METHODS[method].readout
        rows = evaluate(trained.network, target, settings, self.seed, head=trained.head, readout=readout, pairs=pairs)
        scored = [row for row in rows if row.metric == "top1"]
        return {count: 100 - fmean(row.value for row in scored if row.shots == count) for count in [None, *shots]}
