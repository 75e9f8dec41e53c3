"""Makes an encoder: trained by a method, left untrained, or taken from published weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from actune.data.settings import ViewSettings
from actune.data.views.feeds import CachedViews, FreshViews, ViewFeed
from actune.data.whole_pictures import Squares
from actune.errors import ActuneError
from actune.models.model import Model, make_head, new_encoder
from actune.models.weights import load_weights
from actune.papers.losses.registry import METHODS, make_loss
from actune.papers.training.continuing import Finished
from actune.papers.training.initial import fit_batch_norm, whiten_first_layer
from actune.papers.training.loop import History, fit
from actune.papers.training.monitors import PRETRAINING_MONITORS, Monitor
from actune.papers.training.objectives.pretraining import Pretraining
from actune.papers.training.settings import PretrainSettings


@dataclass(frozen=True)
class Encoder:
    network: Model
    head: nn.Module | None = None  # published weights come without one
    history: History = field(default_factory=list)
    finished: Finished | None = None  # if it was trained


def pretrain(
    images: Squares,
    method: str,
    settings: PretrainSettings,
    views: ViewSettings,
    seed: int,
    device: torch.device,
    *,
    weights: Path | None = None,
    rounds: Sequence[np.ndarray] = (),
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
    monitors: Sequence[Monitor] = (),
    continues: Finished | None = None,
) -> Encoder:
    """Makes an encoder from uint8 (N, H, W, 3). `weights` is a file to start from, and `rounds` is the pair cache."""
    if METHODS[method].trains:
        objective = make_pretraining(images, method, settings, views, seed, device, weights=weights, rounds=rounds)
        ended: list[Finished] = []
        monitors = [*PRETRAINING_MONITORS, *monitors]
        history = fit(
            objective, settings, seed, checkpoint, on_epoch, monitors, continues=continues, on_end=ended.append
        )
        return Encoder(objective.network, objective.head, history, ended[0])
    network = _new_network(settings, views.size or images.shape[1], seed, device, weights)
    if weights:
        return Encoder(network)
    head = make_head(network.width, settings.hidden_dim, settings.dim, layers=settings.head_layers).to(device)
    fit_batch_norm(network, head, images, seed)
    return Encoder(network, head)


def make_pretraining(
    images: Squares,
    method: str,
    settings: PretrainSettings,
    views: ViewSettings,
    seed: int,
    device: torch.device,
    *,
    weights: Path | None = None,
    rounds: Sequence[np.ndarray] = (),
) -> Pretraining:
    """Builds what `pretrain` optimises, for callers that take the steps themselves."""
    network = _new_network(settings, views.size or images.shape[1], seed, device, weights)
    examples = np.arange(len(images))
    if settings.source_size:  # a larger sample holds the smaller ones
        if settings.source_size > len(images):
            raise ActuneError(
                f"pretrain.source_size is {settings.source_size:,}, and there are {len(images):,} training images."
            )
        examples = np.sort(np.random.default_rng(seed).permutation(examples)[: settings.source_size])
    if settings.whiten_first_layer:
        whiten_first_layer(network, images, seed, examples)
    feed: ViewFeed
    if settings.view_source == "cached":
        feed = CachedViews(rounds, settings.views, device)
    else:
        early = (settings.early_size, 2 * settings.epochs // 3) if settings.early_size else None
        groups = settings.view_groups(views, images.shape[1])
        _check_sizes(network, {recipe.size or images.shape[1] for _, recipe in groups} - {network.input_size})
        feed = FreshViews(images, views, groups, seed, device, early)
    loss = make_loss(method, **settings.loss)
    pairs = CachedViews(rounds, 2, device) if METHODS[method].schema(**settings.loss).reads_pairs else None
    return Pretraining(network, loss, settings, examples, feed, pairs).to(device)


@torch.no_grad()
def _check_sizes(network: Model, sizes: set[int]) -> None:
    for size in sizes:
        try:
            network.backbone.eval()(torch.zeros(1, 3, size, size, device=network.device))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise ActuneError(
                f"The encoder does not take extra_views of {size} pixels: {error} A transformer of timm's needs "
                "`encoder.options: {dynamic_img_size: true}`, and a size of whole patches."
            ) from None
        network.backbone.train()


def _new_network(settings: PretrainSettings, side: int, seed: int, device: torch.device, weights: Path | None) -> Model:
    torch.manual_seed(seed)
    network = new_encoder(settings.encoder, side).place(device)
    if weights:
        load_weights(network, weights)
    return network
