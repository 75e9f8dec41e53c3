"""Renders the augmentation pairs that ACT's theory trains on."""

from collections.abc import Sequence

import numpy as np
import torch

from actune.data.imageset import chunks, temporary_array
from actune.data.settings import ViewSettings
from actune.data.views.feeds import FreshViews
from actune.data.whole_pictures import Squares
from actune.devices import pixels_at_once
from actune.progress import progress


def render_pairs(
    images: Squares, recipe: ViewSettings, seed: int, device: torch.device, rounds: Sequence[np.ndarray]
) -> None:
    """Fills each round, uint8 (N, views, H, W, 3). Round r gets the views that training draws in epoch r."""
    count, views, side = rounds[0].shape[:3]
    fresh = FreshViews(images, recipe, views, seed, device)
    with progress("views", len(rounds) * count) as advance:
        for epoch, stored in enumerate(rounds):
            for indices in chunks(np.arange(count), side, pixels_at_once(device, on_cpu=2**18)):
                rendered = fresh(indices, epoch).mul(255).round().byte()
                stored[indices] = rendered.permute(1, 0, 3, 4, 2).cpu().numpy()
                advance(len(indices))


def temporary_pairs(images: Squares, recipe: ViewSettings, views: int, seed: int, device: torch.device) -> np.ndarray:
    """Gives the first round, for callers that have no pair cache."""
    side = recipe.size or images.shape[1]
    pairs = temporary_array((len(images), views, side, side, 3), np.uint8)
    render_pairs(images, recipe, seed, device, [pairs])
    return pairs
