"""The architectures that `encoder.architecture` can name."""

from dataclasses import dataclass
from typing import Literal

from actune.registry import Entry, Registry


@dataclass(frozen=True, kw_only=True)
class Architecture(Entry):
    """`code` is its Backbone."""

    convolutional: bool = True  # so it takes any size, and its first layer can whiten
    smallest_side: int = 1
    # Whose published weights fit. A ResNet's need the `imagenet` stem.
    public_weights: Literal["resnet", "hub"] | None = None


ARCHITECTURES: Registry[Architecture] = Registry("architecture")
ARCHITECTURES.register("small", Architecture(code="actune.models.backbones.small:Small", smallest_side=8))
for name in ("resnet18", "resnet34", "resnet50"):
    ARCHITECTURES.register(name, Architecture(code="actune.models.backbones.resnet:ResNet", public_weights="resnet"))
ARCHITECTURES.register(
    "dinov2_small",
    Architecture(
        code="actune.models.backbones.dinov2:DinoV2", convolutional=False, smallest_side=14, public_weights="hub"
    ),
)
ARCHITECTURES.register(
    "norm_constrained",
    Architecture(code="actune.models.backbones.norm_constrained:NormConstrained", convolutional=False),
)
