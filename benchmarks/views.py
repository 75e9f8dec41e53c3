"""Views a second, on one core."""

from functools import partial

import numpy as np
import torch
from PIL import Image

from actune.data.settings import ViewSettings
from actune.data.views.feeds import FreshViews, clean_images
from actune.devices import tune_process
from benchmarks.conventional import torchvision_recipe
from benchmarks.figures import Table
from benchmarks.measuring import Work, compare, noise_images, rates_in_turns, table

CPU = torch.device("cpu")


def ours(images: np.ndarray, blur: float) -> Work:
    tune_process(1)
    feed = FreshViews(images, ViewSettings(blur=blur), 2, 0, CPU)
    return lambda: feed(np.arange(len(images)), 0), 2 * len(images)


def torchvision(images: np.ndarray, blur: float) -> Work:
    torch.set_num_threads(1)
    recipe = torchvision_recipe(images.shape[1], blur)
    return lambda: torch.stack([recipe(Image.fromarray(image)) for image in images]), len(images)


def kornia(images: np.ndarray, blur: float) -> Work:
    from kornia import augmentation

    torch.set_num_threads(1)
    side = images.shape[1]
    recipe = torch.nn.Sequential(
        augmentation.RandomResizedCrop((side, side), cropping_mode="resample"),  # its batched mode
        augmentation.RandomHorizontalFlip(),
        augmentation.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
        augmentation.RandomGrayscale(p=0.2),
        *([augmentation.RandomGaussianBlur(side // 20 * 2 + 1, (0.1, 2.0), p=blur)] if blur else []),
    )
    return lambda: recipe(clean_images(images, np.arange(len(images)), CPU)), len(images)


def run() -> Table:
    rows = []
    for work, images, blur in [("32 px", noise_images(256, 32), 0), ("224 px, blur", noise_images(64, 224), 0.5)]:
        rate, *theirs = rates_in_turns(*(partial(contender, images, blur) for contender in (ours, torchvision, kornia)))
        for peer, its_rate in zip(("torchvision", "kornia"), theirs, strict=True):
            rows.append(compare(work, rate, peer, its_rate))
    return table(["Views rendered a second, one core", "actune", "Peer", "Its rate", "Ratio"], rows)
