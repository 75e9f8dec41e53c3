"""Models of the transformers library."""

import inspect
import json
import tempfile
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from actune.errors import ActuneError
from actune.models.backbones.base import (
    CONVOLUTIONAL_STRIDE,
    MOST_PREFIX_TOKENS,
    Backbone,
    Preprocessing,
    tapped_blocks,
)
from actune.models.backbones.processors import preprocessing_of

FINAL_NORMS = ("layernorm", "post_layernorm", "norm")

transformers.logging.set_verbosity_error()  # it reports each classifier that it leaves out
transformers.logging.disable_progress_bar()


class HuggingFace(Backbone):
    library = "transformers"

    def __init__(self, network: Any, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        self.set_up(preprocessing)

    @classmethod
    def open(cls, folder: Path) -> Self:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        config = getattr(config, "vision_config", config)  # CLIP and its kin also have a text tower
        if hasattr(config, "mask_ratio"):  # MAE would hide most patches
            config.mask_ratio = 0.0
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        patch, is_staged = getattr(config, "patch_size", None), hasattr(config, "depths")
        stride = patch if isinstance(patch, int) and not is_staged else CONVOLUTIONAL_STRIDE
        return cls(_build(folder, config), preprocessing_of(processor, stride))

    @classmethod
    def restore(cls, description: dict[str, Any], weights: dict[str, Tensor], preprocessing: Preprocessing) -> Self:
        return cls(_build(None, transformers.AutoConfig.for_model(**description), state_dict=weights), preprocessing)

    def describe(self) -> dict[str, Any]:
        config = json.loads(self.network.config.to_json_string(use_diff=False))
        return {key: value for key, value in config.items() if key not in ("id2label", "label2id", "_name_or_path")}

    def weights(self) -> dict[str, Tensor]:
        """Under the publisher's names. Those in memory change between versions of transformers."""
        with tempfile.TemporaryDirectory() as folder:
            self.network.save_pretrained(folder)
            files = sorted(Path(folder).glob("*.safetensors"))
            return {name: value.clone() for file in files for name, value in load_file(file).items()}

    def depths(self, images: Tensor) -> list[list[Tensor]]:
        takes = inspect.signature(self.network.forward).parameters
        patches = (images.shape[-1] // self.preprocessing.stride) ** 2
        options: dict[str, Any] = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        if "noise" in takes:  # MAE sorts the patches by it, and would otherwise shuffle them
            options["noise"] = torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)
        output = self.network(pixel_values=images, output_hidden_states=True, **options)
        states = output.hidden_states[1:]
        early = [self.normalised_state(states[block]) for block in tapped_blocks(len(states))[:-1]]
        depths = [_pooled(state, patches) for state in [*early, output.last_hidden_state]]
        return [*depths[:-1], self.last_depth(output, depths[-1])]

    def last_depth(self, output: Any, plain: list[Tensor]) -> list[Tensor]:
        pooled = output.get("pooler_output") if self.own_pooling else None
        return plain if pooled is None else [pooled.flatten(1), plain[-1]]

    def normalised_state(self, state: Tensor) -> Tensor:
        """Tokens go through the final norm, without which a few huge ones decide the mean."""
        if state.ndim == 4:
            return state
        norms = [getattr(self.network, name, None) for name in FINAL_NORMS]
        fitting = [norm for norm in norms if getattr(norm, "normalized_shape", None) == state.shape[-1:]]
        return fitting[0](state) if fitting and fitting[0] else nn.functional.layer_norm(state, state.shape[-1:])


def _pooled(state: Tensor, patches: int) -> list[Tensor]:
    if state.ndim == 4:
        return [state.float().mean((2, 3))]
    prefix = state.shape[1] - patches
    if 0 < prefix <= MOST_PREFIX_TOKENS and prefix != 3 * patches:  # or else it is a finer grid
        return [state[:, 0], state[:, prefix:].float().mean(1)]
    return [state.float().mean(1)]


def _build(folder: Path | None, config: Any, **options: Any) -> Any:
    if type(config) not in transformers.MODEL_MAPPING:
        raise ActuneError(f"transformers has no plain model of the type {config.model_type!r}")
    model: Any = transformers.MODEL_MAPPING[type(config)]
    if "add_pooling_layer" in inspect.signature(model.__init__).parameters:
        options["add_pooling_layer"] = False  # nothing reads it, and many checkpoints lack it
    # By default, on a GPU, transformers would fetch kernels from the Hub and run them.
    network, report = model.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        output_loading_info=True,
        use_kernels=False,
        **options,
    )
    if missing := sorted(name for name in report["missing_keys"] if not name.endswith("mask_token")):
        raise ActuneError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    if surplus := sorted(name for name in report["unexpected_keys"] if _lies_inside(network, name)):
        raise ActuneError(f"{len(surplus)} of its weights have no place in its config.json, such as {surplus[0]}")
    return network


def _lies_inside(network: Any, name: str) -> bool:
    """A classifier, a decoder or a text tower may lie beside the network. A further block would be lost."""
    layer = getattr(network, name.removeprefix(f"{network.base_model_prefix}.").partition(".")[0], None)
    return name.endswith(".weight") and isinstance(layer, nn.Module) and bool(list(layer.parameters()))
