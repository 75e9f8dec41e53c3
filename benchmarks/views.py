"""Views a second, on one core."""

import numpy as np
import torch
from PIL import Image

from actune.data.feeds import FreshViews, clean_images
from actune.data.settings import ViewSettings
from actune.devices import tune_process
from benchmarks.conventional import torchvision_recipe
from benchmarks.measuring import compare, heading, isolated, noise_images, seconds_per_call

CPU = torch.device("cpu")


def ours(images: np.ndarray, blur: float) -> float:
    tune_process(1)
    feed = FreshViews(images, ViewSettings(blur=blur), 2, 0, CPU)
    return 2 * len(images) / seconds_per_call(lambda: feed(np.arange(len(images)), 0))


def torchvision(images: np.ndarray, blur: float) -> float:
    torch.set_num_threads(1)
    recipe = torchvision_recipe(images.shape[1], blur)
    return len(images) / seconds_per_call(lambda: torch.stack([recipe(Image.fromarray(image)) for image in images]))


def kornia(images: np.ndarray, blur: float) -> float:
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
    return len(images) / seconds_per_call(lambda: recipe(clean_images(images, np.arange(len(images)), CPU)))


def run() -> None:
    heading("Views a second, one core", "actune", "Peer", "Its rate", "Ratio")
    for work, images, blur in [("32 px", noise_images(256, 32), 0), ("224 px, blur", noise_images(64, 224), 0.5)]:
        rate = isolated(ours, images, blur)
        for peer in (torchvision, kornia):
            compare(work, rate, peer.__name__, isolated(peer, images, blur))
