"""Covering a picture with square tiles, which keep its proportions and which any backbone takes."""

import torch
from torch import Tensor

from actune.data.views.pixels import resampling_matrix
from actune.models.looks.base import height_and_width


def windows_of(sides: Tensor, count: int) -> Tensor:
    """Gives the smallest squares of which so many cover a picture, as (count, 4): top, left, height and width.

    They overlap where they must. Only a picture that is over `count` times as long as wide gets stretched. All is
    computed in whole numbers and on tensors, so that an exported graph does the same for any size.
    """
    grids = torch.tensor([[rows, count // rows] for rows in range(1, count + 1) if not count % rows]).to(sides)
    needed = ((sides + grids - 1) // grids).amax(1)
    grid = grids.index_select(0, needed.argmin()[None])[0]
    lengths, numbers = sides.minimum(needed.amin(0)), torch.arange(count, device=sides.device)
    places = torch.stack([numbers // grid[1], numbers % grid[1]], 1)
    return torch.cat([places * (sides - lengths) // (grid - 1).clamp(min=1), lengths.expand(count, 2)], 1)


def cut_tiles(pictures: Tensor, count: int, side: int) -> Tensor:
    """Gives each picture's tiles in turn, as (tiles of all, 3, side, side)."""
    top, left, height, width = windows_of(height_and_width(pictures), count).float().T
    rows = resampling_matrix(top, height, pictures.shape[2], side)
    columns = resampling_matrix(left, width, pictures.shape[3], side)
    return torch.stack([rows[tile] @ pictures @ columns[tile].T for tile in range(count)], 1).flatten(0, 1)
