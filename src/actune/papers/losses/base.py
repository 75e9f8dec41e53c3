"""Holds what all losses on embeddings share."""

from collections.abc import Iterable
from itertools import combinations

import torch
from torch import Tensor, nn

from actune.devices import full_precision, to_device
from actune.errors import ActuneError


class Loss(nn.Module):
    """Turns embeddings into a scalar. Subclasses write `compute`, which always runs in at least float32."""

    shuffles = False  # whether `compute` wants the images in a random order

    def __init__(self) -> None:
        super().__init__()
        self.terms: dict[str, Tensor] = {}  # named parts of the last value, for the training curves

    def forward(self, embeddings: Tensor, *targets: Tensor, order: Tensor | None = None) -> Tensor:
        """Computes the loss. A compiled caller cannot ask the host's generator, so it brings `draw_order`'s `order`."""
        if embeddings.ndim != 3 or min(embeddings.shape[:2]) < 2:
            raise ActuneError(
                f"A loss takes (views, images, dim), with at least 2 views and 2 images, not {tuple(embeddings.shape)}."
            )
        dtype = torch.promote_types(embeddings.dtype, torch.float32)
        tensors = [tensor.to(dtype) for tensor in (embeddings, *targets)]
        if order is None:
            order = self.draw_order(embeddings.shape[1], embeddings.device)
        if order is not None:
            tensors = [tensor[:, order] for tensor in tensors]
        self.terms = {}
        with full_precision(embeddings.device):
            return self.compute(*tensors)

    def draw_order(self, images: int, device: torch.device) -> Tensor | None:
        return to_device(torch.randperm(images), device) if self.shuffles else None

    def expect(self, width: int) -> None:
        """Lets a loss that keeps a state give it its size, before a checkpoint is loaded into it."""

    def needs_refresh(self, step: int) -> bool:
        """Says whether to call `refresh` before this step."""
        return False

    def refresh(self, batches: Iterable[Tensor]) -> None:
        """Shows the loss the embeddings of the whole dataset, in batches (views, images, dim)."""

    def compute(self, embeddings: Tensor) -> Tensor:
        raise NotImplementedError


def pairs(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """Gives the first and the second view of each of the V(V-1)/2 pairs: twice (pairs, images, dim)."""
    first, second = zip(*combinations(embeddings.unbind(), 2), strict=True)
    return torch.stack(first), torch.stack(second)


def alignment(embeddings: Tensor) -> Tensor:
    """Gives the mean squared distance between two views of an image."""
    first, second = pairs(embeddings)
    return (first - second).square().sum(-1).mean()


def minus_identity(matrices: Tensor) -> Tensor:
    return matrices - torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def correlation_gap(embeddings: Tensor) -> Tensor:
    """Gives C - I for each pair of views: (pairs, dim, dim)."""
    first, second = pairs(embeddings)
    return minus_identity(first.mT @ second / embeddings.shape[1])


def standardise(embeddings: Tensor, correction: int = 1, eps: float = 1e-12) -> Tensor:
    variance, mean = torch.var_mean(embeddings, dim=-2, keepdim=True, correction=correction)
    return (embeddings - mean) * (variance + eps).rsqrt()
