"""What the rest of actune may ask of a backbone."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from actune.data.features import Part
from actune.data.imageset import LARGEST_DEFAULT_SIDE
from actune.data.views.pixels import to_side
from actune.errors import ActuneError
from actune.models.settings import BackboneSettings

CONVOLUTIONAL_STRIDE = 32
FEWEST_BLOCKS_OF_A_TRANSFORMER = 8
MOST_PREFIX_TOKENS = 16  # the class token and registers
RGB = (0, 1, 2)


class Preprocessing(NamedTuple):
    """How the network's publisher prepares its input."""

    mean: Sequence[float]
    std: Sequence[float]
    size: int
    stride: int  # at a size that is no multiple of this, the right and bottom edges may be lost
    channels: Sequence[int] = RGB  # in the order that the network takes them, which `mean` and `std` have too


class Backbone(nn.Module):
    """Turns pixels into features at several depths, with its own preprocessing.

    A subclass writes `depths` and `describe`, and `restore`, which undoes `describe` and `weights`.
    """

    library: str
    network: Any
    reads_names = False  # whether a text tower embeds texts in the space of its main features

    def set_up(self, preprocessing: Preprocessing) -> None:
        """Stands in for `__init__`, since a subclass may also derive from a library's own network."""
        self.preprocessing, self.size, self.view_size = preprocessing, preprocessing.size, preprocessing.size
        self.parts: list[Part] = []
        self.own_pooling = False  # whether the main features come from the network's own pooling layers
        self.mean = nn.Buffer(torch.tensor(preprocessing.mean).float().view(-1, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(preprocessing.std).float().view(-1, 1, 1), persistent=False)

    def depths(self, images: Tensor) -> list[list[Tensor]]:
        """Gives each depth's features (N, any width) of normalised images. The last depth's first are the main."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Gives what its library needs to build the network, without the publisher's files."""
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        return dict(self.network.state_dict())

    @classmethod
    def restore(
        cls, description: dict[str, Any], weights: dict[str, Tensor], preprocessing: Preprocessing
    ) -> "Backbone":
        raise NotImplementedError

    def normalised_state(self, state: Tensor) -> Tensor:
        """Gives a block's output in the form in which patches are compared."""
        return state

    def encode(self, images: Tensor) -> Tensor:
        """Joins all depths' features of floats in [0, 1], (N, 3, H, W), at the size that those have."""
        return torch.cat([part.float() for depth in self.depths(self.normalise(images)) for part in depth], 1)

    def resize(self, images: Tensor, size: int | None = None) -> Tensor:
        size = size or self.size
        return images if images.shape[-1] == size else to_side(images, size)

    def choose_sizes(self, settings: BackboneSettings) -> None:
        """Sets `size` and `view_size` to ones at which it sees every pixel."""
        native = self.preprocessing.size
        self.size = self._valid_size(settings, "size", [min(native, LARGEST_DEFAULT_SIDE), native])
        self.view_size = self._valid_size(settings, "view_size", [self.size // 2, self.size], beside=self.size)

    @torch.no_grad()
    def choose_parts(self) -> None:
        """Sets `parts`, and `own_pooling` if that gives more than the class token or the mean."""
        probe = self.normalise(noise_image(self.view_size, self.mean.device))
        plain = self.depths(probe)[-1][0]
        self.own_pooling = True
        own = self.depths(probe)[-1][0]
        self.own_pooling = own.shape != plain.shape or not are_alike(own, plain)
        *early, last = self.depths(probe)
        self.parts = [Part(part.shape[1]) for depth in early for part in depth]
        self.parts += [Part(part.shape[1], last=True, main=part is last[0]) for part in last]

    def tunable_blocks(self) -> list[nn.Module]:
        """Gives the members of its outermost lists of layers, from first to last."""
        return [block for block in _listed(self) if any(weight.ndim > 1 for weight in block.parameters())]

    def _valid_size(self, settings: BackboneSettings, key: str, defaults: list[int], beside: int | None = None) -> int:
        stride, native, wanted = self.preprocessing.stride, self.preprocessing.size, getattr(settings, key)
        failure = None
        for size in [wanted] if wanted else defaults:
            size = size if size == native else stride * math.ceil(size / stride)
            try:
                self._try_size(size, beside or size)
                return size
            except (ValueError, RuntimeError, AssertionError) as error:
                failure = error
        advice = f"Its own size is {native}." if wanted else "It may not be a model of images."
        raise ActuneError(f"The backbone {settings.name} does not run at {key} {size}: {failure}. {advice}")

    @torch.no_grad()
    def _try_size(self, size: int, beside: int) -> None:
        """Runs a copy, because a small image changes the windows of transformers' Swin for good."""
        smaller, larger = (noise_image(side, self.mean.device) for side in sorted([size, beside]))
        trial = copy.deepcopy(self, {id(weight): weight for weight in self.parameters()})
        before = trial.encode(larger)
        if size != beside:
            trial.encode(smaller)
            if not are_alike(trial.encode(larger), before):
                raise ValueError(f"the network does not stay the same between sizes {size} and {beside}")

    def normalise(self, images: Tensor) -> Tensor:
        if tuple(self.preprocessing.channels) != RGB:
            images = torch.stack([images[:, channel] for channel in self.preprocessing.channels], 1)
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


def noise_image(size: int, device: torch.device) -> Tensor:
    return torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0)).to(device)


def are_alike(first: Tensor, second: Tensor) -> bool:
    """Whether they differ by rounding alone."""
    return bool((first - second).abs().max() <= 1e-5 * second.abs().max())


def tapped_blocks(count: int) -> list[int]:
    """Five of a transformer's blocks, from a third of its depth on; or the last three of a few stages."""
    if count < FEWEST_BLOCKS_OF_A_TRANSFORMER:
        return list(range(count))[-3:]
    return [round(count * sixths / 6) - 1 for sixths in range(2, 7)]


def _listed(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        yield from child if isinstance(child, nn.ModuleList | nn.Sequential) else _listed(child)
