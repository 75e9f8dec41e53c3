"""Pretrains an encoder, or scores one, without a workspace."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from torch import nn

from actune.api.images import to_squares
from actune.api.registering import plugged_architecture, plugged_method
from actune.data.decoding import Decoding
from actune.data.given import as_sequence
from actune.data.given_labels import number_splits
from actune.data.imageset import UNLABELLED, ImageSet
from actune.data.settings import CacheSettings, DownloadSettings, Side, ViewSettings
from actune.devices import choose_device
from actune.errors import ActuneError
from actune.models.backbones.registry import ARCHITECTURES
from actune.models.model import Model, new_encoder
from actune.models.public_weights import fetch_weights
from actune.models.settings import EncoderSettings
from actune.models.store import load, load_head
from actune.papers import evaluate as evaluating
from actune.papers import pretrain as pretraining
from actune.papers.evaluation.settings import EvaluateSettings
from actune.papers.losses.registry import METHODS
from actune.papers.pairs import temporary_pairs
from actune.papers.training.settings import PretrainSettings
from actune.registry import Entry, Plugged, Registry
from actune.schema import Natural, Settings, as_in_yaml, validate
from actune.workflow.planning.feasibility import check_pretraining, reads_pair_cache
from actune.workflow.planning.resolve import merge
from actune.workflow.results.manifests import read_manifest

KEPT_WEIGHTS = Path("~/.cache/actune").expanduser()
ONLY_IN_A_WORKSPACE = {"source", "continues", "processes", "nodes", "knn_every", "snapshot_every"}


class RunSettings(Settings):
    seed: Natural = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    image_size: Side | None = None  # by default the images' own, up to 224
    augmentation: ViewSettings = ViewSettings()


def pretrain(images: Any, method: Any = "act", **settings: Any) -> nn.Module:
    """Trains an encoder from floats in [0, 1], (N, 3, H, W), to features. Its `history` has a row for each epoch.

    `method` is a name, or your own loss from embeddings (views, images, dim) to a scalar. The settings are the keys of
    `pretrain` in params.yaml, and `seed`, `device`, `image_size` and `augmentation`. `encoder` may also be an
    architecture's name, or your own module, which is trained in place on normalised images.
    """
    run, settings = _split(settings)
    if unusable := settings.keys() & ONLY_IN_A_WORKSPACE:
        raise ActuneError(f"{min(unusable)}: this setting needs a workspace.")
    with ExitStack() as temporary:
        if callable(method):
            method = temporary.enter_context(_registered(METHODS, plugged_method(Plugged(method, None))))
        if isinstance(own := settings.get("encoder"), nn.Module):
            settings["encoder"] = temporary.enter_context(_as_architecture(own))
        if isinstance(settings.get("encoder"), str):
            settings["encoder"] = {"architecture": settings["encoder"]}
        entry = METHODS[METHODS.known(method)]
        chosen = validate(PretrainSettings, merge(entry.recipe, settings))
        validate(entry.schema, chosen.loss, "loss")
        check_pretraining(method, entry, chosen, CacheSettings(views=chosen.views))
        squares, device = to_squares(as_sequence(images), run.image_size), choose_device(run.device)
        rounds = []
        if reads_pair_cache(entry, chosen):
            rounds = [temporary_pairs(squares.images, run.augmentation, chosen.views, run.seed, device)]
        weights = chosen.encoder.weights_file
        if name := chosen.encoder.public_weights:
            weights = fetch_weights(name, chosen.encoder.architecture, KEPT_WEIGHTS, DownloadSettings()).file
        result = pretraining.pretrain(
            squares.images, method, chosen, run.augmentation, run.seed, device, weights=weights, rounds=rounds
        )
    network = result.network.eval()
    network.decoding, network.training_pass = squares.decoding, None
    # Beside its layers, not among them: `probe` sees templates through the head.
    vars(network).update(history=pd.DataFrame(result.history), _through=(result.head, entry.readout, run.augmentation))
    return network


def probe(encoder: Any, train: tuple[Any, Any], test: tuple[Any, Any], **settings: Any) -> pd.DataFrame:
    """Scores a frozen encoder, in percent, with a row for each `protocol`, `metric`, count of `shots` and `draw`.

    `encoder` is from `pretrain` or `load`, a model's folder, or your own module of normalised images. `train` and
    `test` are pairs of images and labels. The settings are the keys of `evaluate` in params.yaml, and `seed`, `device`,
    `image_size` and `augmentation`.
    """
    run, others = _split(settings)
    chosen, device = validate(EvaluateSettings, others), choose_device(run.device)
    head, readout, views = getattr(encoder, "_through", (None, "unit", run.augmentation))
    if isinstance(encoder, str | os.PathLike):
        method = (read_manifest(Path(encoder)) or {}).get("settings", {}).get("method")
        head, readout = load_head(Path(encoder)), METHODS[method].readout if method in METHODS else "unit"
        encoder = load(encoder)
    if not isinstance(encoder, nn.Module):
        raise ActuneError(f"The encoder should be a torch module or a model's folder, not {type(encoder).__name__}.")
    splits = _as_splits(
        train, test, run.image_size or getattr(encoder, "input_size", None), getattr(encoder, "decoding", Decoding())
    )
    modes, home = {layer: layer.training for layer in encoder.modules()}, next(encoder.parameters(), None)
    place = home.device if home is not None else device
    try:
        network = encoder
        if not isinstance(network, Model):
            with _as_architecture(encoder) as name:
                network = new_encoder(EncoderSettings(architecture=name), splits["train"].images.shape[1])
        recipe = (run.augmentation if "augmentation" in settings else views).model_copy(
            update={"size": network.input_size}
        )
        pairs = temporary_pairs(splits["train"].images, recipe, 2, run.seed, device) if chosen.pair_readers else None
        head = head.to(device).eval() if head is not None else None
        rows = evaluating.evaluate(
            network.to(device), splits, chosen, run.seed, head=head, readout=readout, pairs=pairs
        )
    finally:
        encoder.to(place)
        for layer, mode in modes.items():
            layer.training = mode
    return pd.DataFrame([asdict(row) for row in rows if row.protocol]).astype({"shots": "Int64", "draw": "Int64"})


def _split(settings: dict[str, Any]) -> tuple[RunSettings, dict[str, Any]]:
    plain = as_in_yaml(settings)
    return validate(RunSettings, {key: plain.pop(key) for key in RunSettings.model_fields if key in plain}), plain


def _as_splits(train: Any, test: Any, side: int | None, decoding: Decoding) -> dict[str, ImageSet]:
    images, given = {}, {}
    for name, pair in {"train": train, "test": test}.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ActuneError(f"{name} should be a pair: (images, labels).")
        images[name] = as_sequence(pair[0])
        given[name] = pair[1], len(images[name])
    classes, labels = number_splits(given)
    splits = {}
    for name in images:
        if (labels[name] == UNLABELLED).all():
            raise ActuneError(f"No image of {name} has a label.")
        squares = to_squares(images[name], side, decoding)
        side, decoding = squares.images.shape[1], squares.decoding
        splits[name] = ImageSet(squares.images, labels[name], classes)
    return splits | {"val": ImageSet(splits["test"].images[:0], splits["test"].labels[:0], classes)}


def _as_architecture(module: nn.Module) -> Any:
    return _registered(ARCHITECTURES, plugged_architecture(Plugged(lambda: module, None)))


@contextmanager
def _registered(registry: Registry[Any], entry: Entry) -> Iterator[str]:
    registry.register(name := f"yours-{uuid.uuid4().hex[:8]}", entry)
    try:
        yield name
    finally:
        del registry[name]
