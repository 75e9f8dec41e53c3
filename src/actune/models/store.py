"""The folder format of a model: model.json and safetensors weights."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from actune.atomic import link, sha256_of
from actune.data.decode import LONGEST_SIDE
from actune.data.decoding import LATEST, Decoding
from actune.models import labelled
from actune.models.backbones.stored import StoredBackbone, build_backbone, save_tensors
from actune.models.description import (
    OWN_SIZE,
    RESIZE,
    SHARED,
    checked_weights,
    damaged,
    read_description,
    write_description,
)
from actune.models.head import Branches, Head, Novelty, Strangeness
from actune.models.looks.stored import StoredLook, build_look
from actune.models.model import Model, make_head, new_encoder
from actune.models.settings import EncoderSettings
from actune.schema import validate

NOVELTY = "novelty.safetensors"


def save_network(network: Model, folder: Path, decoding: Decoding | None = None) -> None:
    """Saves a model that was trained as one network, under the names that its own library loads."""
    weights = {_stored_name(network, name): value for name, value in network.state_dict().items()}
    save_tensors(
        {name: value for name, value in weights.items() if not name.startswith("novelty.")},
        folder / "model.safetensors",
    )
    mean, std = (list(values) for values in network.backbone.preprocessing[:2])
    description = {
        "encoder": network.backbone.describe(),
        "classes": network.classes,
        "preprocessing": {"size": network.input_size, "resize": RESIZE, "mean": mean, "std": std},
        **({} if network.thresholds is None else {"thresholds": network.thresholds.tolist()}),
    }
    if network.novelty:  # apart, since that library would refuse tensors which it does not know
        save_tensors(network.novelty.state_dict(), folder / NOVELTY)
        description |= {"novelty": True, SHARED: {"novelty": sha256_of(folder / NOVELTY)}}
    write_description(description, folder, decoding or network.decoding)


def save_fitted(
    backbones: list[StoredBackbone],
    head: Head,
    shared: dict[str, Path],
    size: int,
    folder: Path,
    decoding: Decoding,
    looks: Sequence[StoredLook] = (),
    **stated: Any,
) -> None:
    """Saves a head, and links to its backbones and looks. `shared` names files with the first rows of its tensors."""
    weights = dict(head.state_dict())
    for stem, file in shared.items():
        weights |= {f"{stem}.{name}": weights[f"{stem}.{name}"][len(rows) :] for name, rows in load_file(file).items()}
    save_tensors(weights, folder / "model.safetensors")
    shared = shared | {f"backbones.{number}": backbone.file for number, backbone in enumerate(backbones)}
    shared |= {f"looks.{number}": look.file for number, look in enumerate(looks)}
    # Each backbone normalises for itself.
    preprocessing = {"size": size, "resize": RESIZE, "mean": [0.0] * 3, "std": [1.0] * 3}
    if any(look.kind.takes != "squares" for look in looks):
        preprocessing |= {"resize": OWN_SIZE, "own_size": True, "longest_side": LONGEST_SIDE}
    description = {
        "classes": head.classes,
        **stated,
        "preprocessing": preprocessing,
        "backbones": [backbone.description for backbone in backbones],
        **({"looks": [look.described_among(backbones) for look in looks]} if looks else {}),
        "novelty": head.novelty is not None,
        **({} if head.thresholds is None else {"thresholds": head.thresholds.tolist()}),
        SHARED: {stem: sha256_of(link(file, folder / f"{stem}.safetensors")) for stem, file in shared.items()},
    }
    write_description(description, folder, decoding)


def copy_model(folder: Path, out: Path) -> None:
    for stem in read_description(folder).get(SHARED, {}):
        link(folder / f"{stem}.safetensors", out / f"{stem}.safetensors")
    for name in ("model.json", "model.safetensors"):
        shutil.copyfile(folder / name, out / name)
    _copy_labelled(folder, out)


def save_in_one_file(folder: Path, out: Path) -> None:
    """Copies a model so that model.safetensors holds all its weights. A single network's are there already."""
    description, weights = read_model(folder)
    if "backbones" not in description:
        return copy_model(folder, out)
    save_tensors(weights, out / "model.safetensors")
    write_description({name: value for name, value in description.items() if name != SHARED}, out)
    _copy_labelled(folder, out)


