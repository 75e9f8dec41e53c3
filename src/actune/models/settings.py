"""Settings of encoders."""

from typing import Literal

from pydantic import Field

from actune.data.settings import Range
from actune.schema import Count, Positive, Settings

WEIGHT_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".tar", ".bin")


class EncoderSettings(Settings):
    architecture: Literal["small", "resnet18", "resnet34", "resnet50", "dinov2_small", "norm_constrained"] = "resnet18"
    stem: Literal["small", "small_pooled", "imagenet"] = "small"
    weights: str | None = None
    width: Count = 32
    depth: Count = 2
    lipschitz: Positive = 1000
    output_norm: Range = Field(default=[1.0, 32.0])
