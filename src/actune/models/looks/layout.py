"""Where things are in the square: its outlines, and a coarse grid of a backbone's patches."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from actune.data.views.pixels import to_side
from actune.devices import full_precision
from actune.models.backbones.base import Backbone
from actune.models.backbones.patches import patches_after
from actune.models.looks.base import Heat, Look

DEPTHS = (1 / 2,)  # of the backbone. Later blocks no longer say where a thing is
GRID = 4
SIDE, CELLS, DIRECTIONS = 48, 12, 12
SHARPNESS = 16  # the power of the cosine by which an edge counts for a direction
FAINTEST, STRONGEST = 1e-3, 0.5
CONTRAST, LEAST_CONTRAST = 0.22, 0.01  # as standard deviations


class Layout(Look):
    name, takes = "layout", "squares"

    def __init__(self, blocks: list[int]) -> None:
        super().__init__()
        self.blocks = blocks

    @property
    def settings(self) -> dict[str, Any]:
        return {"blocks": self.blocks}

    def ways(self, backbone: Backbone, pictures: Tensor) -> dict[str, Tensor]:
        return {name: cells.flatten(1) for name, cells in self._cells(backbone, pictures).items()}

    def heat(self, backbone: Backbone, picture: Tensor, weights: Tensor) -> list[Heat]:
        found = [cells - cells.mean((2, 3), keepdim=True) for cells in self._cells(backbone, picture).values()]
        parts = weights.split([cells.numel() for cells in found])
        return [Heat((cells * part.view_as(cells)).sum(1)) for cells, part in zip(found, parts, strict=True)]

    def _cells(self, backbone: Backbone, squares: Tensor) -> dict[str, Tensor]:
        with full_precision(squares.device):
            edges, small = outlines(squares), _evenly_lit(to_side(squares, backbone.view_size))
        [patches] = patches_after(backbone, self.blocks, small)
        with full_precision(squares.device):
            return {"outlines": edges, "grid": F.normalize(to_side(patches, GRID))}


def outlines(squares: Tensor) -> Tensor:
    """Gives histograms of oriented gradients (Dalal and Triggs, 2005), as (N, directions, cells, cells).

    They keep an edge's sign, and are smooth in the pixels, so that every runtime computes them alike.
    """
    padded = F.pad(to_side(squares, SIDE), (1, 1, 1, 1), mode="replicate")[:, :, None]
    across, down = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    angles = torch.arange(DIRECTIONS, device=squares.device)[:, None, None] * (2 * math.pi / DIRECTIONS)
    strengths = (across.square() + down.square()).clamp(min=1e-12).sqrt()  # ONNX's optimiser would drop so small a sum
    cosines = ((across * angles.cos() + down * angles.sin()) / strengths).clamp(min=0.1)  # less gives denormal floats
    cells = to_side((cosines**SHARPNESS * strengths).sum(1), CELLS)
    around = F.avg_pool2d(cells.square().sum(1, keepdim=True), 3, 1, 1, count_include_pad=False).sqrt()
    return (cells / (around + FAINTEST)).clamp(max=STRONGEST)


def _evenly_lit(squares: Tensor) -> Tensor:
    centred = squares - squares.mean((1, 2, 3), keepdim=True)
    return 0.45 + CONTRAST * centred / (centred.square().mean((1, 2, 3), keepdim=True).sqrt() + LEAST_CONTRAST)
