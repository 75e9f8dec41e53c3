"""Renders random views in batches. A view depends on seed, epoch, image index and view number alone."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from actune.data.settings import ViewSettings
from actune.data.views import pixels
from actune.data.views.crops import CROP_DRAWS, between, crop_and_flip
from actune.data.views.registry import AUGMENTATIONS
from actune.devices import full_precision, to_device
from actune.errors import ActuneError
from actune.schema import as_in_yaml, validate

DRAWS = [CROP_DRAWS, 9, 2, 1]  # for the crop, the colours, the blur and solarising
CPU_CHUNK_PIXELS = 2**18  # keeps the many element-wise passes inside the processor's cache
GPU_CHUNK_PIXELS = 2**24  # few launches, in bounded memory


def make_views(images: Tensor, *, views: int, seed: int, epoch: int, indices: Any = None, **recipe: Any) -> Tensor:
    """Renders ACT's views, without blur: from uint8 (N, H, W, 3) to floats in [0, 1], (views, N, 3, H, W).

    For batches of a dataset, pass the images' places in it as `indices`. Without them, the first image of every batch
    gets the same augmentations throughout an epoch. `recipe` takes the keys of `views` in params.yaml.
    """
    images = torch.as_tensor(images)
    if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[-1] != 3 or not images.numel():
        raise ActuneError(f"images should be uint8 (N, H, W, 3), not {images.dtype} {tuple(images.shape)}.")
    if views < 1:
        raise ActuneError(f"views should be at least 1, not {views}.")
    places = (
        np.arange(len(images))
        if indices is None
        else np.asarray(indices.cpu() if isinstance(indices, Tensor) else indices)
    )
    if places.shape != (len(images),) or places.dtype.kind not in "iu" or places.min() < 0:
        raise ActuneError(f"indices should be {len(images)} whole numbers from 0, one for each image.")
    draws = to_device(uniform_draws(seed, epoch, places, views), images.device)
    return render_drawn(images, draws, validate(ViewSettings, as_in_yaml(recipe)))


def render_drawn(images: Tensor, draws: Tensor, recipe: ViewSettings, are_cropped: bool = False) -> Tensor:
    """Renders the views for `draws` from `uniform_draws`. This part runs on the device, and can be compiled.

    `images` are uint8 (N, H, W, 3); or, if they `are_cropped`, what `crop_pictures` gives.
    """
    planes = images.flatten(0, 1) if are_cropped else images.permute(0, 3, 1, 2).contiguous()
    size, count = (recipe.size or planes.shape[2], recipe.size or planes.shape[3]), draws.shape[1]
    draws = draws.flatten(0, 1)
    sources = torch.arange(len(draws), device=images.device) % len(planes)
    rendered = torch.empty(len(draws), 3, *size, device=images.device)
    chunk = max(1, (CPU_CHUNK_PIXELS if _is_plain_cpu(images) else GPU_CHUNK_PIXELS) // math.prod(size))
    with full_precision(images.device):
        for start in range(0, len(draws), chunk):
            part = slice(start, start + chunk)
            crop, colour, blur, solarise = draws[part].split(DRAWS, dim=1)
            views = to_float(planes.index_select(0, sources[part]))
            if are_cropped:
                views = _recolour(views, colour, recipe)
            elif recipe.colour_first:
                views = crop_and_flip(_recolour(views, colour, recipe), crop, recipe, size)
            else:
                views = _recolour(crop_and_flip(views, crop, recipe, size), colour, recipe)
            torch.clamp(_solarise(_blur(views, blur, recipe), solarise, recipe), 0, 1, out=rendered[part])
        for name, settings in recipe.extra.items():  # whose seeds predate the last draw
            AUGMENTATIONS[name].load()(rendered, draws[:, :-1], name, **settings or {})
    return rendered.unflatten(0, (-1, count))


def _is_plain_cpu(images: Tensor) -> bool:
    """There it pays to work in small chunks, and to skip views. The compiler fuses passes, and needs fixed shapes."""
    return images.is_cpu and not torch.compiler.is_compiling()


def to_float(images: Tensor) -> Tensor:
    return images.float().div_(255)


def uniform_draws(seed: int, epoch: int, indices: np.ndarray, views: int) -> np.ndarray:
    """Gives (views, N, draws) in [0, 1) by hashing with SplitMix64: a generator's stream would depend on the batch."""
    state = np.zeros((1, 1, 1), np.uint64)
    draws = np.arange(sum(DRAWS))
    for counter in (seed, epoch, np.arange(views)[:, None, None], indices[:, None], draws):
        state = state + (np.atleast_1d(counter).astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
        state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
        state = (state ^ (state >> 27)) * 0x94D049BB133111EB
        state ^= state >> 31
    return (state >> 40).astype(np.float32) / 2**24


def _recolour(images: Tensor, draws: Tensor, recipe: ViewSettings) -> Tensor:
    """Changes brightness, contrast and saturation in each image's own order, then hue, then greyscale."""
    jittered, greyed, hue = draws[:, 0] < recipe.jitter, draws[:, 1] < recipe.greyscale, draws[:, 2]
    strengths = (recipe.brightness, recipe.contrast, recipe.saturation)
    factors = torch.stack([between(draws[:, 3 + i], max(0, 1 - s), 1 + s) for i, s in enumerate(strengths)], 1)
    factors = torch.where(jittered[:, None], factors, 1)
    if recipe.jitter:
        for operation in draws[:, 6:].argsort(1).T:
            images = pixels.blend(images, factors.gather(1, operation[:, None]), operation == 1, operation == 2)
        images = pixels.shift_hue(images, between(hue, -recipe.hue, recipe.hue) * jittered)
    return images.lerp_(pixels.grey(images), greyed.float().view(-1, 1, 1, 1))


def _blur(images: Tensor, draws: Tensor, recipe: ViewSettings) -> Tensor:
    if not recipe.blur:
        return images
    is_blurred = draws[:, 0] < recipe.blur
    sigma = torch.where(is_blurred, between(draws[:, 1], *recipe.blur_sigma), 1e-3)

    def blurred(images: Tensor, sigma: Tensor) -> Tensor:
        matrices = {size: pixels.blur_matrix(sigma, size) for size in set(images.shape[2:])}
        return pixels.apply_matrices(images, *(matrices[size] for size in images.shape[2:]))

    if not _is_plain_cpu(images):
        return blurred(images, sigma)
    if len(chosen := is_blurred.nonzero()[:, 0]):
        images.index_copy_(0, chosen, blurred(images.index_select(0, chosen), sigma[chosen]))
    return images


def _solarise(images: Tensor, draws: Tensor, recipe: ViewSettings) -> Tensor:
    if not recipe.solarise:
        return images
    return torch.where((draws < recipe.solarise)[..., None, None], images.minimum(1 - images), images)
