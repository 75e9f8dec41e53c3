"""Models of the timm library."""

import json
from pathlib import Path
from typing import Any, Self

import timm
from timm.data import resolve_model_data_config
from timm.models import Eva, VisionTransformer
from torch import Tensor

from actune.errors import ActuneError, unknown
from actune.models.tapped.base import CONVOLUTIONAL_STRIDE, Preprocessing, Tapped, tapped_blocks

PLAIN_TRANSFORMERS = (VisionTransformer, Eva)


class Timm(Tapped):
    library = "timm"

    def __init__(self, network: Any, preprocessing: Preprocessing, description: dict[str, Any]) -> None:
        super().__init__(network, preprocessing)
        self.description = description

    @classmethod
    def open(cls, folder: Path) -> Self:
        config = json.loads((folder / "config.json").read_bytes())
        tag = config.get("pretrained_cfg", {}).get("tag")
        tagged = f"{config['architecture']}.{tag}"  # some tags have another input size, and so other shapes
        architecture = tagged if tagged in timm.list_models(pretrained=True) else config["architecture"]
        return cls._load(architecture, config.get("model_args") or {}, f"local-dir:{folder}")

    @classmethod
    def open_file(cls, file: Path, architecture: str) -> Self:
        if not timm.is_model(architecture):
            hint = unknown("architecture", architecture, timm.list_models(), listed_by="timm.list_models()")
            raise ActuneError(f"a file of weights needs its timm `architecture`, or that as its name: {hint}")
        return cls._load(
            architecture, {}, architecture, pretrained_cfg_overlay={"file": str(file), "custom_load": False}
        )

    @classmethod
    def _load(cls, architecture: str, arguments: dict[str, Any], source: str, **options: Any) -> Self:
        arguments = arguments | {"num_classes": 0}
        network: Any = timm.create_model(source, pretrained=True, **arguments, **options)
        stride = CONVOLUTIONAL_STRIDE
        if isinstance(network, PLAIN_TRANSFORMERS):
            stride = network.patch_embed.patch_size[0]
            arguments |= {"dynamic_img_size": True, "img_size": list(network.patch_embed.img_size)}
            network = timm.create_model(source, pretrained=True, **arguments, **options)
        data = resolve_model_data_config(network)
        preprocessing = Preprocessing(data["mean"], data["std"], data["input_size"][-1], stride)
        return cls(network, preprocessing, {"architecture": architecture, "arguments": arguments})

    @classmethod
    def restore(cls, description: dict[str, Any], weights: dict[str, Tensor], preprocessing: Preprocessing) -> Self:
        network = timm.create_model(description["architecture"], **description["arguments"])
        network.load_state_dict(weights)
        return cls(network, preprocessing, description)

    def describe(self) -> dict[str, Any]:
        return self.description

    def recompute_activations(self) -> None:
        self.network.set_grad_checkpointing()

    def depths(self, images: Tensor) -> list[list[Tensor]]:
        network: Any = self.network
        if isinstance(self.network, PLAIN_TRANSFORMERS):
            has_class_token = network.cls_token is not None
            outputs = network.forward_intermediates(
                images, tapped_blocks(len(network.blocks)), has_class_token, norm=True, intermediates_only=True
            )
            if has_class_token:
                return [[prefix[:, 0], _pooled(patches)] for patches, prefix in outputs]
            return [[_pooled(patches)] for patches in outputs]
        if not hasattr(network, "forward_intermediates"):
            return [[network(images)]]
        final, stages = network.forward_intermediates(images)
        early = [[_pooled(stages[stage])] for stage in tapped_blocks(len(stages))[:-1]]
        return [*early, [network.forward_head(final, pre_logits=True)]]


def _pooled(maps: Tensor) -> Tensor:
    return maps.float().mean((2, 3))
