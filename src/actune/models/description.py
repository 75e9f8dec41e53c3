"""model.json: what every stored model says about itself, and the check of its weights against that."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from actune.atomic import sha256_of
from actune.data.decoding import Decoding
from actune.data.settings import DecodingSettings
from actune.errors import ActuneError, check_format
from actune.migrations import models as migrations
from actune.schema import NAME, Count, Probability, Settings, validate

FORMAT = 5
RESIZE = "the whole upright RGB image to size x size, with Pillow's BILINEAR; then divide by 255"
OWN_SIZE = (
    "none: the whole upright RGB image at its own size, reduced with Pillow's BILINEAR only if its longer side is over "
    "`longest_side`; then divide by 255"
)
CHECKSUM = "weights_sha256"
# Weights that no label changes lie in files of their own, which models share. This maps each file's stem to its hash.
SHARED = "shared_weights"


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("should name each class once.")
    return names


class _Preprocessing(DecodingSettings):
    model_config = ConfigDict(extra="ignore")
    size: Count


class _Description(Settings):
    model_config = ConfigDict(extra="ignore")
    classes: Annotated[list[str], AfterValidator(_distinct)]
    preprocessing: _Preprocessing
    shared_weights: dict[Annotated[str, Field(pattern=NAME)], str] = Field(default_factory=dict)
    thresholds: list[Probability] | None = None

    @model_validator(mode="after")
    def _has_a_threshold_for_each_class(self) -> Self:
        if self.thresholds is not None and len(self.thresholds) != len(self.classes):
            raise ValueError("`thresholds` should have one number for each class.")
        return self


def write_description(description: dict[str, Any], folder: Path, decoding: Decoding | None = None) -> None:
    """Adds the checksum of the weights, which must be there."""
    if decoding:
        description["preprocessing"] |= {name: value for name, value in decoding._asdict().items() if value}
    checksum = sha256_of(folder / "model.safetensors")
    (folder / "model.json").write_text(json.dumps(description | {"format": FORMAT, CHECKSUM: checksum}, indent=2))


def note_estimate(estimate: Any, folder: Path) -> None:
    description = json.loads((folder / "model.json").read_bytes()) | {"estimate": estimate and asdict(estimate)}
    (folder / "model.json").write_text(json.dumps(description, indent=2))


def read_description(folder: Path) -> dict[str, Any]:
    if not (folder / "model.json").is_file():
        raise ActuneError(f"{folder} holds no finished model: it has no model.json.")
    try:
        description: dict[str, Any] = json.loads((folder / "model.json").read_bytes())
        version = description["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"model.json is not a model's description, as JSON in UTF-8 ({error})") from None
    if version in migrations.FORMATS:
        description = migrations.upgraded_model(description, folder)
    else:
        check_format(version, FORMAT, folder)
    try:
        validate(_Description, description)
    except ActuneError as error:
        raise damaged(folder, f"in model.json, {error}") from None
    return description


def checked_weights(description: dict[str, Any], folder: Path) -> dict[str, Path]:
    """Gives each file of weights by its stem."""
    files = {}
    for stem, expected in (description.get(SHARED, {}) | {"model": description.get(CHECKSUM)}).items():
        if not (file := folder / f"{stem}.safetensors").is_file():
            raise damaged(folder, f"it has no {file.name}.")
        if expected and sha256_of(file) != expected:
            raise damaged(
                folder,
                f"{file.name} does not have the checksum that it was saved with. Copy it again, or run its job again. "
                f"If you changed the weights on purpose, set `{CHECKSUM}` in model.json to null.",
            )
        files[stem] = file
    return files


def damaged(folder: Path, cause: object) -> ActuneError:
    return ActuneError(f"The model in {folder} is damaged: {cause}")
