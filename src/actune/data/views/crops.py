"""Draws the random resized crops, and cuts them from squares on the device or from whole pictures on the host."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn import functional as F

from actune.data.settings import ViewSettings
from actune.data.views import pixels
from actune.data.whole_pictures import WholePictures

ATTEMPTS = 10  # as in torchvision's RandomResizedCrop
CROP_DRAWS = 2 * ATTEMPTS + 3


def between(draws: Tensor, low: float, high: float) -> Tensor:
    return low + draws * (high - low)


def crop_and_flip(images: Tensor, draws: Tensor, recipe: ViewSettings, size: tuple[int, int]) -> Tensor:
    """Takes floats (N, 3, H, W), and a row of CROP_DRAWS for each."""
    (height, width), is_cubic = images.shape[2:], recipe.interpolation == "bicubic"
    top, left, tall, wide = draw_boxes(draws, height, width, recipe)
    rows = pixels.resampling_matrix(top, tall, height, size[0], is_cubic)
    columns = pixels.resampling_matrix(left, wide, width, size[1], is_cubic)
    columns = torch.where((draws[:, -1] < recipe.flip)[:, None, None], columns.flip(1), columns)
    cropped = pixels.apply_matrices(images, rows, columns)
    return cropped.clamp_(0, 1) if is_cubic else cropped


def crop_pictures(
    pictures: WholePictures, indices: np.ndarray, groups: Sequence[tuple[np.ndarray, ViewSettings]]
) -> list[np.ndarray]:
    """Decodes each picture once. Each group's draws (views, N, any) give its crops, as uint8 (views, N, 3, H, W)."""
    sides = [recipe.size or pictures.side for _, recipe in groups]
    found = [
        np.empty((*draws.shape[:2], 3, side, side), np.uint8) for (draws, _), side in zip(groups, sides, strict=True)
    ]

    def cut(place: int, picture: Image) -> None:
        # torch resizes bytes whose channels come last several times as fast as Pillow does, and alike but for rounding.
        whole = torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None]
        for (draws, recipe), crops in zip(groups, found, strict=True):
            own = draws[:, place, :CROP_DRAWS]
            boxes = torch.stack(draw_boxes(torch.from_numpy(own), picture.height, picture.width, recipe), 1).long()
            for crop, (top, left, tall, wide), flip in zip(crops[:, place], boxes.tolist(), own[:, -1], strict=True):
                part = whole[..., top : top + tall, left : left + wide].contiguous(memory_format=torch.channels_last)
                view = F.interpolate(part, crop.shape[1:], mode=recipe.interpolation, antialias=True)[0].numpy()
                crop[:] = view[..., ::-1] if flip < recipe.flip else view

    pictures.in_workers(cut, indices)
    return found


def draw_boxes(draws: Tensor, height: int, width: int, recipe: ViewSettings) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Gives each crop's top, left, height and width, in whole pixels."""
    areas, ratios, (top, left, _) = draws[:, :ATTEMPTS], draws[:, ATTEMPTS:-3], draws[:, -3:].T
    areas = between(areas, *recipe.crop_area) * height * width
    ratios = between(ratios, *map(math.log, recipe.crop_ratio)).exp()
    heights, widths = (areas / ratios).sqrt().round(), (areas * ratios).sqrt().round()
    fitting = (heights > 0) & (heights <= height) & (widths > 0) & (widths <= width)
    # Not `fitting.max(1)`: compiled for CUDA, torch 2.11 gives wrong indices for booleans.
    attempts = torch.arange(ATTEMPTS, device=draws.device)
    first = torch.where(fitting, attempts, ATTEMPTS - 1).amin(1, keepdim=True)
    fits = fitting.gather(1, first)

    def axis(lengths: Tensor, fallback: int, position: Tensor, whole: int) -> tuple[Tensor, Tensor]:
        # When no attempt fits, the crop is the centre of the image, as large as the ratios allow.
        length = torch.where(fits, lengths.gather(1, first), max(1, min(fallback, whole)))[:, 0]
        start = torch.where(fits[:, 0], position * (whole - length + 1), (whole - length) / 2).floor()
        return start.minimum(whole - length), length

    top, tall = axis(heights, round(width / recipe.crop_ratio[0]), top, height)
    left, wide = axis(widths, round(height * recipe.crop_ratio[1]), left, width)
    return top, left, tall, wide
