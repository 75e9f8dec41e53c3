"""The one kind of model: backbones and a head. Also the projection heads that pretraining puts on an encoder."""

from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn import functional as F

from actune.data.decode import to_own_size, to_square
from actune.data.decoding import Decoding
from actune.data.intensity import Window
from actune.data.views.pixels import to_side
from actune.errors import ActuneError
from actune.models.backbones.base import Backbone
from actune.models.backbones.trainable import Trainable
from actune.models.head import Branches, Head
from actune.models.looks.base import Look
from actune.models.settings import EncoderSettings


class Model(nn.Module):
    """Maps floats in [0, 1], (N, 3, H, W), to features; or to logits, once it has `classes`.

    A `head` reads every depth of every backbone, and then the `looks`. Without one, a classifier is added to the last
    layer of the only backbone.
    """

    def __init__(
        self, backbones: Sequence[Backbone], input_size: int, head: Head | None = None, looks: Sequence[Look] = ()
    ) -> None:
        super().__init__()
        self.backbone: Any = backbones[0]
        self.others, self.input_size, self.decoding = nn.ModuleList(backbones[1:]), input_size, Decoding()
        self.looks: Any = nn.ModuleList(looks)
        # The head's layers are the model's own, which keeps the names that torchvision and checkpoints know.
        self.branches: Branches | None = head.branches if head else None
        self.novelty: nn.Module | None = head.novelty if head else None
        self.fc, self.classes = (head.fc, head.classes) if head else (nn.Identity(), [])
        self.thresholds = head.thresholds if head else None
        self.width: int = head.branches.width if head else cast(Trainable, self.backbone).width
        self.training_pass: Callable[[Trainable, Tensor], Tensor] | None = None

    @property
    def window(self) -> Window | None:
        return self.decoding.window

    @property
    def backbones(self) -> list[Any]:
        return [self.backbone, *self.others]

    @property
    def takes_own_size(self) -> bool:
        """Tells whether pictures must come at their own size, and not as squares."""
        return any(look.takes != "squares" for look in self.looks)

    @property
    def device(self) -> torch.device:
        return self.backbone.mean.device

    def place(self, device: torch.device) -> Self:
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def add_classifier(self, classes: list[str]) -> nn.Linear:
        self.classes = classes
        # Drawn on the CPU, so that a seed gives the same start on every device.
        self.fc = linear = nn.Linear(self.width, len(classes)).to(self.device)
        return linear

    def as_input(self, image: Image) -> np.ndarray:
        """Gives the pixels that it takes of a picture, as uint8 (H, W, 3)."""
        return to_own_size(image) if self.takes_own_size else np.array(to_square(image, self.input_size))

    def resize(self, images: Tensor) -> Tensor:
        """Makes the squares."""
        if self.takes_own_size:
            return to_side(images, self.input_size)
        size = (self.input_size, self.input_size)
        return images if images.shape[2:] == size else F.interpolate(images, size, mode="bilinear", antialias=True)

    def encode(self, images: Tensor) -> Tensor:
        """Gives what the head reads."""
        if self.training and self.training_pass is not None:  # the loop gives views at the size that it means
            return self.training_pass(self.backbone, self.backbone.normalise(images))
        return torch.cat(self.encode_apart(images), 1)

    def encode_apart(self, images: Tensor) -> list[Tensor]:
        """Gives each backbone's features, and then each look's."""
        squares, backbones = self.resize(images), self.backbones
        if self.branches is None:
            return [self.backbone(self.backbone.normalise(squares))]
        looked = [look(backbones[look.backbone], squares if look.takes == "squares" else images) for look in self.looks]
        return [*(each.encode(each.resize(squares)) for each in backbones), *looked]

    def features(self, images: Tensor) -> Tensor:
        return self.encode(images) if self.branches is None else self.branches(self.encode(images))

    def features_and_novelty(self, images: Tensor) -> Tensor:
        """Adds a column for the novelty, if the model measures it."""
        if self.novelty is None:
            return self.features(images)
        encoded = self.encode(images)
        return torch.cat([self.branches(encoded) if self.branches else encoded, self.novelty(encoded)], 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(self.features(images))


def new_encoder(settings: EncoderSettings, input_size: int) -> Model:
    return Model([Trainable.of(settings, input_size)], input_size)


def on_views(module: Callable[[Tensor], Tensor], views: Tensor, apart: bool = False) -> Tensor:
    """One pass over all views together; or one for each, so that BatchNorm normalises them `apart`."""
    if apart:
        return torch.stack([module(view) for view in views])
    return module(views.flatten(0, 1)).unflatten(0, views.shape[:2])


def make_head(inputs: int, hidden: int, outputs: int, final_norm: bool = False, layers: int = 2) -> nn.Sequential:
    """Without `layers` it does nothing."""
    if not layers:
        if inputs != outputs:
            raise ActuneError(f"With head_layers: 0, the loss sees the encoder's {inputs} features. Set `dim` to that.")
        return nn.Sequential()
    head, widths = nn.Sequential(), [inputs] + [hidden] * (layers - 1)
    for width in widths[:-1]:
        head.extend([nn.Linear(width, hidden), nn.BatchNorm1d(hidden), nn.ReLU()])
    head.append(nn.Linear(widths[-1], outputs))
    return head.append(nn.BatchNorm1d(outputs)) if final_norm else head
