"""Defines the views whose features are cached. Colour or orientation may tell classes apart, so each is spared once."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actune.data.settings import FeatureViews
from actune.data.views.render import render_drawn, uniform_draws
from actune.devices import to_device


class Kind(NamedTuple):
    """Says which changes a view gets beside the crop, which every kind has."""

    recolours: bool
    turns: bool  # flips, and quarter turns


UPRIGHT, TRUE_COLOURS, ALL_CHANGES = Kind(True, False), Kind(False, True), Kind(True, True)
KINDS = (UPRIGHT, TRUE_COLOURS, ALL_CHANGES)
CROPS_ALONE = Kind(False, False)  # which only a student may get
# The views of a layout, of whatever kind, since a flip, a turn or a deep crop would destroy it.
NUDGES = FeatureViews(crop_area=[0.75, 1.0], crop_ratio=[0.9, 1.11], jitter=0.0, flip=0.0, quarter_turns=False)


def render_kind(images: Tensor, names: np.ndarray, kind: Kind, recipe: FeatureViews, size: int, seed: int) -> Tensor:
    """Renders a view of each uint8 image, (N, 3, size, size). It depends on its number in `names`, not its place."""
    changes: dict[str, float] = {"size": size}
    if not kind.recolours:
        changes |= {"jitter": 0, "greyscale": 0}
    if not kind.turns:
        changes |= {"flip": 0}
    draws = uniform_draws(seed, (*KINDS, CROPS_ALONE).index(kind), names, 2)
    views = render_drawn(images, to_device(draws[:1], images.device), recipe.model_copy(update=changes))[0]
    if not (kind.turns and recipe.quarter_turns):
        return views
    turns = 1 + (3 * draws[1, :, 0]).astype(int)
    return torch.stack([view.rot90(int(count), (1, 2)) for view, count in zip(views, turns, strict=True)])
