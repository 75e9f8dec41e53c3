"""Where a model looked: what each part of a picture adds to the score of a class, to first order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from actune.data.decode import scaled_to
from actune.data.views.pixels import to_side
from actune.data.views.render import to_float
from actune.devices import to_device
from actune.errors import ActuneError
from actune.models.backbones.base import Backbone
from actune.models.backbones.patches import as_grid, blocks_of, watching
from actune.models.decisions import as_labels, confidence
from actune.models.head import Strangeness
from actune.models.looks.base import Heat
from actune.models.model import Model

LONGEST_MAP, SHOWN_SIDE = 512, 512
FIRST_DEPTH = 1 / 2  # of the blocks that count. Earlier ones make a map noisy
CELLS_OF_PIXELS = 8
OPACITY = 0.7
FAINTEST_SHOWN, FULLY_SHOWN = 0.5, 1.5  # a detector's novelty


class Explanation(NamedTuple):
    heat: np.ndarray  # floats (H, W), with the picture's proportions
    label: str  # the model's answer
    probability: float
    features: np.ndarray
    novelty: float | None
    is_strangeness: bool  # or else the heat is the evidence for a class

    def drawn_on(self, picture: np.ndarray, side: int = SHOWN_SIDE) -> Image.Image:
        """Gives the picture with its map, with that longer side. A usual picture stays cold under a detector."""
        low, high = (FAINTEST_SHOWN, FULLY_SHOWN) if self.is_strangeness else (0, 1e-9)
        size = scaled_to(picture.shape[1], picture.shape[0], side)
        heat = np.asarray(Image.fromarray(self.heat).resize(size, Image.Resampling.BILINEAR))
        strength = ((heat - low) / (max(high, heat.max()) - low)).clip(0, 1)
        colours = Image.fromarray(colormaps["autumn"](strength, OPACITY * strength, bytes=True))
        return Image.alpha_composite(Image.fromarray(picture).resize(size).convert("RGBA"), colours).convert("RGB")


@torch.no_grad()
def explain(model: Model, picture: np.ndarray, classes: np.ndarray | None = None) -> Explanation:
    """Takes a picture at its own size. The map is for those `classes`, by default for the model's own answer."""
    if not isinstance(model.fc, nn.Linear):
        raise ActuneError("This model is an encoder without classes, so it has no answer to explain.")
    images = to_float(to_device(model.as_input(Image.fromarray(picture))[None], model.device).permute(0, 3, 1, 2))
    encoded = torch.cat(apart := model.encode_apart(images), 1)
    features = model.branches(encoded) if model.branches else encoded
    logits, several = model.fc(features), model.thresholds is not None
    probabilities = (logits.sigmoid() if several else logits.softmax(1)).cpu().numpy()
    size = scaled_to(picture.shape[1], picture.shape[0], min(LONGEST_MAP, max(picture.shape[:2])))
    if is_strangeness := isinstance(model.novelty, Strangeness):
        [strangeness] = model.looks[-1].heat(model.backbone, images, images.new_ones(1))
        heat = _painted(strangeness, images, size)
    else:
        if classes is None or not len(classes):
            has = probabilities[0] >= model.thresholds if several else False
            classes = np.flatnonzero(has) if np.any(has) else probabilities.argmax(1)
        weights = model.fc.weight[classes.tolist()].mean(0) - (0 if several else model.fc.weight.mean(0))
        # A cell's share of the picture differs between the sources, so each becomes a density.
        found = [
            each._replace(cells=each.cells * each.cells.numel()) for each in _sources(model, images, apart, weights)
        ]
        heat = sum((_painted(each, images, size) for each in found), torch.zeros(size[::-1]))
    [label] = as_labels(probabilities, model.thresholds, model.classes)
    novelty = float(model.novelty(encoded)) if model.novelty else None
    probability = float(confidence(probabilities, model.thresholds)[0])
    return Explanation(heat.numpy(), label, probability, features[0].cpu().numpy(), novelty, is_strangeness)


def _sources(model: Model, images: Tensor, encoded: list[Tensor], weights: Tensor) -> list[Heat]:
    """Takes weights on what the last layer reads. A backbone or a look that the labels gave no weight is left out."""
    squares, backbones = model.resize(images), model.backbones
    if not model.branches:
        return _through(
            model.backbone, lambda pixels: model.backbone(model.backbone.normalise(pixels)), squares, weights
        )
    sources = [partial(_through, each, each.encode, each.resize(squares)) for each in backbones]
    for look in model.looks:
        sources.append(partial(look.heat, backbones[look.backbone], squares if look.takes == "squares" else images))
    parts = model.branches.linearised(torch.cat(encoded, 1)[0], weights).split([each.shape[1] for each in encoded])
    return [heat for source, part in zip(sources, parts, strict=True) if part.any() for heat in source(part)]


@torch.enable_grad()
def _through(backbone: Backbone, run: Callable[[Tensor], Tensor], squares: Tensor, weights: Tensor) -> list[Heat]:
    """Finds what the score would lose if a patch were the picture's average one, after each of the later blocks."""
    outputs: list[Tensor] = []
    blocks, squares = blocks_of(backbone), squares.clone().requires_grad_()
    with watching(blocks[max(0, round(FIRST_DEPTH * len(blocks)) - 1) :], lambda _, output: outputs.append(output)):
        score = run(squares)[0] @ weights
    layers = [output for output in outputs if (grid := as_grid(output)) is not None and grid.shape[2] > 1]
    found, read = [], layers or [squares]
    for output, gradient in zip(read, torch.autograd.grad(score, read, materialize_grads=True), strict=True):
        values, slopes = as_grid(output.detach()), as_grid(gradient)
        assert values is not None and slopes is not None
        cells = (slopes * (values - values.mean((2, 3), keepdim=True))).sum(1, keepdim=True) / len(read)
        found.append(Heat((_smoothed(cells) if layers else to_side(cells, CELLS_OF_PIXELS))[0]))
    return found


def _smoothed(cells: Tensor) -> Tensor:
    return (cells + 3 * F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)) / 4


def _painted(heat: Heat, images: Tensor, size: tuple[int, int]) -> Tensor:
    """Spreads the cells over a map of that width and height. Where windows overlap, it takes their mean."""
    total, count, sides = torch.zeros(size[::-1]), torch.zeros(size[::-1]), torch.tensor(images.shape[2:])
    windows = torch.cat([0 * sides, sides])[None] if heat.windows is None else heat.windows.cpu()
    scale = torch.tensor(size[::-1])
    for cells, window in zip(heat.cells.cpu(), windows, strict=True):
        top, left = (window[:2] * scale // sides).tolist()
        bottom, right = (((window[:2] + window[2:]) * scale + sides - 1) // sides).tolist()
        spread = F.interpolate(cells[None, None], (bottom - top, right - left), mode="bilinear")
        total[top:bottom, left:right] += spread[0, 0]
        count[top:bottom, left:right] += 1
    return total / count
