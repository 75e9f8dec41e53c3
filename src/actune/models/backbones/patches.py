"""What a backbone's blocks make of each part of a square, before it is averaged. It works alike for every library."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from actune.models.backbones.base import MOST_PREFIX_TOKENS, Backbone, noise_image


class _DeepEnough(Exception):
    """Ends a pass, so that the later blocks cost nothing."""


@contextmanager
def watching(blocks: list[nn.Module], on_output: Callable[[int, Tensor], None]) -> Iterator[None]:
    """Hands each block's number and output to `on_output`. Other threads' passes go by unwatched."""
    thread = threading.get_ident()

    def hook(number: int, _module: nn.Module, _inputs: Any, output: Any) -> None:
        if threading.get_ident() == thread:
            on_output(number, output if isinstance(output, Tensor) else output[0])

    with ExitStack() as stack:
        for number, block in enumerate(blocks):
            stack.enter_context(block.register_forward_hook(partial(hook, number)))
        yield


def blocks_of(backbone: Backbone) -> list[nn.Module]:
    """Gives the modules whose outputs are those of its blocks. A list of layers is never called as a whole."""
    return [block[-1] if isinstance(block, nn.ModuleList) else block for block in backbone.tunable_blocks()]


def as_grid(output: Tensor) -> Tensor | None:
    """Gives a block's output for squares as (N, width, rows, columns), or None if it has no such layout."""
    if output.ndim == 4 and output.shape[2] == output.shape[3]:
        return output
    if output.ndim == 4 and output.shape[1] == output.shape[2]:
        return output.permute(0, 3, 1, 2)
    if output.ndim != 3 or output.shape[1] - (side := math.isqrt(output.shape[1])) ** 2 > MOST_PREFIX_TOKENS:
        return None
    return output[:, -side * side :].mT.unflatten(2, (side, side))


def patches_after(backbone: Backbone, blocks: list[int], squares: Tensor) -> list[Tensor]:
    """Gives the grids after those of its blocks, for floats in [0, 1]."""
    found = []

    def keep(number: int, output: Tensor) -> None:
        found.append(cast(Tensor, as_grid(backbone.normalised_state(output))).float())
        if number == len(blocks) - 1 and not torch.compiler.is_exporting():  # which drops unused blocks itself
            raise _DeepEnough

    with watching([blocks_of(backbone)[block] for block in blocks], keep), suppress(_DeepEnough):
        backbone.encode(squares)
    return found


@torch.no_grad()
def blocks_at(backbone: Backbone, depths: Iterable[float]) -> list[int]:
    """Gives the blocks at those shares of the depth, among the ones that give a grid. Some networks have none."""
    numbers = []

    def note(number: int, output: Tensor) -> None:
        if (grid := as_grid(output)) is not None and grid.shape[2] > 1:
            numbers.append(number)

    with watching(blocks_of(backbone), note):
        backbone.encode(noise_image(backbone.view_size, backbone.mean.device))
    return sorted({numbers[max(1, round(depth * len(numbers))) - 1] for depth in depths}) if numbers else []
