"""Extracts a frozen encoder's features, once for all protocols and shots."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.data.imageset import ImageSet, temporary_array
from actune.data.views.feeds import clean_images
from actune.data.whole_pictures import Squares
from actune.devices import pixels_at_once
from actune.errors import ActuneError
from actune.models.model import Model
from actune.papers.losses.whitening import apply_factor, whitening_factor

READOUT_FIT_IMAGES = 10_000
LARGEST_IN_MEMORY = 2**27  # bytes


@dataclass(frozen=True)
class Features:
    clean: Tensor  # (N, features): the encoder on unaugmented images
    labels: Tensor
    embedded: Tensor | None = None  # (views, N, dim): f on cached views, or on the clean image alone

    def __len__(self) -> int:
        return len(self.labels)


def allocate(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Makes room for features: in a mapped file when there are many, so that they need not fit in memory."""
    if device.type == "cpu" and 4 * math.prod(shape) > LARGEST_IN_MEMORY:
        return torch.from_numpy(temporary_array(shape, np.float32))
    return torch.empty(shape, device=device)


@torch.no_grad()
def apply_frozen(
    network: Model,
    images: Squares,
    indices: np.ndarray | None = None,
    then: Callable[[Tensor], Tensor] = lambda features: features,
    out: Tensor | None = None,
) -> Tensor:
    """Gives the encoder's features of every image, passed through `then`. The network is left as it was."""
    indices = np.arange(len(images)) if indices is None else indices
    device, was_training = network.device, network.training
    network.eval()
    if out is None:
        out = allocate((len(indices), then(torch.zeros(0, network.width, device=device)).shape[1]), device)
    done = 0
    for rows, values in in_batches(
        indices, images_at_once(network), lambda rows: then(network.features(clean_images(images, rows, device)))
    ):
        out[done : done + len(rows)] = values
        done += len(rows)
    network.train(was_training)
    return out


def images_at_once(network: Model) -> int:
    return max(8, pixels_at_once(network.device, on_cpu=2**17) // network.input_size**2)


def in_batches(
    indices: np.ndarray, at_once: int, compute: Callable[[np.ndarray], Tensor]
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yields each batch of `indices` with its finite outputs. Batches are halved until the GPU has room for them."""
    done = 0
    while done < len(indices):
        rows = indices[done : done + at_once]
        try:
            values = compute(rows)
        except torch.OutOfMemoryError:
            if len(rows) == 1:
                raise ActuneError("The GPU has no room even for one image. Is another program using it?") from None
            at_once = len(rows) // 2
            continue
        if not values.isfinite().all():
            raise ActuneError("The network's outputs are not finite: its weights are damaged, or training diverged.")
        yield rows, values
        done += len(rows)


def drawn(values: Tensor, rows: Tensor) -> Tensor:
    """Gives `values[rows]` for ascending rows (..., n), without a copy when they are all there are."""
    return values.expand(*rows.shape[:-1], *values.shape) if rows.shape[-1] == len(values) else values[rows]


def fit_readout(kind: str, embeddings: Tensor) -> Callable[[Tensor], Tensor]:
    """Gives what the loss did to a batch, as a fixed function fitted to `embeddings` (rows, dim) without labels."""
    if kind == "raw":
        return lambda values: values
    if kind == "unit":
        return lambda values: F.normalize(values, dim=-1)
    mean, deviation = embeddings.mean(0), embeddings.std(0).clamp(min=1e-6)
    if kind == "standardise":
        return lambda values: (values - mean) / deviation
    factor = whitening_factor((embeddings - mean).double())[0].float()
    return lambda values: F.normalize(apply_factor(values - mean, factor), dim=-1)


def top1(scores: Tensor, labels: Tensor) -> float:
    """Gives the accuracy in percent. Ties go to the lowest class index."""
    return 100 * int((scores.argmax(-1) == labels).sum()) / len(labels)


def top5(scores: Tensor, labels: Tensor) -> float:
    """Gives the percentage of rows whose label is among the five highest scores."""
    best = scores.argsort(dim=-1, descending=True, stable=True)[:, :5]
    return 100 * int((best == labels[:, None]).sum()) / len(labels)


def accuracy(classifier: Model, data: ImageSet) -> float:
    return top1(apply_frozen(classifier, data.images, then=classifier.fc).cpu(), torch.from_numpy(data.labels))
