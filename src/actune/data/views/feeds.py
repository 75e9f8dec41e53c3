"""Brings batches of clean images and of views, from arrays or from files to the training device."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from actune.data.imageset import chunks
from actune.data.settings import ViewSettings
from actune.data.views.crops import crop_pictures
from actune.data.views.render import render_drawn, to_float, uniform_draws
from actune.data.whole_pictures import Squares, WholePictures
from actune.devices import has_room_for, to_device
from actune.errors import ActuneError

ViewFeed = Callable[[np.ndarray, int], Tensor]  # from indices and an epoch to floats in [0, 1], (views, N, 3, H, W)


def clean_images(images: Squares, indices: np.ndarray, device: torch.device) -> Tensor:
    """Gives the images at `indices` as floats in [0, 1], (N, 3, H, W)."""
    return to_float(to_device(images[indices], device).permute(0, 3, 1, 2))


class DeviceRows:
    """Gives rows of an array on the device. They stay there if it has room, and are otherwise sent when asked for."""

    def __init__(self, array: np.ndarray, device: torch.device) -> None:
        self.array, self.device = array, device
        self.resident: Tensor | None = None
        if has_room_for(array.nbytes, device):
            self.resident = torch.empty(array.shape, dtype=torch.uint8, device=device)
            for rows in chunks(np.arange(len(array)), array.shape[-2], pixels=2**24):
                self.resident[rows[0] : rows[-1] + 1] = to_device(array[rows], device)

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        if self.resident is None:
            return to_device(self.array[indices], self.device)
        return self.resident[to_device(indices, self.device)]


class FreshViews:
    """Renders new views in each epoch. `early` is another size, and the number of first epochs that have it.

    `views` is their number; or, if they differ from the `recipe`, the number of each group with its own recipe.
    """

    def __init__(
        self,
        images: Squares,
        recipe: ViewSettings,
        views: int | Sequence[tuple[int, ViewSettings]],
        seed: int,
        device: torch.device,
        early: tuple[int, int] | None = None,
    ) -> None:
        self.images, self.seed, self.device = images, seed, device
        self.groups = [(views, recipe)] if isinstance(views, int) else views
        self.views = sum(count for count, _ in self.groups)
        early_size, self.early_epochs = early or (recipe.size, 0)
        self.early_groups = [(count, own.model_copy(update={"size": early_size})) for count, own in self.groups]
        self.render = render_drawn  # training may put a compiled one in its place
        if not isinstance(images, WholePictures):
            self.rows = DeviceRows(images, device)
        elif any(own.colour_first for _, own in self.groups):
            raise ActuneError("With data.keep_shape, the crop always comes first. Set colour_first to false.")

    def __call__(self, indices: np.ndarray, epoch: int) -> Tensor:
        [views] = self.by_size(indices, epoch)
        return views

    def clean(self, indices: np.ndarray) -> Tensor:
        if isinstance(self.images, WholePictures):
            return clean_images(self.images, indices, self.device)
        return to_float(self.rows[indices].permute(0, 3, 1, 2))

    def by_size(self, indices: np.ndarray, epoch: int) -> list[Tensor]:
        """Gives the views in their order, as one tensor for each run of one size."""
        counts, recipes = zip(*(self.early_groups if epoch < self.early_epochs else self.groups), strict=True)
        draws = np.split(uniform_draws(self.seed, epoch, indices, self.views), np.cumsum(counts)[:-1])
        if isinstance(self.images, WholePictures):
            crops = crop_pictures(self.images, indices, list(zip(draws, recipes, strict=True)))
            sources = [to_device(each, self.device) for each in crops]
        else:
            sources = [self.rows[indices]] * len(recipes)
        rendered = [
            self.render(source, to_device(own, self.device), recipe, isinstance(self.images, WholePictures))
            for source, own, recipe in zip(sources, draws, recipes, strict=True)
        ]
        runs = [list(run) for _, run in groupby(rendered, lambda views: views.shape[-1])]
        return [torch.cat(run) if len(run) > 1 else run[0] for run in runs]


class CachedViews:
    """Reads views from the pair cache. Epoch e gets round e, and the rounds repeat."""

    def __init__(self, rounds: Sequence[np.ndarray], views: int, device: torch.device) -> None:
        self.rounds, self.views, self.device = rounds, views, device

    def __call__(self, indices: np.ndarray, epoch: int) -> Tensor:
        stored = self.rounds[epoch % len(self.rounds)][indices, : self.views]
        return to_float(to_device(stored, self.device).permute(1, 0, 4, 2, 3))
