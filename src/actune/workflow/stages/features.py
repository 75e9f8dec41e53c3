"""Encodes what is new of a dataset's images and their views, with each backbone that a trial keeps.

The stores grow in the job's cache, so that a killed run keeps its shards. Its result links to their files.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from actune.atomic import link
from actune.classifier.encode import drop_other_stores, encode, features_of, stores_for
from actune.classifier.settings import FeatureSettings
from actune.classifier.trial import choose_stores, worth_trying
from actune.data.catalogue import Catalogue, open_catalogue
from actune.data.features import Features, Store, find_keys, save_stores
from actune.devices import inference_dtype
from actune.migrations.features import CARRIED_OVER, former_shards
from actune.models.backbones.stored import StoredBackbone
from actune.models.settings import BackboneSettings
from actune.papers.evaluation.rows import Row
from actune.progress import log
from actune.workflow.execution.task import Task
from actune.workflow.planning.flat import flatten
from actune.workflow.results.hashing import hash_file
from actune.workflow.results.manifests import read_manifest
from actune.workflow.results.scores import save_scores

FLOAT32_ROUNDING = 5e-4  # of a vector's length, once it is stored in 16 bits. bfloat16 moves it further


def run(task: Task, backbones: list[BackboneSettings], features: FeatureSettings) -> None:
    device = task.start_torch(lambda device: inference_dtype(features.precision, device))
    catalogue, home = open_catalogue(task.input("images"), task.threads), task.cache_folder(is_checked=True)
    with FileLock(f"{home}.lock"):  # against the jobs of other shards
        if not task.forced:
            _bring_in_result(task, home)
        candidates = worth_trying(list(zip(backbones, task.backbones, strict=True)), catalogue)
        tried = stores_for(candidates, features, device, home, task.code)
        tried = [_carried_over(task, store, catalogue, features) for store in tried]
        stores, choice, _, rejected, passes = choose_stores(
            catalogue, tried, [place for _, place in candidates], features, device
        )
    passes += encode(catalogue, stores, features, device, task.runtime.shard_images, task.shard)
    log.info("%d images; %d passes through a backbone, beyond what was stored", len(catalogue), passes)
    if task.shard:
        return
    save_stores(stores, task.out, choice)
    drop_other_stores([*tried, *stores, *rejected], home)
    found = Features(stores, catalogue)
    counts = {"files": catalogue.about.files, "images": len(found), "viewed_images": int(found.has_views.sum())}
    counts["width"] = sum(part.width for part in found.parts)
    save_scores([Row("features", name, count) for name, count in counts.items()], task.out)


def _bring_in_result(task: Task, home: Path) -> None:
    """The cache lacks the job's last result after `dvc pull`, and shares any damage that was done to it."""
    for theirs in task.earlier.glob("*/store.json") if task.earlier else []:
        if (ours := home / theirs.parent.name / theirs.name).exists() and hash_file(ours) != hash_file(theirs):
            shutil.rmtree(ours.parent)  # the result is from a machine with another precision
    for name, expected in (read_manifest(task.job.folder) or {}).get("outputs", {}).items():
        published, cached = task.job.folder / name, home / name
        if "/" not in name or not published.exists():
            continue
        if task.earlier or hash_file(published) == expected:
            if not cached.exists():
                link(published, cached)
        elif cached.exists() and cached.samefile(published):
            cached.unlink()


def _carried_over(task: Task, store: Store, catalogue: Catalogue, settings: FeatureSettings) -> Store:
    """Gives a new store the features that an earlier release left. One image shows their precision."""
    if not task.earlier or any(store.folder.glob("views/*.keys.npy")):
        return store
    backbone = StoredBackbone.open(store.folder)
    if not (shards := former_shards(task.earlier, backbone.description, backbone.file, flatten(task.job.settings))):
        return store
    places = find_keys(catalogue.keys, shards["clean"][0])
    if not len(row := np.flatnonzero(places >= 0)[:1]):
        return store
    exact = features_of(backbone.build(), catalogue.images[row], catalogue.keys[row], None, settings, "float32")
    former = np.load(shards["clean"][1], mmap_mode="r")[places[row]].astype(float)
    is_exact = np.linalg.norm(former - exact) < FLOAT32_ROUNDING * np.linalg.norm(former)
    if settings.precision == "auto":
        (store := replace(store, precision="float32" if is_exact else "bfloat16")).save()
    (store.folder / CARRIED_OVER).touch()
    for kind, (keys, file) in shards.items():
        store.add(kind, keys, file)
    return store
