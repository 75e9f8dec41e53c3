"""Makes an encoder: trained by a method, left untrained, taken from public weights, or borrowed from a source."""

import shutil
from typing import Any, cast

import torch

from actune.data.cache import open_cache
from actune.data.feeds import CachedViews, FreshViews, ViewFeed
from actune.data.imageset import open_images
from actune.data.settings import ViewSettings
from actune.losses.base import Loss
from actune.losses.table import make_loss
from actune.models.network import Network, make_head
from actune.models.store import save_head, save_network
from actune.models.weights import load_weights, locate_weights
from actune.training.loop import fit
from actune.training.pretraining import Pretraining, fit_batch_norm
from actune.training.settings import PretrainSettings
from actune.workflow.task import ARCHIVES, Task


def run(task: Task, **settings: Any) -> None:
    if "encoder" in task.job.inputs:
        shutil.copytree(
            task.input("encoder"), task.out, ignore=shutil.ignore_patterns("manifest.json"), dirs_exist_ok=True
        )
    else:
        _make_encoder(task, **settings)


def _make_encoder(task: Task, method: str, pretrain: PretrainSettings, views: ViewSettings, seed: int) -> None:
    device = task.start_torch()
    images = open_images(task.input("images"), "train")
    torch.manual_seed(seed)
    network = Network(pretrain.encoder, views.size or images.shape[1]).place(device)
    if name := pretrain.encoder.weights:
        load_weights(
            network, locate_weights(name, pretrain.encoder.architecture, ARCHIVES, task.workspace.params.download)
        )

    if method == "random":
        head = make_head(network.width, pretrain.hidden_dim, pretrain.dim).to(device)
        fit_batch_norm(network, head, images, seed)
        save_head(head, task.out)
    elif method != "pretrained":
        feed: ViewFeed = FreshViews(images, views, pretrain.views, seed, device)
        if pretrain.view_source == "cached":
            feed = CachedViews(open_cache(task.input("pairs"))[: pretrain.cached_rounds], pretrain.views, device)
        pairs = CachedViews(open_cache(task.input("pairs")), 2, device) if pretrain.loss.get("g") == "dataset" else None
        loss = cast(Loss, make_loss(method, **pretrain.loss))
        objective = Pretraining(network, loss, pretrain, len(images), feed, pairs).to(device)
        task.save_curves(fit(objective, pretrain, seed, task.checkpoint, task.on_epoch))
        save_head(objective.student[1], task.out)
    save_network(network, task.out)
