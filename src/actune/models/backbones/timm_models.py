"""Models of the timm library."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import timm
from timm.data import resolve_model_data_config
from timm.models import Eva, PretrainedCfg, VisionTransformer
from torch import Tensor

from actune.errors import ActuneError, unknown
from actune.models.backbones.base import CONVOLUTIONAL_STRIDE, Backbone, Preprocessing, tapped_blocks
from actune.models.backbones.timm_weights import load_timm_weights
from actune.models.settings import WEIGHT_FILE_SUFFIXES, BackboneSettings, model_files

PLAIN_TRANSFORMERS = (VisionTransformer, Eva)
Normalisation = tuple[Sequence[float], Sequence[float]]  # the mean and the standard deviation of each channel


class Timm(Backbone):
    library = "timm"

    def __init__(self, network: Any, preprocessing: Preprocessing, description: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.description = network, description
        self.set_up(preprocessing)

    @classmethod
    def open(cls, folder: Path) -> Self:
        config = json.loads((folder / "config.json").read_bytes())
        published = config.get("pretrained_cfg", config)
        tagged = f"{config['architecture']}.{published.get('tag')}"  # a tag may have another input size
        architecture = tagged if tagged in timm.list_models(pretrained=True) else config["architecture"]
        if not (files := [file for file in model_files(folder) if file.name.endswith(WEIGHT_FILE_SUFFIXES)]):
            raise ActuneError("Its folder has no file of weights.")
        stated = (published["mean"], published["std"]) if "mean" in published and "std" in published else None
        arguments = config.get("model_args") or {}
        return cls._load(
            architecture, arguments, f"local-dir:{folder}", files[0], stated or _normalisation(architecture)
        )

    @classmethod
    def open_file(cls, file: Path, settings: BackboneSettings) -> Self:
        architecture = settings.architecture or file.stem
        if not timm.is_model(architecture):
            hint = unknown("architecture", architecture, timm.list_models(), listed_by="timm.list_models()")
            raise ActuneError(f"a file of weights needs its timm `architecture`, or that as its name: {hint}")
        stated = (settings.mean, settings.std) if settings.mean and settings.std else None
        return cls._load(architecture, {}, architecture, file, stated or _normalisation(architecture))

    @classmethod
    def _load(
        cls, architecture: str, arguments: dict[str, Any], source: str, file: Path, normalisation: Normalisation
    ) -> Self:
        arguments = arguments | {"num_classes": 0}
        network: Any = timm.create_model(source, **arguments)
        stride = CONVOLUTIONAL_STRIDE
        if isinstance(network, PLAIN_TRANSFORMERS):
            stride = network.patch_embed.patch_size[0]
            arguments |= {"dynamic_img_size": True, "img_size": list(network.patch_embed.img_size)}
            network = timm.create_model(source, **arguments)
        load_timm_weights(network, file)
        preprocessing = Preprocessing(*normalisation, resolve_model_data_config(network)["input_size"][-1], stride)
        return cls(network, preprocessing, {"architecture": architecture, "arguments": arguments})

    @classmethod
    def restore(cls, description: dict[str, Any], weights: dict[str, Tensor], preprocessing: Preprocessing) -> Self:
        network = timm.create_model(description["architecture"], **description["arguments"])
        network.load_state_dict(weights)
        return cls(network, preprocessing, description)

    def describe(self) -> dict[str, Any]:
        return self.description

    def depths(self, images: Tensor) -> list[list[Tensor]]:
        network: Any = self.network
        if isinstance(self.network, PLAIN_TRANSFORMERS):
            has_class_token = network.cls_token is not None
            final, outputs = network.forward_intermediates(
                images, tapped_blocks(len(network.blocks)), has_class_token, norm=True
            )
            if has_class_token:
                depths = [[prefix[:, 0], _pooled(patches)] for patches, prefix in outputs]
            else:
                depths = [[_pooled(patches)] for patches in outputs]
            if self.own_pooling:
                depths[-1] = [network.forward_head(final, pre_logits=True), depths[-1][-1]]
            return depths
        if not hasattr(network, "forward_intermediates"):
            return [[network(images)]]
        final, stages = network.forward_intermediates(images)
        early = [[_pooled(stages[stage])] for stage in tapped_blocks(len(stages))[:-1]]
        return [*early, [network.forward_head(final, pre_logits=True)]]


def _normalisation(architecture: str) -> Normalisation:
    """That of the architecture's tag. Without a tag, all of its published weights must agree."""
    found: dict[Normalisation, str] = {}
    names = [architecture] if "." in architecture else timm.list_pretrained(f"{architecture}.*") or [architecture]
    for name in names:
        published = timm.get_pretrained_cfg(name) or PretrainedCfg()
        found.setdefault((tuple(published.mean), tuple(published.std)), name)
    if len(found) > 1:
        choices = "; ".join(f"{name} has mean {mean} and std {std}" for (mean, std), name in found.items())
        raise ActuneError(
            f"Nothing says how its images were normalised, and timm's weights for {architecture} differ in that: "
            f"{choices}. Name the file after the one that is right, or give that name as the backbone's "
            "`architecture`. For other numbers, give the file its own `mean` and `std`."
        )
    return next(iter(found))


def _pooled(maps: Tensor) -> Tensor:
    return maps.float().mean((2, 3))
