"""Defines the decorators by which a plug-in adds to what params.yaml can name. Each gives back what it decorates."""

import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from actune.data.datasets.registry import DATASETS, Dataset
from actune.data.views.registry import AUGMENTATIONS, Augmentation, AugmentationSettings
from actune.errors import ActuneError
from actune.models.backbones.registry import ARCHITECTURES, Architecture
from actune.papers.losses.registry import METHODS, Method, Readout
from actune.papers.losses.settings import LossSettings
from actune.papers.training.objectives.registry import OBJECTIVES, ObjectiveEntry
from actune.papers.training.settings import PretrainSettings
from actune.registry import Plugged, Registry
from actune.schema import NAME, Settings, schema_of, validate

Value = TypeVar("Value", bound=Callable[..., Any])
Decorator = Callable[[Value], Value]


def register_loss(name: str, *, readout: Readout = "unit", **recipe: Any) -> Decorator:
    """Registers a module or function from embeddings (views, images, dim) to a scalar. Other arguments are settings.

    `recipe` is where its `pretrain` settings differ from ACT's, and `readout` is how templates normalise embeddings.
    """
    validate(PretrainSettings, recipe, f"the recipe of {name}")
    return _decorator(METHODS, name, lambda plugged: plugged_method(plugged, readout, recipe))


def plugged_method(plugged: Plugged, readout: Readout = "unit", recipe: dict[str, Any] | None = None) -> Method:
    inputs = (
        0 if inspect.isclass(plugged.value) else 2 if {"predictor_dim", "teacher_momentum"} & set(recipe or {}) else 1
    )
    schema = schema_of(plugged.value, LossSettings, inputs)
    code = "actune.papers.losses.plugged:PluggedLoss"
    return Method(code=code, plugged=plugged, schema=schema, readout=readout, recipe=recipe or {})


def register_objective(name: str) -> Decorator:
    """Registers a function of `clean` logits (images, classes), `views`' logits (views, images, classes) and `labels`.

    It gives a scalar. Its other arguments are its settings, under `finetune.options`.
    """
    return _decorator(OBJECTIVES, name, _plugged_objective)


def _plugged_objective(plugged: Plugged) -> ObjectiveEntry:
    code = "actune.papers.training.objectives.plugged:PluggedObjective"
    return ObjectiveEntry(code=code, plugged=plugged, schema=schema_of(plugged.value, Settings, 3))


def register_encoder(name: str) -> Decorator:
    """Registers a class or function that makes a module from normalised images (N, 3, H, W) to features (N, width).

    Its arguments are its settings, under `encoder.options`; but one called `input_size` gets the images' side.
    """
    return _decorator(ARCHITECTURES, name, plugged_architecture)


def plugged_architecture(plugged: Plugged) -> Architecture:
    schema = schema_of(plugged.value, Settings, 0, without="input_size")
    return Architecture(code="actune.models.backbones.plugged:PluggedBackbone", plugged=plugged, schema=schema)


def register_augmentation(name: str) -> Decorator:
    """Registers a function from one view, floats in [0, 1], (3, H, W), to another. Other arguments are settings.

    The random generators of torch, NumPy and Python are seeded for each view.
    """
    return _decorator(AUGMENTATIONS, name, _plugged_augmentation)


def _plugged_augmentation(plugged: Plugged) -> Augmentation:
    schema = schema_of(plugged.value, AugmentationSettings, 1)
    return Augmentation(code="actune.data.views.plugged:augment", plugged=plugged, schema=schema)


def register_dataset(name: str, *, version: int = 1) -> Decorator:
    """Registers a function that gives a mapping from "train", "test" and perhaps "val" to pairs of images and labels.

    Raise `version` when the files that it reads have changed.
    """
    code = "actune.data.datasets.plugged:read"
    return _decorator(
        DATASETS, name, lambda plugged: Dataset(code=code, plugged=plugged, version=version, reader=name, files={})
    )


def _decorator(registry: Registry[Any], name: str, make_entry: Callable[[Plugged], Any]) -> Decorator:
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise ActuneError(
            f"A {registry.kind} is registered by a name of letters, digits, '_', '-' and '.', not {name!r}."
        )
    file = Path(sys._getframe(2).f_globals.get("__file__", ""))

    def register(value: Value) -> Value:
        if not callable(value):
            raise ActuneError(
                f"The {registry.kind} {name!r} should be a class or a function, not {type(value).__name__}."
            )
        registry.register(name, make_entry(Plugged(value, file if file.is_file() else None)))
        return value

    return register
