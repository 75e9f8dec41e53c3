"""Fits parts of an encoder to the training images before any step."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from actune.data.views.feeds import clean_images
from actune.data.whole_pictures import Squares
from actune.errors import ActuneError
from actune.models.model import Model

BATCH_NORM_IMAGES = 10_000
WHITENING_PIXELS = 2**19
FAINTEST_DIRECTION = 1e-5  # below this a direction holds no signal, as the colours of grey images do not
WHITENING_RIDGE = 5e-4


def fit_batch_norm(network: Model, head: nn.Module, images: Squares, seed: int) -> None:
    """Makes an untrained encoder a fair baseline: without these statistics it scores far too low."""
    sample = np.random.default_rng(seed).permutation(len(images))[:BATCH_NORM_IMAGES]
    parts = np.array_split(sample, max(1, len(sample) // 128))
    batches = (clean_images(images, part, network.device) for part in parts)
    torch.optim.swa_utils.update_bn(batches, nn.Sequential(network, head))


@torch.no_grad()
def whiten_first_layer(network: Model, images: Squares, seed: int, rows: np.ndarray | None = None) -> None:
    """Freezes the first convolution as the whitening of the images' patches, in both signs to get past the ReLU."""
    first = next((module for module in network.modules() if isinstance(module, nn.Conv2d)), None)
    if first is None:
        raise ActuneError("whiten_first_layer needs a convolutional encoder. Set it to false.")
    sample = np.random.default_rng(seed).permutation(len(images) if rows is None else rows)
    sample = sample[: max(8, WHITENING_PIXELS // network.input_size**2)]
    pixels = network.backbone.normalise(network.resize(clean_images(images, sample, network.device)))
    patches = F.unfold(pixels, first.kernel_size, stride=first.stride).mT.flatten(0, 1).double()
    variances, directions = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu())
    filters = (directions / (variances + WHITENING_RIDGE).sqrt()).T[variances > FAINTEST_DIRECTION]
    strongest = filters.flip(0)[: first.out_channels // 2]
    first.weight[: 2 * len(strongest)] = torch.cat([strongest, -strongest]).view(-1, *first.weight.shape[1:])
    first.weight.requires_grad_(False)
