"""Encoding a catalogue's images and their views with frozen backbones, a shard at a time. Nothing is encoded twice.

It runs in torch, because ONNX Runtime is no faster. int8 is little faster, and its scales depend on the other images of
a batch, so features could not be kept by image. JPEG drafts are out too, since a picture is known by all its pixels.
"""

import hashlib
import json
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from actune.atomic import sha256_of
from actune.classifier.settings import SHARD_IMAGES, FeatureSettings
from actune.data.catalogue import Catalogue, key_numbers
from actune.data.decode import own_size
from actune.data.features import Shards, Store
from actune.data.views.kinds import KINDS, NUDGES, Kind, render_kind
from actune.data.views.render import to_float
from actune.devices import autocast, inference_dtype, pixels_at_once, to_device
from actune.models.backbones.base import Backbone
from actune.models.backbones.opening import open_backbone
from actune.models.backbones.stored import StoredBackbone, check_exportable
from actune.models.looks.base import Look
from actune.models.looks.stored import StoredLook
from actune.models.settings import BackboneSettings, model_files
from actune.papers.evaluation.features import in_batches
from actune.progress import progress

CPU_PIXELS_AT_ONCE = 2**18  # more would leave the processor's cache
DECODED_AT_ONCE = 128


def stores_for(
    backbones: Sequence[tuple[BackboneSettings, Path]],
    settings: FeatureSettings,
    device: torch.device,
    home: Path,
    code: str = "",
) -> list[Store]:
    """Opens each backbone's store in `home`, or begins it. A backbone comes with the place of its files."""
    stores = []
    for backbone, place in backbones:
        weights, sizes = list(map(sha256_of, model_files(place))), backbone.model_dump(exclude={"name", "supporting"})
        recipe = [weights, sizes, settings.augmentation.dump_for_key(), settings.seed, settings.precision, code]
        folder = folder_for(recipe, home)
        if not all((folder / name).exists() for name in ("store.json", "backbone.json", "backbone.safetensors")):
            begin_store(backbone.name, open_backbone(backbone, place), settings, device, folder)
        stores.append(
            Store.open(
                folder, supporting=backbone.supporting, for_names=backbone.for_names, viewed=not backbone.for_names
            )
        )
    check_exportable(StoredBackbone.open(store.folder).file.stat().st_size for store in stores)
    return stores


def folder_for(recipe: list[Any], home: Path) -> Path:
    return home / hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:16]


def build_for_encoding(folder: Path, device: torch.device) -> Backbone:
    """The stored backbone does the encoding, so that the features are those of the model that is exported."""
    return StoredBackbone.open(folder).build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def begin_store(name: str, backbone: Backbone, settings: FeatureSettings, device: torch.device, folder: Path) -> Store:
    StoredBackbone.save(name, backbone, folder)
    if not (folder / "store.json").exists():
        precision = str(inference_dtype(settings.precision, device)).removeprefix("torch.")
        Store(folder, backbone.parts, precision, backbone.reads_names).save()
    return Store.open(folder)


def drop_other_stores(stores: Sequence[Store], home: Path) -> None:
    for folder in set(home.glob("*/")) - {store.folder for store in stores}:
        shutil.rmtree(folder)


