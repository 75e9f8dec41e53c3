"""Networks from images to features."""

from itertools import pairwise

from torch import nn

from actune.models.norm_constrained import NormConstrained
from actune.models.settings import EncoderSettings

FLATTEN = nn.Flatten()


def make_backbone(settings: EncoderSettings, input_size: int) -> tuple[nn.Module, int]:
    """A network and the number of features that it gives."""
    if settings.architecture == "small":
        return _small(settings.width), 8 * settings.width
    if settings.architecture == "norm_constrained":
        return NormConstrained(3 * input_size**2, 8 * settings.width, settings), 8 * settings.width
    if settings.architecture == "dinov2_small":
        from actune.models.dinov2 import make_dinov2  # timm takes seconds to import

        return make_dinov2(input_size), 384
    return _resnet(settings)


def blocks(backbone: nn.Module) -> list[list[nn.Module]]:
    """Runs of layers that, in turn, do what `backbone` does."""
    if isinstance(backbone, NormConstrained):
        return [[backbone]]
    if isinstance(backbone, nn.Sequential):
        starts = [position for position, layer in enumerate(backbone) if isinstance(layer, nn.Conv2d)]
        return [list(backbone)[start:end] for start, end in pairwise([*starts, len(backbone)])]
    conv, norm, relu, pool, *stages, average, _ = backbone.children()
    return [[conv, norm, relu, pool], *([block] for stage in stages for block in stage.children()), [average, FLATTEN]]


def _small(width: int) -> nn.Module:
    layers: list[nn.Module] = []
    channels = 3
    for stage in range(4):
        layers.append(nn.Conv2d(channels, width << stage, 3, padding=1, bias=False))
        channels = width << stage
        if stage < 3:
            layers.append(nn.MaxPool2d(2))  # before the normalisation, which then has a quarter of the work
        layers += [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _resnet(settings: EncoderSettings) -> tuple[nn.Module, int]:
    from torchvision import models  # takes seconds, which the other encoders need not pay

    network = models.get_model(settings.architecture)
    features, network.fc = network.fc.in_features, nn.Identity()
    if settings.stem != "imagenet":
        network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    if settings.stem == "small":
        network.maxpool = nn.Identity()
    return network, features
