"""Times the jobs' own code in short trials on noise. A trial is made once, however many jobs it serves."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from actune.data.decode import UnreadableImage, read_square
from actune.data.folders.finding import walk_images
from actune.data.imageset import ImageSet
from actune.data.settings import ViewSettings
from actune.data.views.feeds import FreshViews
from actune.devices import autocast, inference_dtype
from actune.models.backbones.base import Backbone
from actune.models.model import Model, new_encoder
from actune.models.settings import EncoderSettings
from actune.papers.evaluation.features import apply_frozen, images_at_once
from actune.papers.evaluation.knn import votes
from actune.papers.evaluation.linear import BATCH, fit_probes
from actune.papers.finetune import make_finetuning
from actune.papers.pretrain import make_pretraining
from actune.papers.training.loop import Trainer, plain_pass
from actune.papers.training.objectives.base import Batch, Objective
from actune.papers.training.settings import FinetuneSettings, FitSettings, PretrainSettings

SECONDS_A_TRIAL, SLOW_STEP = 0.3, 1
FIRST_BATCH = 4
DECODED = 30
COPIES_OF_WEIGHTS = 4  # themselves, their gradients, and Adam's two moments
Recipe = Callable[[int, torch.device], Objective]  # from the size of its only batch


class Step(NamedTuple):
    seconds: float
    activations: float  # bytes


class Counted(NamedTuple):
    operations: float  # for one image
    weights: int  # bytes


def noise(count: int, side: int, *views: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, *views, side, side, 3), dtype=np.uint8)


def seconds_of(call: Callable[[], object], device: torch.device, is_warm: bool = False) -> float:
    """Gives the mean time of `call`, after one call to warm up."""
    if not is_warm or device.type == "cuda":
        call()
    started, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < SECONDS_A_TRIAL:
        call()
        calls += 1
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return seconds / calls


def pretraining(method: str, settings: PretrainSettings, views: ViewSettings, side: int) -> Recipe:
    def make(batch: int, device: torch.device) -> Objective:
        rounds = [noise(batch, views.size or side, settings.views)]
        return make_pretraining(noise(batch, side), method, settings, views, 0, device, rounds=rounds)

    return make


def finetuning(settings: FinetuneSettings, encoder: EncoderSettings, size: int, side: int) -> Recipe:
    def make(batch: int, device: torch.device) -> Objective:
        data = ImageSet(noise(batch, side), np.arange(batch) % 2, ["a", "b"])
        return make_finetuning(
            new_encoder(encoder, size).place(device), settings.objectives[0], settings, data, None, 0
        )

    return make


def count_step(make: Recipe) -> Counted:
    """Counts the multiplications and additions in the matrix products and convolutions of both passes."""
    objective = make(FIRST_BATCH, torch.device("cpu"))
    for network in (module for module in objective.modules() if isinstance(module, Model)):
        network.training_pass = plain_pass
    with FlopCounterMode(display=False) as counter:
        objective.train()(Batch(np.arange(FIRST_BATCH), 0, 1))[0].backward()
    return Counted(counter.get_total_flops() / FIRST_BATCH, sum(each.nbytes for each in objective.parameters()))


def time_step(make: Recipe, settings: FitSettings, device: torch.device) -> Step:
    """Measures growing batches while steps are quick, and extends time and memory along a straight line from there."""
    wanted = max(2, settings.batch_size // settings.processes)
    batches, found = [min(FIRST_BATCH, wanted)], []
    while True:
        trial = settings.model_copy(update={"batch_size": batches[-1], "compile": "none", "accumulate": 1})
        found.append(_measure_step(Trainer(make(batches[-1], device), trial, 0), device))
        if batches[-1] == wanted:
            return found[-1]
        if len(found) > 1 and found[-1].seconds > SECONDS_A_TRIAL:
            growth = (np.array(found[-1]) - found[-2]).clip(min=0) / (batches[-1] - batches[-2])
            return Step(*(found[-1] + growth * (wanted - batches[-1])).tolist())
        batches.append(min(wanted, (4 if found[-1].seconds < SLOW_STEP else 2) * batches[-1]))


def _measure_step(trainer: Trainer, device: torch.device) -> Step:
    kept: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    def step() -> None:
        trainer.steps_done = 0  # so that the schedule never ends
        trainer.step()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        step()
    return Step(seconds_of(step, device, is_warm=True), sum(kept.values()))


def frozen_pass(encoder: EncoderSettings, size: int, device: torch.device) -> tuple[float, int, int]:
    """Gives the seconds for one image, the number of features, and the bytes of the weights."""
    network = new_encoder(encoder, size).place(device)
    images = noise(images_at_once(network), size)
    seconds = seconds_of(lambda: apply_frozen(network, images), device) / len(images)
    return seconds, network.width, sum(each.nbytes for each in network.parameters())


def decoding(folder: Path, side: int) -> float:
    """Estimates the seconds for all of a user's images, on one core, from an even sample of them."""
    names = list(walk_images(folder))
    sample, started = names[:: max(1, len(names) // DECODED)], time.perf_counter()
    for name in sample:
        with suppress(UnreadableImage):  # which the job reports
            read_square(folder / name, side)
    return (time.perf_counter() - started) * len(names) / max(1, len(sample))


def rendering(views: ViewSettings, side: int, device: torch.device) -> float:
    """Gives the seconds for one view."""
    count = max(8, 2**18 // side**2)
    feed = FreshViews(noise(count, side), views, 1, 0, device)
    return seconds_of(lambda: feed(np.arange(count), 0), device) / count


def probe_epoch(probes: int, count: int, width: int, classes: int, device: torch.device) -> float:
    tried = min(count, 4 * BATCH)
    features = torch.randn(probes, tried, width, device=device)
    labels = torch.zeros(probes, tried, dtype=torch.long, device=device)
    return seconds_of(lambda: fit_probes(features, labels, classes, 4), device) / 4 * count / tried


def knn_pair(width: int, device: torch.device) -> float:
    """Gives the seconds for one query against one neighbour."""
    features = torch.randn(2000, width, device=device)
    labels = torch.zeros(len(features), dtype=torch.long, device=device)
    return seconds_of(lambda: votes(features, labels, features, 1), device) / len(features) ** 2


@torch.no_grad()
def backbone_pass(backbone: Backbone, size: int, precision: str, device: torch.device) -> float:
    """Gives the seconds for one image."""
    backbone.to(device)
    images = torch.rand(64 if device.type == "cuda" else 8, 3, size, size, device=device)
    with autocast(device, inference_dtype(precision, device)):
        return seconds_of(lambda: backbone.encode(images), device) / len(images)
