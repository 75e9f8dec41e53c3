"""The least usual patches of a picture at its own proportions, against the patches of the user's other pictures."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from actune.data.views.pixels import to_side
from actune.devices import full_precision
from actune.models.backbones.base import Backbone
from actune.models.backbones.patches import patches_after
from actune.models.looks.base import Heat, Look, height_and_width
from actune.models.looks.tiles import cut_tiles, windows_of

STRANGEST = (4, 16, 64)  # how many patches each summary has
# A detector looks up the nearest usual patch for so many of the strangest, and takes the mean of the worst.
LOOKED_UP, WORST = 48, 4


def tile_patches(backbone: Backbone, blocks: list[int], tiles: int, pictures: Tensor) -> Tensor:
    """Gives the patches of all tiles, each of length 1, as (N, tiles, rows, columns, width)."""
    exactly = partial(full_precision, pictures.device)
    with exactly():
        squares = cut_tiles(pictures, tiles, backbone.size)
    first, *others = patches_after(backbone, blocks, squares)
    with exactly():
        grids = [first, *(to_side(grid, first.shape[2]) for grid in others)]
        joined = torch.cat(list(map(F.normalize, grids)), 1) / len(grids) ** 0.5
    return joined.permute(0, 2, 3, 1).unflatten(0, (-1, tiles))


class Detail(Look):
    """Sums the picture up by its strangest patches. A patch's strangeness is its length after whitening."""

    name, takes = "detail", "pictures"

    def __init__(self, blocks: list[int], tiles: int, mean: Tensor, whitening: Tensor) -> None:
        super().__init__()
        self.blocks, self.tiles, self.mean, self.whitening = blocks, tiles, nn.Buffer(mean), nn.Buffer(whitening)

    @property
    def settings(self) -> dict[str, Any]:
        return {"blocks": self.blocks, "tiles": self.tiles}

    def patches(self, backbone: Backbone, pictures: Tensor) -> Tensor:
        return tile_patches(backbone, self.blocks, self.tiles, pictures)

    def whitened(self, patches: Tensor) -> Tensor:
        return (patches - self.mean) @ self.whitening

    def ways(self, backbone: Backbone, pictures: Tensor) -> dict[str, Tensor]:
        patches = self.patches(backbone, pictures).flatten(1, 3)
        with full_precision(pictures.device):
            return {self.name: self.summary(patches)}

    def summary(self, patches: Tensor) -> Tensor:
        """Takes (N, patches, width)."""
        ranked, _ = self._strangest(patches)
        return torch.cat([F.normalize(ranked[:, :count].mean(1)) for count in STRANGEST], 1)

    def heat(self, backbone: Backbone, picture: Tensor, weights: Tensor) -> list[Heat]:
        patches = self.patches(backbone, picture)
        cells = self.contributions(patches.flatten(1, 3), weights).view(patches.shape[1:4])
        return [Heat(cells, windows_of(height_and_width(picture), self.tiles))]

    def contributions(self, patches: Tensor, weights: Tensor) -> Tensor:
        """Splits the product of one picture's summary with the weights among its patches."""
        [ranked], [places] = self._strangest(patches)
        found = patches.new_zeros(patches.shape[1])
        for count, part in zip(STRANGEST, weights.chunk(len(STRANGEST)), strict=True):
            found.index_add_(0, places[:count], ranked[:count] @ part / ranked[:count].sum(0).norm().clamp(min=1e-12))
        return found

    def _strangest(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Gives them in order, and their places. They are whitened half-way, which tells kinds of defect apart best."""
        whitened = self.whitened(patches)
        places = whitened.norm(dim=2).topk(min(max(STRANGEST), patches.shape[1])).indices
        return _at(whitened, places) / self.whitening.norm(dim=0).sqrt(), places


class Detector(Detail):
    """Gives one number: how far the worst patches are from all `usual` ones. Above 1, a picture counts as unusual."""

    name = "detector"

    def __init__(self, usual: Tensor, limit: Tensor, **whitening: Any) -> None:
        super().__init__(**whitening)
        self.usual, self.limit = nn.Buffer(usual), nn.Buffer(limit)

    def summary(self, patches: Tensor) -> Tensor:
        return worst(self.distances(*self.suspects(patches))) / self.limit

    def contributions(self, patches: Tensor, weights: Tensor) -> Tensor:
        runs = patches.split(1024, 1)
        distances = torch.cat([self.distances(run, self.whitened(run).norm(dim=2))[0] for run in runs])
        return weights * distances / self.limit

    def suspects(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the strangest patches, and how strange they are."""
        strangeness, places = self.whitened(patches).norm(dim=2).topk(min(LOOKED_UP, patches.shape[1]))
        return _at(patches, places), strangeness

    def distances(self, patches: Tensor, strangeness: Tensor, among: Tensor | None = None) -> Tensor:
        """Gives each patch's cosine distance to the nearest usual one, times its strangeness."""
        similarities = patches @ self.usual.float().T
        return strangeness * (1 - (similarities if among is None else similarities[..., among]).amax(2))


def worst(distances: Tensor) -> Tensor:
    return distances.topk(min(WORST, distances.shape[1])).values.mean(1, keepdim=True)


def _at(patches: Tensor, places: Tensor) -> Tensor:
    return patches.gather(1, places[..., None].expand(-1, -1, patches.shape[2]))
