"""An encoder or classifier with its preprocessing, and the heads that pretraining puts on it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from actune.models.backbones import make_backbone
from actune.models.settings import EncoderSettings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Network(nn.Module):
    """From floats in [0, 1], (N, 3, H, W), to features; or to logits, once it has `classes`."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: EncoderSettings, input_size: int) -> None:
        super().__init__()
        self.settings, self.input_size = settings, input_size
        self.backbone, self.width = make_backbone(settings, input_size)
        self.fc: nn.Module = nn.Identity()
        self.classes: list[str] = []
        self.training_pass: Callable[[nn.Module, Tensor], Tensor] | None = None
        # The norm-constrained network's bounds are stated for inputs in [0, 1].
        plain = settings.architecture == "norm_constrained"
        mean, std = ((0.0,) * 3, (1.0,) * 3) if plain else (IMAGENET_MEAN, IMAGENET_STD)
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def add_classifier(self, classes: list[str]) -> nn.Linear:
        self.classes = classes
        self.fc = linear = nn.Linear(self.width, len(classes), device=self.mean.device)
        return linear

    def place(self, device: torch.device) -> "Network":
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def resize(self, images: Tensor) -> Tensor:
        size = (self.input_size, self.input_size)
        return images if images.shape[2:] == size else F.interpolate(images, size, mode="bilinear", antialias=True)

    def normalise(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def features(self, images: Tensor) -> Tensor:
        if self.training and self.training_pass:  # the loop gives views at the size that it means
            return self.training_pass(self.backbone, self.normalise(images))
        return self.backbone(self.normalise(self.resize(images)))

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(self.features(images))


def on_views(module: nn.Module, views: Tensor) -> Tensor:
    """One pass over all views together."""
    return module(views.flatten(0, 1)).unflatten(0, views.shape[:2])


def make_head(inputs: int, hidden: int, outputs: int, final_norm: bool = False) -> nn.Sequential:
    head = nn.Sequential(nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, outputs))
    return head.append(nn.BatchNorm1d(outputs)) if final_norm else head
