"""What `pretrain` loads and saves beside training: the run that it continues, its monitors' images, and snapshots."""

from pathlib import Path

from torch import nn

from actune.data.imageset import decoding_of, open_splits
from actune.models.model import Model
from actune.models.store import load, load_head, save_head, save_network
from actune.papers.training import distributed
from actune.papers.training.continuing import Finished, load_continuing
from actune.papers.training.monitors import Monitor, knn_interval, snapshots, watch_knn
from actune.papers.training.settings import PretrainSettings
from actune.workflow.results.scores import read_curves


def save_encoder(network: Model, head: nn.Module | None, dataset: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_network(network, folder, decoding_of(dataset))
    if head is not None:
        save_head(head, folder)


def read_finished(folder: Path) -> Finished:
    weights, moments = load_continuing(folder)
    student = nn.Sequential(load(folder), load_head(folder))
    return Finished(read_curves(folder), weights | student.state_dict(prefix="student."), moments)


def make_monitors(dataset: Path, settings: PretrainSettings, earlier_epochs: int, folder: Path) -> list[Monitor]:
    """`folder` is for the snapshots."""
    splits, monitors = open_splits(dataset), []
    every = knn_interval(settings)
    if every and len(splits["train"].labelled):
        monitors.append(watch_knn(splits["train"], splits["val"], every, earlier_epochs + settings.epochs))
    if settings.snapshot_every and not distributed.rank():
        monitors.append(
            snapshots(
                settings.snapshot_every,
                lambda network, head, epoch: save_encoder(network, head, dataset, folder / f"epoch-{epoch}"),
            )
        )
    return monitors
