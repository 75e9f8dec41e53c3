"""What the rest of actune may ask of a look."""

from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from actune.models.backbones.base import Backbone


class Heat(NamedTuple):
    """What each cell of some windows of a picture adds to a score."""

    cells: Tensor  # (windows, rows, columns)
    windows: Tensor | None = None  # (windows, 4): top, left, height and width, in pixels. By default, the picture


class Look(nn.Module):
    """Turns pictures into features in one or more ways. It may borrow a backbone, whose weights it does not hold.

    A subclass takes its `settings` and its buffers as keywords, so that a stored one is built as a new one is.
    """

    name: ClassVar[str]
    takes: ClassVar[Literal["squares", "pictures", "sizes"]]  # the last two are the pictures' own, and get no views
    backbone: int = 0  # in a model, the number of the one that it borrows

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    def ways(self, backbone: Backbone, pictures: Tensor) -> dict[str, Tensor]:
        """Gives each way's features (N, any width) of floats in [0, 1], (N, 3, H, W)."""
        raise NotImplementedError

    def heat(self, backbone: Backbone, picture: Tensor, weights: Tensor) -> list[Heat]:
        """Says where, in a batch of one picture, the product of its features with those weights comes from."""
        return []

    def forward(self, backbone: Backbone, pictures: Tensor) -> Tensor:
        return torch.cat(list(self.ways(backbone, pictures).values()), 1)


def height_and_width(pictures: Tensor) -> Tensor:
    """Gives them as a tensor, so that an exported graph finds them anew for each picture."""
    return torch.stack([torch.ones_like(line).sum() for line in (pictures[0, 0, :, 0], pictures[0, 0, 0])]).long()
