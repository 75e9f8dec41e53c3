"""Makes an encoder, or copies the one that was made on a source dataset."""

import shutil
from typing import Any

from actune.data.imageset import open_images, window_of
from actune.data.settings import ViewSettings
from actune.data.views.cache import open_cache
from actune.training.settings import PretrainSettings
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_curves


def run(task: Task, **settings: Any) -> None:
    if "encoder" in task.inputs:
        shutil.copytree(
            task.input("encoder"), task.out, ignore=shutil.ignore_patterns("manifest.json"), dirs_exist_ok=True
        )
    else:
        _make_encoder(task, **settings)


def _make_encoder(task: Task, method: str, pretrain: PretrainSettings, views: ViewSettings, seed: int) -> None:
    # Here, since a copy needs no torch.
    from actune.models.store import save_head, save_network
    from actune.procedures import pretrain as procedure
    from actune.training import distributed

    encoder = procedure.pretrain(
        open_images(task.input("images"), "train"),
        method,
        pretrain,
        views,
        seed,
        task.start_torch(),
        weights=task.weights,
        rounds=open_cache(task.input("pairs")),
        checkpoint=task.checkpoint,
        on_epoch=task.on_epoch,
    )
    if distributed.rank():
        return
    save_network(encoder.network, task.out, window_of(task.input("images")))
    if encoder.head is not None:
        save_head(encoder.head, task.out)
    if encoder.history:
        save_curves(encoder.history, task.out)
