"""A model over any number of images, a batch at a time, through the decoder that training used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from actune.data.decode import UnreadableImage
from actune.data.folders.finding import PassedOver, can_list, find_images
from actune.data.given import as_picture
from actune.data.views.feeds import clean_images
from actune.devices import choose_device, use_true_float32
from actune.errors import ActuneError
from actune.models.model import Model
from actune.models.store import load
from actune.papers.evaluation.features import images_at_once, in_batches
from actune.progress import console, printable

BATCH = 64
NOVEL_ABOVE = 1


class Outputs(NamedTuple):
    """A row for each image. What the model does not give has no columns."""

    features: np.ndarray
    probabilities: np.ndarray
    novelty: np.ndarray


Batches = Iterator[tuple[list[Any], Outputs]]  # the images that could be read, as they were given


def load_for_use(folder: Path) -> Model:
    use_true_float32()
    return load(folder).place(choose_device("auto"))


def listed_images(paths: list[Path]) -> list[Path]:
    """Gives the files, and the images in the folders. It says what it has passed over."""
    passed_over = PassedOver()

    def expand(path: Path) -> Iterable[Path]:
        if not can_list(path):
            return [path]
        return (path / name for name in find_images(path, lambda name, why: passed_over.add(str(path / name), why)))

    files = [file for path in paths for file in expand(path)]
    for line in passed_over.lines():
        console.print(printable(line), style="yellow")
    if not files:
        raise ActuneError(f"There are no images in {', '.join(map(str, paths))}.")
    return files


def _refuse(error: UnreadableImage) -> None:
    raise error


def run_in_batches(
    network: Model, images: Iterable[Any], on_unreadable: Callable[[UnreadableImage], None] = _refuse
) -> Batches:
    def read(numbered: tuple[int, Any]) -> np.ndarray | UnreadableImage:
        try:
            return network.as_input(as_picture(numbered[1], numbered[0], network.decoding).rgb(network.window))
        except UnreadableImage as error:
            return error

    waiting = enumerate(images)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        while batch := list(islice(waiting, 1 if network.takes_own_size else BATCH)):
            readable, pixels = [], []
            for (_, image), outcome in zip(batch, pool.map(read, batch), strict=True):
                if isinstance(outcome, UnreadableImage):
                    on_unreadable(outcome)
                else:
                    readable.append(image)
                    pixels.append(outcome)
            if readable:
                yield readable, _apply(network, np.stack(pixels))


def run_on_all(network: Model, images: Sequence[Any]) -> Outputs:
    """For callers who count on one row out for each image in."""
    if not len(images):
        raise ActuneError("There are no images.")
    batches = [outputs for _, outputs in run_in_batches(network, images)]
    return Outputs(*map(np.concatenate, zip(*batches, strict=True)))


@torch.no_grad()
def _apply(network: Model, pixels: np.ndarray) -> Outputs:
    def compute(rows: np.ndarray) -> torch.Tensor:
        return network.features_and_novelty(clean_images(pixels, rows, network.device))

    joined = torch.cat([values for _, values in in_batches(np.arange(len(pixels)), images_at_once(network), compute)])
    features, novelty = joined[:, : network.width], joined[:, network.width :]
    probabilities = features[:, :0]
    if isinstance(network.fc, nn.Linear):  # in float32, this narrow product's rounding depends on an image's row
        logits = F.linear(features.double(), network.fc.weight.double(), network.fc.bias.double())
        probabilities = (logits.softmax(1) if network.thresholds is None else logits.sigmoid()).float()
    return Outputs(*(values.cpu().numpy() for values in (features, probabilities, novelty)))
