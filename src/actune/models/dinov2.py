"""DINOv2's small vision transformer (Oquab et al., 2023), as timm builds it."""

import torch
from timm import create_model
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from actune.errors import ActuneError

PATCH = 14
# From the names in Meta's own Hugging Face repository to timm's, in the order in which they apply.
RENAMED = {
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.": "",
    "layer.": "blocks.",
    "layernorm.": "norm.",
    "attention.attention.": "attn.",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
}


def make_dinov2(input_size: int) -> nn.Module:
    if input_size < PATCH:
        raise ActuneError(f"The encoder dinov2_small needs images of at least {PATCH} pixels, not {input_size}.")
    return create_model("vit_small_patch14_dinov2", img_size=input_size, num_classes=0)


def adapt_weights(found: dict[str, Tensor], input_size: int) -> dict[str, Tensor]:
    """With timm's names, and with a position for each patch of `input_size`."""
    adapted = {}
    for name, value in found.items():
        for theirs, ours in RENAMED.items():
            name = name.replace(theirs, ours)
        if not name.startswith(("mask_token", "head.")):
            adapted[name] = value
    for name in [name for name in adapted if ".query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(part in adapted for part in parts):
            adapted[name.replace("query", "qkv")] = torch.cat([adapted.pop(part) for part in parts])
    if "pos_embed" in adapted:
        adapted["pos_embed"] = resample_abs_pos_embed(adapted["pos_embed"], [input_size // PATCH] * 2, antialias=False)
    return adapted
