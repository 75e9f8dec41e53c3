"""Other ways to run a backbone while it trains: in less memory, or compiled. The result is the same."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from actune.devices import keep_freed_memory
from actune.models.backbones import blocks
from actune.training.settings import FitSettings

Pass = Callable[[nn.Module, Tensor], Tensor]


def training_pass(settings: FitSettings) -> Pass:
    if settings.activation_checkpointing:
        keep_freed_memory(2**22)
    run = _recomputing if settings.activation_checkpointing else _plain
    if settings.compile == "none":
        return run
    compiled = torch.compile(run, mode="reduce-overhead" if settings.compile == "graphs" else None, dynamic=False)
    return lambda backbone, images: compiled(backbone, images).clone()  # a graph's next replay overwrites its output


def _plain(backbone: nn.Module, images: Tensor) -> Tensor:
    return backbone(images)


def _recomputing(backbone: nn.Module, values: Tensor) -> Tensor:
    """Keeps only each block's input, and runs the block again for its gradients."""
    if hasattr(backbone, "set_grad_checkpointing"):  # timm's models do it themselves
        backbone.set_grad_checkpointing()  # type: ignore[operator]
        return backbone(values)
    for block in blocks(backbone):
        if torch.compiler.is_compiling():  # the compiler itself updates buffers only once
            values = checkpoint(_in_turn, block, values, use_reentrant=False)
        else:
            contexts = lambda block=block: (nullcontext(), _spare_buffers(block))  # noqa: E731
            values = checkpoint(_in_turn, block, values, use_reentrant=False, context_fn=contexts)
    return values


def _in_turn(layers: list[nn.Module], values: Tensor) -> Tensor:
    for layer in layers:
        values = layer(values)
    return values


@contextmanager
def _spare_buffers(layers: list[nn.Module]) -> Iterator[None]:
    """Without this, the second pass would move BatchNorm's running statistics again."""
    modules = [module for layer in layers for module in layer.modules()]
    buffers = [(module, name, value) for module in modules for name, value in module.named_buffers(recurse=False)]
    for module, name, value in buffers:
        setattr(module, name, value.clone())
    try:
        yield
    finally:
        for module, name, value in buffers:
            setattr(module, name, value)