def encode(
    catalogue: Catalogue,
    stores: Sequence[Store],
    settings: FeatureSettings,
    device: torch.device,
    shard_images: int = SHARD_IMAGES,
    only: tuple[int, int] | None = None,
    among: np.ndarray | None = None,
) -> int:
    """Adds what the stores lack, and counts the whole passes through a backbone.

    A sample of the images gets views, and so does each labelled one that may be learnt from. `only` asks for one shard
    of so many, and a trial encodes only `among` some rows.
    """
    wanted = {"clean": np.ones(len(catalogue), bool), "views": np.zeros(len(catalogue), bool)}
    wanted["views"][catalogue.sample(settings.view_images)] = True
    wanted["views"][np.intersect1d(catalogue.labelled, catalogue.learnable)] = True
    if among is not None:
        wanted = {kind: is_wanted & np.isin(np.arange(len(catalogue)), among) for kind, is_wanted in wanted.items()}
    lacking = {
        (number, kind): is_wanted & (Shards(store, kind, store.keys_in(catalogue)).places < 0)
        for number, store in enumerate(stores)
        for kind, is_wanted in wanted.items()
        if store.viewed or kind == "clean"
    }
    rows = np.flatnonzero(np.any(list(lacking.values()), 0))
    needs_square = np.any([lacks & stores[number].of_squares for (number, _), lacks in lacking.items()], 0)
    count = only[1] if only else max(1, math.ceil(len(rows) / shard_images))
    homes = key_numbers(catalogue.keys[rows]) % count  # by hash, so that jobs which run at once need not confer
    shards = [rows[homes == home] for home in ([only[0] - 1] if only else range(count))]

    backbones = cache(partial(build_for_encoding, device=device))

    @cache
    def encoder(number: int) -> tuple[Backbone, Look | None]:
        if not stores[number].ways:
            return backbones(stores[number].folder), None
        stored = StoredLook.open(stores[number].folder)
        return backbones(stored.backbone), stored.build().to(device)

    def encode_rows(number: int, kind: str, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        (backbone, look), precision = encoder(number), stores[number].precision
        if look and look.takes != "squares":
            found = at_own_size(partial(look, backbone), catalogue, rows, device, precision, look.takes == "pictures")
            return torch.cat(list(found)).half().cpu().numpy()
        given = backbone, squares, catalogue.keys[rows]
        if kind == "clean":
            return features_of(*given, None, settings, precision, look)
        return np.stack([features_of(*given, view, settings, precision, look) for view in KINDS], 1)

    def encode_shard(shard: np.ndarray, advance: Callable[[int], None]) -> None:
        done = defaultdict(list)
        try:
            for run in np.array_split(shard, math.ceil(len(shard) / DECODED_AT_ONCE)):
                needed = run[needs_square[run]]
                squares = catalogue.images[needed] if len(needed) else np.zeros(0)
                for (number, kind), lacks in lacking.items():
                    if len(chosen := run[lacks[run]]):
                        values = encode_rows(number, kind, chosen, squares[lacks[needed]])
                        done[number, kind].append((stores[number].keys_in(catalogue)[chosen], values))
                advance(len(run))
        finally:  # an interrupted shard is kept too, as far as it got
            for (number, kind), parts in done.items():
                stores[number].add(kind, *map(np.concatenate, zip(*parts, strict=True)))

    with progress("encoding", sum(map(len, shards))) as advance:
        for shard in filter(len, shards):
            encode_shard(shard, advance)
    rows = np.concatenate(shards)
    counts = ((kind, int(lacks[rows].sum())) for (number, kind), lacks in lacking.items() if not stores[number].ways)
    return sum(count * (len(KINDS) if kind == "views" else 1) for kind, count in counts)


@torch.no_grad()
def features_of(
    backbone: Backbone,
    images: np.ndarray,
    keys: np.ndarray,
    view: Kind | None,
    settings: FeatureSettings,
    precision: str,
    look: Look | None = None,
) -> np.ndarray:
    """Encodes the clean squares, or one kind of view of each, with the backbone or with a `look` that borrows it."""
    device, size = backbone.mean.device, backbone.size if view is None else backbone.view_size
    size, recipe = (images.shape[1], NUDGES) if look else (size, settings.augmentation)

    def compute(batch: np.ndarray) -> Tensor:
        pixels = to_device(images[batch], device)
        if view is None:
            ready = backbone.resize(to_float(pixels.permute(0, 3, 1, 2)), size)
        else:
            ready = render_kind(pixels, key_numbers(keys[batch]), view, recipe, size, settings.seed)
        with autocast(device, getattr(torch, precision)):
            return (look(backbone, ready) if look else backbone.encode(ready)).half()

    at_once = max(4, pixels_at_once(device, CPU_PIXELS_AT_ONCE) // max(size, backbone.view_size) ** 2)
    return torch.cat([values for _, values in in_batches(np.arange(len(images)), at_once, compute)]).cpu().numpy()


def at_own_size(
    compute: Callable[[Tensor], Tensor],
    catalogue: Catalogue,
    rows: np.ndarray,
    device: torch.device,
    precision: str,
    needs_pixels: bool = True,
) -> Iterator[Tensor]:
    """Hands each row's picture to `compute`, as a batch of one. A blank one is enough to tell the size by."""
    for row in rows.tolist():
        if needs_pixels:
            picture = to_float(to_device(catalogue.picture(row)[None], device).permute(0, 3, 1, 2))
        else:
            picture = torch.zeros((), device=device).expand(1, 3, *own_size(*catalogue.sizes[row].tolist())[::-1])
        with torch.no_grad(), autocast(device, getattr(torch, precision)):
            found = compute(picture)
        yield found