def _copy_labelled(folder: Path, out: Path) -> None:
    if (folder / labelled.FILE).exists():
        shutil.copyfile(folder / labelled.FILE, out / labelled.FILE)


def load(folder: str | os.PathLike[str]) -> Model:
    """Gives a finished encoder or classifier, on the CPU and in evaluation mode.

    It maps floats in [0, 1], (N, 3, H, W), to features, or to logits in the order of its `classes`.
    """
    description, weights = read_model(Path(folder))
    try:
        model = _build(description, weights)
    except Exception as error:  # each library has its own errors for a description that it cannot build
        cause = f"it lacks or misnames {error}" if isinstance(error, KeyError) else error
        raise damaged(Path(folder), f"model.json describes no network that fits the weights: {cause}") from None
    model.decoding = Decoding.stored_in(description["preprocessing"], LATEST)
    return model.eval()


def read_model(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    description, weights = read_description(folder), dict[str, Tensor]()
    try:
        for stem, file in checked_weights(description, folder).items():
            for name, value in load_file(file).items():
                name = name if stem == "model" else f"{stem}.{name}"
                weights[name] = torch.cat([weights[name], value]) if name in weights else value
    except SafetensorError as error:
        raise damaged(folder, error) from None
    return description, weights


def build_head(description: dict[str, Any], weights: dict[str, Tensor]) -> Head:
    head = Head(Branches(**under("branches.", weights)), description["classes"])
    if description.get("novelty"):
        head.novelty = Strangeness() if "detector" in description else Novelty(**under("novelty.", weights))
    head.thresholds = np.array(description["thresholds"]) if description.get("thresholds") else None
    others = ("backbones.", "looks.")
    head.load_state_dict({name: value for name, value in weights.items() if not name.startswith(others)})
    return head


def under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def _build(description: dict[str, Any], weights: dict[str, Tensor]) -> Model:
    size = description["preprocessing"]["size"]
    if "backbones" in description:
        numbered = enumerate(description["backbones"])
        backbones = [build_backbone(each, under(f"backbones.{number}.", weights)) for number, each in numbered]
        numbered = enumerate(description.get("looks", []))
        looks = [build_look(each, under(f"looks.{number}.", weights)) for number, each in numbered]
        return Model(backbones, size, build_head(description, weights), looks)
    network = new_encoder(validate(EncoderSettings, description["encoder"], "encoder"), size)
    if description["classes"]:
        network.add_classifier(description["classes"])
    network.novelty = Novelty(**under("novelty.", weights)) if description.get("novelty") else None
    network.thresholds = np.array(description["thresholds"]) if description.get("thresholds") else None
    own_names = {_stored_name(network, name): name for name in network.state_dict()}
    network.load_state_dict({own_names.get(name, name): value for name, value in weights.items()})
    return network


def save_head(head: nn.Module, folder: Path) -> None:
    save_tensors(head.state_dict(), folder / "head.safetensors")


def load_head(folder: Path) -> nn.Module:
    """The projection head that pretraining left. Public weights come without one."""
    if not (folder / "head.safetensors").exists():
        return nn.Identity()
    weights = load_file(folder / "head.safetensors")
    layers = sum(value.ndim == 2 for value in weights.values())
    if not layers:
        return nn.Identity()
    (hidden, inputs), last = weights["0.weight"].shape, 3 * (layers - 1)
    head = make_head(inputs, hidden, len(weights[f"{last}.weight"]), f"{last + 1}.weight" in weights, layers)
    head.load_state_dict(weights)
    return head.eval()


def _stored_name(network: Model, name: str) -> str:
    """A tensor's name in torchvision and timm."""
    if name.startswith("fc."):
        return network.backbone.classifier_name + name.removeprefix("fc")
    return name.removeprefix("backbone.").removeprefix(network.backbone.stored_without)
