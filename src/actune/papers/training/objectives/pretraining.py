"""Defines the self-supervised objective, for every pretraining method."""

import copy
import math
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from actune.data.views.feeds import FreshViews, ViewFeed
from actune.devices import full_precision
from actune.models.model import Model, make_head, on_views
from actune.papers.losses.base import Loss
from actune.papers.training import distributed
from actune.papers.training.compiling import Compiler
from actune.papers.training.objectives.base import Batch, LossAndTerms, Objective
from actune.papers.training.settings import PretrainSettings


class Prototypes(nn.Linear):
    """Gives an embedding's cosine with each of its rows."""

    def __init__(self, dim: int, count: int) -> None:
        super().__init__(dim, count, bias=False)

    def forward(self, embeddings: Tensor) -> Tensor:
        return F.linear(F.normalize(embeddings, dim=-1), F.normalize(self.weight))


class Pretraining(Objective):
    """Trains on the views from `feed`. `pairs` gives the cached ones, for a loss that looks at them all."""

    def __init__(
        self,
        network: Model,
        loss: Loss,
        settings: PretrainSettings,
        examples: np.ndarray,
        feed: ViewFeed,
        pairs: ViewFeed | None = None,
    ) -> None:
        super().__init__()
        self.loss, self.settings, self.feed, self.pairs = loss, settings, feed, pairs
        self.examples, self.apart = examples, settings.batch_norm == "per_view"
        self.student = nn.Sequential(
            network,
            make_head(network.width, settings.hidden_dim, settings.dim, settings.final_norm, settings.head_layers),
        )
        self.predictor = (
            make_head(settings.dim, settings.predictor_dim, settings.dim) if settings.predictor_dim else None
        )
        self.teacher = copy.deepcopy(self.student).requires_grad_(False) if settings.teacher_momentum else None
        self.prototypes = Prototypes(settings.dim, settings.prototypes) if settings.prototypes else nn.Identity()
        self.teachers_prototypes = copy.deepcopy(self.prototypes).requires_grad_(False)
        self.loss.expect(settings.prototypes or settings.dim)
        self.loss_of_views = Pretraining._loss_of_views

    @property
    def network(self) -> Model:
        return cast(Model, self.student[0])

    @property
    def head(self) -> nn.Module:
        return self.student[1]

    def use_compiler(self, compiler: Compiler) -> None:
        self.loss_of_views = compiler(Pretraining._loss_of_views)
        if isinstance(self.feed, FreshViews):
            self.feed.render = compiler(self.feed.render)

    def forward(self, batch: Batch) -> LossAndTerms:
        if self.pairs is not None and self.loss.needs_refresh(batch.step):
            self._refresh_loss(self.pairs, batch)
        own, count = distributed.shard(batch.indices), len(batch.indices)
        views = (
            self.feed.by_size(own, batch.epoch) if isinstance(self.feed, FreshViews) else [self.feed(own, batch.epoch)]
        )
        order = self.loss.draw_order(count, views[0].device)
        loss, self.last_embeddings = self.loss_of_views(self, views, count, order)
        return loss, self.loss.terms

    def _loss_of_views(self, views: list[Tensor], count: int, order: Tensor | None) -> tuple[Tensor, Tensor]:
        embeddings = self._embed(self.student, views, count)
        targets = [] if self.predictor is None else [self.prototypes(embeddings)]
        if self.teacher is not None:  # which sees no extra views
            targets = [self.teachers_prototypes(self._embed(self.teacher, [views[0][: self.settings.views]], count))]
        predictions = embeddings if self.predictor is None else on_views(self.predictor, embeddings, self.apart)
        return self.loss(self.prototypes(predictions), *targets, order=order), embeddings[0].detach()

    @torch.no_grad()
    def _refresh_loss(self, pairs: ViewFeed, batch: Batch) -> None:
        parts = np.array_split(
            np.random.default_rng(batch.step).permutation(self.examples), len(self.examples) // len(batch.indices)
        )
        embeddings = [
            self._embed(self.student, [pairs(distributed.shard(part), batch.epoch)], len(part)).float()
            for part in parts
        ]
        with full_precision(embeddings[0].device):
            self.loss.refresh(embeddings)
        torch.clear_autocast_cache()  # weights that were cast without gradients must not serve the training pass

    @torch.no_grad()
    def after_step(self, share_done: float) -> None:
        if self.teacher is not None:
            pull = (1 - self.settings.teacher_momentum) * (1 + math.cos(math.pi * share_done)) / 2
            teachers: list[Tensor] = [*self.teacher.parameters(), *self.teachers_prototypes.parameters()]
            torch._foreach_lerp_(teachers, [*self.student.parameters(), *self.prototypes.parameters()], pull)

    def _embed(self, model: nn.Sequential, views: list[Tensor], count: int) -> Tensor:
        """Embeds all `count` images, from this process's views of some. Those come as a tensor for each size."""
        network, head = model
        features = torch.cat([on_views(network, of_a_size, self.apart) for of_a_size in views])
        return on_views(head, distributed.gather(features, count), self.apart)
