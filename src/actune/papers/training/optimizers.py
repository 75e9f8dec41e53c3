"""Makes the optimisers and their learning-rate schedules."""

import math
import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, optim

from actune.models.backbones.base import Backbone
from actune.papers.training.compiling import Compiler
from actune.papers.training.muon import Muon
from actune.papers.training.objectives.base import Objective
from actune.papers.training.settings import FitSettings


def parameter_groups(objective: Objective, settings: FitSettings) -> list[dict[str, Any]]:
    """Splits the objective's own groups by their weights' rates and decays."""
    depths = _blocks_above(objective) if settings.layer_decay < 1 else {}
    spared = (
        set()
        if settings.decay_biases
        else {each for name, each in objective.named_parameters() if _is_bias(name, each)}
    )
    groups = []
    for group in objective.parameter_groups():
        parts = defaultdict(list)
        for weight in group["params"]:
            parts[depths.get(weight, 0), weight in spared].append(weight)
        for (depth, is_spared), weights in (parts or {(0, False): []}).items():
            own = {"params": weights, "rate": group.get("rate", 1) * settings.layer_decay**depth}
            groups.append(group | own | ({"weight_decay": 0.0} if is_spared else {}))
    return groups


def _is_bias(name: str, weight: Tensor) -> bool:
    """A normalisation's weights count too, and so do a transformer's tokens and positions."""
    return weight.ndim < 2 or bool(re.search(r"token|pos_embed|position", name.rpartition(".")[2]))


def _blocks_above(objective: Objective) -> dict[Tensor, int]:
    """Counts for each backbone's weights how far they lie below the head. What precedes the first block lies lowest."""
    depths: dict[Tensor, int] = {}
    for backbone in (module for module in objective.modules() if isinstance(module, Backbone)):
        blocks = backbone.tunable_blocks()
        inside = {weight: len(blocks) - number for number, block in enumerate(blocks) for weight in block.parameters()}
        weights = list(backbone.parameters())
        last = max((place for place, weight in enumerate(weights) if weight in inside), default=-1)
        depth = len(blocks) + 1
        for weight in weights[: last + 1]:  # a layer between two blocks goes with the earlier one
            depths[weight] = depth = inside.get(weight, depth)
    return depths


def make_optimizer(groups: list[dict[str, Any]], settings: FitSettings, compiler: Compiler) -> optim.Optimizer:
    groups = [group | {"params": [each for each in group["params"] if each.requires_grad]} for group in groups]
    trained = [parameter for group in groups for parameter in group["params"]]
    # One launch for all parameters. It also lets float16 skip a step without asking the host.
    fused = trained[0].is_cuda or settings.compile != "none"
    if settings.optimizer == "muon":
        return Muon(groups, settings.lr, settings.weight_decay, fused, compiler)
    if settings.optimizer == "sgd":
        sgd = optim.SGD(groups, settings.lr, momentum=0.9, weight_decay=settings.weight_decay, fused=fused)
        for parameter in trained:  # fused SGD leaves this uninitialised if its first step is skipped
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return sgd
    if settings.optimizer == "lars":
        from timm.optim import Lars

        # timm's scales only the groups that have a decay. As is usual, biases and normalisations get neither.
        parts = [
            group
            | {
                "params": members,
                "always_adapt": is_matrix,
                "weight_decay": group.get("weight_decay", settings.weight_decay) * is_matrix,
            }
            for group in groups
            for is_matrix in (True, False)
            if (members := [each for each in group["params"] if (each.ndim > 1) == is_matrix])
        ]
        return Lars(parts, settings.lr, momentum=0.9, trust_coeff=0.001)
    adam = optim.AdamW if settings.optimizer == "adamw" else optim.Adam
    return adam(groups, settings.lr, weight_decay=settings.weight_decay, fused=fused)


def learning_rate(settings: FitSettings, step: int, steps_per_epoch: int) -> float:
    """Gives the rate from the step alone, so that resuming needs no scheduler state."""
    total = settings.epochs * steps_per_epoch
    # A shortened run would otherwise end before its warm-up does.
    warmup = min(settings.warmup_steps + settings.warmup_epochs * steps_per_epoch, total // 4)
    if step < warmup:
        return settings.lr * (step + 1) / warmup
    if settings.schedule == "cosine":
        return settings.lr * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
    if settings.schedule == "steps":  # ACT's drops, 50 and 25 epochs before the end of 1,000
        drops = sum(1000 * step >= epoch * total for epoch in (950, 975))
        return settings.lr * 0.2**drops
    return settings.lr
