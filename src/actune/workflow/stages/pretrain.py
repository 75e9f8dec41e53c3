"""Makes an encoder: trained by a method, left untrained, taken from public weights, or borrowed from a source."""

import shutil
from typing import Any

import torch

from actune.data.cache import open_cache
from actune.data.imageset import open_images
from actune.data.settings import ViewSettings
from actune.models.network import Network, make_head
from actune.models.store import save_head, save_network
from actune.models.weights import load_weights, locate_weights
from actune.training import team
from actune.training.initial import fit_batch_norm
from actune.training.loop import fit
from actune.training.pretraining import make_pretraining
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
        rounds = open_cache(task.input("pairs"))
        objective = make_pretraining(network, method, pretrain, images, views, seed, rounds)
        history = fit(objective, pretrain, seed, task.checkpoint, task.on_epoch)
        if team.rank():
            return
        task.save_curves(history)
        save_head(objective.student[1], task.out)
    save_network(network, task.out)
