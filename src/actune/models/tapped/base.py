"""What the rest of actune may ask of a pretrained network."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from actune.data.featureset import Part
from actune.data.imageset import LARGEST_DEFAULT_SIDE
from actune.data.views.pixels import resampling_matrix
from actune.errors import ActuneError
from actune.models.settings import BackboneSettings

CONVOLUTIONAL_STRIDE = 32
FEWEST_BLOCKS_OF_A_TRANSFORMER = 8


class Preprocessing(NamedTuple):
    """As the network's publisher gives it."""

    mean: Sequence[float]
    std: Sequence[float]
    size: int
    stride: int  # at a size that is no multiple of this, the right and bottom edges may be lost


class Tapped(nn.Module):
    """From floats in [0, 1], (N, 3, H, W), to the features of several depths, joined.

    A subclass writes `depths` and `describe`, and `restore`, which undoes `describe` and `weights`.
    """

    library: str
    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network, self.preprocessing = network, preprocessing
        self.size = self.view_size = preprocessing.size
        self.parts: list[Part] = []
        self.register_buffer("mean", torch.tensor(preprocessing.mean).float().view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(preprocessing.std).float().view(-1, 1, 1), persistent=False)
        self.eval()

    def depths(self, images: Tensor) -> list[list[Tensor]]:
        """Of normalised images: for each depth, its features (N, any width). The last depth's first are the main."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """What its library needs to build the network, without the publisher's files."""
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        return dict(self.network.state_dict())

    @classmethod
    def restore(cls, description: dict[str, Any], weights: dict[str, Tensor], preprocessing: Preprocessing) -> Self:
        raise NotImplementedError

    def recompute_activations(self) -> None:
        raise ActuneError("tune.activation_checkpointing does not work with this backbone. Set it to false.")

    def forward(self, images: Tensor) -> Tensor:
        """At the size that the images have."""
        return torch.cat([part.float() for depth in self.depths(self._normalise(images)) for part in depth], 1)

    def resize(self, images: Tensor, size: int | None = None) -> Tensor:
        """Of squares. As two matrix products, which every ONNX runtime computes alike."""
        side, size = images.shape[-1], size or self.size
        if side == size:
            return images
        matrix = resampling_matrix(torch.zeros(1), torch.full((1,), float(side)), side, size)[0].to(images.device)
        return matrix @ images @ matrix.T

    def choose_sizes(self, settings: BackboneSettings) -> None:
        """Sets `size` and `view_size` to ones at which it sees every pixel, and `parts`."""
        native = self.preprocessing.size
        self.size = self._valid_size(settings, "size", [min(native, LARGEST_DEFAULT_SIDE), native])
        self.view_size = self._valid_size(settings, "view_size", [self.size // 2, self.size])
        with torch.no_grad():
            *early, last = self.depths(self._blank(self.view_size))
        self.parts = [Part(part.shape[1]) for depth in early for part in depth]
        self.parts += [Part(part.shape[1], last=True, main=part is last[0]) for part in last]

    def blocks(self) -> list[nn.Module]:
        """The members of its outermost lists of layers, from first to last."""
        return [block for block in _listed(self.network) if any(weight.ndim > 1 for weight in block.parameters())]

    def _valid_size(self, settings: BackboneSettings, key: str, defaults: list[int]) -> int:
        stride, native, wanted = self.preprocessing.stride, self.preprocessing.size, getattr(settings, key)
        failure = None
        for size in [wanted] if wanted else defaults:
            size = size if size == native else stride * math.ceil(size / stride)
            try:
                with torch.no_grad():
                    self.depths(self._blank(size))
                return size
            except (ValueError, RuntimeError, AssertionError) as error:
                failure = error
        advice = f"Its own size is {native}." if wanted else "It may not be a model of images."
        raise ActuneError(f"The backbone {settings.name} does not run at {key} {size}: {failure}. {advice}")

    def _blank(self, size: int) -> Tensor:
        return self._normalise(torch.zeros(1, 3, size, size, device=self.mean.device))

    def _normalise(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


def tapped_blocks(count: int) -> list[int]:
    """Five of a transformer's blocks, from a third of its depth on; or the last three of a few stages."""
    if count < FEWEST_BLOCKS_OF_A_TRANSFORMER:
        return list(range(count))[-3:]
    return [round(count * sixths / 6) - 1 for sixths in range(2, 7)]


def _listed(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        yield from child if isinstance(child, nn.ModuleList | nn.Sequential) else _listed(child)
