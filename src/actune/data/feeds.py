"""Batches of clean images and of views, from memory-mapped arrays to the training device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from actune.data.settings import ViewSettings
from actune.data.views import render_views, to_float


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def clean_images(images: np.ndarray, indices: np.ndarray, device: torch.device) -> Tensor:
    """Floats in [0, 1], (N, 3, H, W)."""
    return to_float(to_device(images[indices], device).permute(0, 3, 1, 2))


class ViewFeed(Protocol):
    def __call__(self, indices: np.ndarray, epoch: int) -> Tensor:
        """Floats in [0, 1], (views, N, 3, H, W)."""


@dataclass(frozen=True)
class FreshViews:
    images: np.ndarray
    recipe: ViewSettings
    views: int
    seed: int
    device: torch.device

    def __call__(self, indices: np.ndarray, epoch: int) -> Tensor:
        batch = to_device(self.images[indices], self.device)
        return render_views(batch, indices, self.recipe, self.views, self.seed, epoch)


@dataclass(frozen=True)
class CachedViews:
    """Epoch e gets round e of the pair cache, and the rounds repeat."""

    rounds: Sequence[np.ndarray]
    views: int
    device: torch.device

    def __call__(self, indices: np.ndarray, epoch: int) -> Tensor:
        stored = self.rounds[epoch % len(self.rounds)][indices, : self.views]
        return to_float(to_device(stored, self.device).permute(1, 0, 4, 2, 3))
