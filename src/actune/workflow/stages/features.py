"""Encodes a dataset's images, and views of them, with each backbone."""

import shutil
from pathlib import Path

from actune.data.blobs import BlobCache
from actune.data.featureset import open_features, save_features
from actune.data.imageset import open_stacked
from actune.devices import inference_dtype
from actune.evaluation.rows import Row
from actune.models.adapted_store import backbone_files, load_backbone, save_backbone, store_backbone
from actune.models.settings import BackboneSettings
from actune.models.tapped.opening import open_backbone
from actune.procedures.encode import Source, encode, remember
from actune.procedures.settings import FeatureSettings
from actune.progress import log
from actune.workflow.execution.task import Task
from actune.workflow.results.hashing import digest, hash_model
from actune.workflow.results.scores import save_scores


def run(task: Task, backbones: list[BackboneSettings], features: FeatureSettings) -> None:
    device = task.start_torch(lambda device: inference_dtype(features.precision, device))
    earlier = open_features(task.earlier) if task.earlier else None
    earlier_keys = [backbone.key for backbone in earlier.backbones] if earlier else []
    sources = []
    for number, (backbone, place) in enumerate(zip(backbones, task.backbones, strict=True)):
        shape = backbone.model_dump(exclude={"name", "supporting"}) | features.model_dump(exclude={"view_images"})
        shape["augmentation"] = features.augmentation.dump_as_before()  # so that an added setting encodes nothing again
        key = digest([hash_model(place), shape, task.code])[:32]
        if task.earlier and key in earlier_keys:  # which spares importing its library
            for theirs, ours in zip(
                backbone_files(task.earlier, earlier_keys.index(key)), backbone_files(task.out, number), strict=True
            ):
                shutil.copyfile(theirs, ours)
        else:
            save_backbone(store_backbone(backbone.name, open_backbone(backbone, place)), task.out, number)
        sources.append(_source(task.out, number, key, backbone))

    with BlobCache(task.cache_file()) as cache:
        if earlier:  # as after `dvc pull`, which brings no cache
            remember(earlier, [source.key for source in sources], cache)
        found, encoded = encode(open_stacked(task.input("images")), sources, features, device, cache)
    save_features(found, task.out)
    log.info("%d images, %d of them with views; %d passes through a backbone", len(found), len(found.viewed), encoded)
    counts = {"images": len(found), "viewed_images": len(found.viewed), "width": sum(p.width for p in found.parts)}
    save_scores([Row("features", name, count) for name, count in counts.items()], task.out)


def _source(folder: Path, number: int, key: str, settings: BackboneSettings) -> Source:
    """The stored backbone does the encoding, so that the features are those of the model that is exported."""
    stored = load_backbone(folder, number)
    description, parts = stored.description, stored.parts
    log.info(
        "%s sees images at %d pixels, and views at %d", settings.name, description["size"], description["view_size"]
    )
    return Source(key, parts, lambda: load_backbone(folder, number).build(), settings.supporting)
