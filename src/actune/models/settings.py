"""Settings of encoders."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from actune.data.settings import Range, Side
from actune.errors import ActuneError
from actune.models.backbones.registry import ARCHITECTURES
from actune.schema import Added, Count, Positive, Settings, validate

WEIGHT_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".tar", ".bin", ".ckpt")
TOKENIZER = "tokenizer_config.json"
Channels = Annotated[list[float], Field(min_length=3, max_length=3)]
PositiveChannels = Annotated[list[Positive], Field(min_length=3, max_length=3)]


class EncoderSettings(Settings):
    architecture: Annotated[str, AfterValidator(ARCHITECTURES.known)] = "resnet18"
    stem: Literal["small", "small_pooled", "imagenet"] = "small"  # of a ResNet: 3x3, 3x3 with pooling, or 7x7
    weights: str | None = None  # a file, "simsiam", "torchvision/<weights>" or a Hugging Face repository
    width: Count = 32  # `small` and `norm_constrained` give eight times as many features
    # Of `norm_constrained`: its hidden layers, and the paper's K and [B1, B2].
    depth: Count = 2
    lipschitz: Positive = 1000
    output_norm: Range = Field(default=[1.0, 32.0])
    # Of each channel, for normalising images. By default the architecture's own, which for most is ImageNet's.
    mean: Annotated[Channels | None, Added(meant=None)] = None
    std: Annotated[PositiveChannels | None, Added(meant=None)] = None
    options: Annotated[dict[str, Any], Added(meant={})] = Field(default_factory=dict)  # of timm's, or of a plug-in

    @property
    def weights_file(self) -> Path | None:
        is_file = self.weights is not None and self.weights.endswith(WEIGHT_FILE_SUFFIXES)
        return Path(str(self.weights)).expanduser() if is_file else None

    @property
    def public_weights(self) -> str | None:
        return None if self.weights_file else self.weights or None

    def check(self) -> None:
        if schema := ARCHITECTURES[self.architecture].schema:
            validate(schema, self.options, "encoder.options")
        if self.weights_file and not self.weights_file.is_file():
            raise ActuneError(f"encoder.weights names {self.weights}, and there is no such file.")
        if not (name := self.public_weights):
            return
        fitting = ARCHITECTURES[self.architecture].public_weights
        if fitting is None:
            raise ActuneError(f"no public weights fit the encoder {self.architecture}. Choose another architecture.")
        if fitting == "resnet" and self.stem != "imagenet":
            raise ActuneError("a ResNet's public weights need encoder.stem 'imagenet'.")
        if fitting == "hub" and (name == "simsiam" or name.startswith("torchvision/")):
            raise ActuneError(f"encoder.weights are a ResNet's. Those of {self.architecture} are on Hugging Face.")


class BackboneSettings(Settings):
    """A pretrained network whose features are used."""

    name: Annotated[str, Field(min_length=1)]  # on Hugging Face or in timm; a path; or one of `methods`
    architecture: str | None = None  # timm's name for it, with or without a tag, if `name` is a file of weights
    size: Side | None = None  # of clean images; by default its own, up to 224
    view_size: Side | None = None  # by default half of that
    supporting: bool = False  # its last layer is too weak to be used alone
    for_names: bool = False  # it is an image-text model that is used only where the classes' names help
    # Of each channel, as a file of weights was trained. By default those of its `architecture`.
    mean: Channels | None = None
    std: PositiveChannels | None = None

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if (self.mean is None) != (self.std is None):
            raise ValueError("should have both `mean` and `std`, or neither.")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Manifests compare a list of backbones as one value, so `Added` cannot say what older ones meant."""
        return {key: value for key, value in dump(self).items() if value or key not in ("mean", "std", "for_names")}

    @property
    def path(self) -> Path | None:
        """Its file or folder, unless it is public. A model's file stands for the folder that describes it."""
        path = Path(self.name).expanduser()
        if not (self.name.startswith(("/", ".", "~")) or self.name.endswith(WEIGHT_FILE_SUFFIXES)):
            return None
        is_weights = path.is_file() and path.stem in ("model", "pytorch_model") and not self.architecture
        if is_weights and any(path.with_name(name).exists() for name in ("config.json", "model.json")):
            return path.parent
        return path


def model_files(place: Path, but: str = TOKENIZER) -> list[Path]:
    """Those that make up a backbone: a file of weights, or a folder's weights and descriptions."""
    if place.is_file():
        return [place]
    patterns = ("*config.json", "model.json", "model*.safetensors*", "pytorch_model*.bin*")
    files = sorted(file for pattern in patterns for file in place.glob(pattern) if file.name != but)
    if files and not any(file.name.endswith(WEIGHT_FILE_SUFFIXES) for file in files):  # timm allows any name
        files += [file for suffix in WEIGHT_FILE_SUFFIXES for file in sorted(place.glob(f"*{suffix}"))]
    if not files:
        raise ActuneError(f"The backbone {place} does not exist, or is a folder without a model.")
    return files
