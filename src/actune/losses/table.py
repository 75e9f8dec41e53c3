"""The pretraining methods. Free of torch, so that settings are checked without importing it."""

import importlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model

from actune.errors import ActuneError, unknown
from actune.schema import Count, NonNegative, Positive, Settings, validate

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Method:
    loss: str | None  # "module.Class" in this package; None for a method that does not train
    # What the loss does to embeddings before it compares them; templates do the same.
    readout: Literal["whiten", "standardise", "unit", "raw"]
    settings: dict[str, Any] = field(default_factory=dict)  # the loss's arguments: (type, default)
    recipe: dict[str, Any] = field(default_factory=dict)  # where its `pretrain` settings differ from ACT's

    @cached_property
    def schema(self) -> type[Settings]:
        return create_model("LossSettings", __base__=Settings, **self.settings)


SLICES = {"slice_size": (Annotated[int, Field(ge=2)], 128)}
ADVERSARY = {"g": (Literal["batch", "split", "dataset"], "batch"), "refresh_steps": (Count, 10)}
PAIRS = {"views": 2, "batch_size": 512}
SIMSIAM_SGD = {"optimizer": "sgd", "lr": 0.06, "weight_decay": 5e-4, "schedule": "cosine", "warmup_steps": 0}

METHODS = {
    "random": Method(None, "whiten"),
    "pretrained": Method(None, "unit"),
    "act": Method("act.Act", "whiten", {"weight": (NonNegative, 5e-3), **SLICES, **ADVERSARY}),
    "act_plain": Method("act.ActPlain", "unit", {"weight": (NonNegative, 5e-2), **ADVERSARY}),
    "wmse": Method("wmse.WhiteningMse", "whiten", SLICES, PAIRS),
    "simclr": Method("simclr.NtXent", "unit", {"temperature": (Positive, 0.5)}, {**PAIRS, "final_norm": True}),
    "byol": Method("siamese.Byol", "unit", {}, {**PAIRS, "predictor_dim": 1024, "teacher_momentum": 0.99}),
    "simsiam": Method(
        "siamese.SimSiam",
        "unit",
        {},
        {**PAIRS, **SIMSIAM_SGD, "hidden_dim": 2048, "dim": 2048, "final_norm": True, "predictor_dim": 512},
    ),
    "barlow_twins": Method(
        "barlow_twins.BarlowTwins", "standardise", {"weight": (NonNegative, 5e-3)}, {"views": 2, "dim": 1024}
    ),
    "vicreg": Method(
        "vicreg.VicReg",
        "raw",
        {"invariance": (NonNegative, 25), "variance": (NonNegative, 25), "covariance": (NonNegative, 1)},
        {"views": 2, "hidden_dim": 2048, "dim": 2048},
    ),
    "haochen": Method("haochen.HaoChen", "raw", {"weight": (NonNegative, 1)}, {"views": 2}),
}


def make_loss(name: str, **settings: Any) -> "nn.Module":
    """A module from embeddings (views, images, dim) to a scalar loss."""
    losses = {name: method.loss for name, method in METHODS.items() if method.loss}
    if name not in losses:
        raise ActuneError(unknown("loss", name, losses))
    module, class_name = losses[name].split(".")
    loss_class = getattr(importlib.import_module(f"actune.losses.{module}"), class_name)
    return loss_class(**validate(METHODS[name].schema, settings).model_dump())
