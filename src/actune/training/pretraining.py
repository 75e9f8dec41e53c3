"""The self-supervised objective, for every method in the table."""

import copy
import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from actune.data.feeds import CachedViews, FreshViews, ViewFeed
from actune.data.settings import ViewSettings
from actune.devices import full_precision
from actune.evaluation.rank import effective_rank
from actune.losses.base import Loss
from actune.losses.table import make_loss
from actune.models.network import Network, make_head, on_views
from actune.progress import log
from actune.training import team
from actune.training.initial import whiten_first_layer
from actune.training.loop import Batch, Objective
from actune.training.settings import PretrainSettings

COLLAPSED_RANK = 3
COLLAPSED_SPREAD = 0.02


class Pretraining(Objective):
    """`feed` gives the views to train on; `pairs` gives the cached ones that `g: dataset` reads."""

    def __init__(
        self,
        network: Network,
        loss: Loss,
        settings: PretrainSettings,
        images: int,
        feed: ViewFeed,
        pairs: ViewFeed | None = None,
    ) -> None:
        super().__init__()
        self.loss, self.settings, self.feed, self.pairs = loss, settings, feed, pairs
        self.examples = np.arange(images)
        self.student = nn.Sequential(
            network, make_head(network.width, settings.hidden_dim, settings.dim, settings.final_norm)
        )
        self.predictor = (
            make_head(settings.dim, settings.predictor_dim, settings.dim) if settings.predictor_dim else None
        )
        self.teacher = copy.deepcopy(self.student).requires_grad_(False) if settings.teacher_momentum else None
        self.last_embeddings = torch.empty(0)

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        if self.pairs is not None and batch.step % self.settings.loss["refresh_steps"] == 0:
            self._refresh_adversary(self.pairs, batch)
        views, count = self.feed(team.shard(batch.indices), batch.epoch), len(batch.indices)
        embeddings = _embed(self.student, views, count)
        self.last_embeddings = embeddings[0].detach()
        if self.predictor is None:
            return self.loss(embeddings), self.loss.terms
        targets = embeddings if self.teacher is None else _embed(self.teacher, views, count)
        return self.loss(on_views(self.predictor, embeddings), targets), self.loss.terms

    @torch.no_grad()
    def _refresh_adversary(self, pairs: ViewFeed, batch: Batch) -> None:
        parts = np.array_split(
            np.random.default_rng(batch.step).permutation(self.examples), len(self.examples) // len(batch.indices)
        )
        embeddings = [_embed(self.student, pairs(team.shard(part), batch.epoch), len(part)).float() for part in parts]
        with full_precision(embeddings[0].device):
            self.loss.refresh(embeddings)  # type: ignore[operator]
        torch.clear_autocast_cache()  # weights that were cast without gradients must not serve the training pass

    @torch.no_grad()
    def after_step(self, share_done: float) -> None:
        if self.teacher is not None:
            pull = (1 - self.settings.teacher_momentum) * (1 + math.cos(math.pi * share_done)) / 2
            for teacher, student in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
                teacher.lerp_(student, pull)

    def after_epoch(self, epoch: int) -> dict[str, float]:
        embeddings = self.last_embeddings.float()
        rank = effective_rank(embeddings)
        # Small whether the embeddings gather at a far point or shrink towards zero.
        spread = float(embeddings.var(0).mean().sqrt() / embeddings.square().mean().sqrt().clamp(min=1))
        collapsing = rank < min(COLLAPSED_RANK, min(embeddings.shape) / 2) or spread < COLLAPSED_SPREAD
        if collapsing:
            log.warning(
                "epoch %d: the embeddings are collapsing (effective rank %.1f, relative spread %.3f)",
                epoch + 1,
                rank,
                spread,
            )
        return {"effective_rank": rank, "collapsing": float(collapsing)}


def _embed(model: nn.Sequential, views: Tensor, count: int) -> Tensor:
    """Embeddings of all `count` images, from this process's views of some."""
    network, head = model
    return on_views(head, team.gather(on_views(network, views), count))


def make_pretraining(
    network: Network,
    method: str,
    settings: PretrainSettings,
    images: np.ndarray,
    recipe: ViewSettings,
    seed: int,
    rounds: Sequence[np.ndarray] = (),
) -> Pretraining:
    """`rounds` is the pair cache, for settings that read it."""
    device = network.mean.device
    if settings.whiten_first_layer:
        whiten_first_layer(network, images, seed)
    feed: ViewFeed
    if settings.view_source == "cached":
        feed = CachedViews(rounds, settings.views, device)
    else:
        early = (settings.early_size, 2 * settings.epochs // 3) if settings.early_size else None
        feed = FreshViews(images, recipe, settings.views, seed, device, early)
    pairs = CachedViews(rounds, 2, device) if settings.loss.get("g") == "dataset" else None
    loss = cast(Loss, make_loss(method, **settings.loss))
    return Pretraining(network, loss, settings, len(images), feed, pairs).to(device)
