"""A picture's proportions and size, which its square has lost."""

import torch
from torch import Tensor

from actune.models.backbones.base import Backbone
from actune.models.looks.base import Look, height_and_width

STEP = 0.2  # between the bins, as a natural logarithm
PROPORTIONS, SIZES = (-3.0, 3.0), (1.5, 8.0)


class Shape(Look):
    """Spreads each of the two over soft bins, so that a linear classifier can also choose a middle value."""

    name, takes = "shape", "sizes"

    def ways(self, backbone: Backbone, pictures: Tensor) -> dict[str, Tensor]:
        height, width = height_and_width(pictures).float().log()
        bins = torch.cat([_binned(width - height, *PROPORTIONS), _binned((width + height) / 2, *SIZES)])
        return {"shape": bins.expand(pictures.shape[0], -1)}


def _binned(value: Tensor, low: float, high: float) -> Tensor:
    centres = low + STEP * torch.arange(round((high - low) / STEP) + 1, device=value.device)
    return 1 / (1 + ((value.clamp(low, high) - centres) / STEP).square())
