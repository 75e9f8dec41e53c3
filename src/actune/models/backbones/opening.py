"""From a backbone's files to a network that is ready to encode."""

import json
from pathlib import Path

from actune.errors import ActuneError
from actune.models.backbones.base import Backbone
from actune.models.settings import TOKENIZER, BackboneSettings
from actune.models.store import load


def open_backbone(settings: BackboneSettings, place: Path) -> Backbone:
    """`place` is a folder as transformers, timm or actune saves one, or a file of a timm architecture's weights."""
    try:
        backbone = _open(settings, place).eval()
        if settings.for_names and not backbone.reads_names:
            raise ActuneError("`for_names` needs a model like CLIP, with its text tower and its tokenizer.")
        backbone.choose_sizes(settings)
        backbone.choose_parts()
    except Exception as error:  # each library has its own errors for files that are not what it expects
        raise ActuneError(f"The backbone {settings.name} cannot be used: {error}") from None
    return backbone


def _open(settings: BackboneSettings, place: Path) -> Backbone:
    """Each library takes seconds to import, so only the one that is needed is."""
    if settings.mean and place.is_dir():
        raise ActuneError("`mean` and `std` are only for a file of weights. This model's folder gives its own.")
    if (place / "model.json").exists():
        if (encoder := load(place)).branches:
            raise ActuneError("it is a model on backbones, not a backbone. Name those instead.")
        return encoder.backbone
    if place.is_dir() and "model_type" in (config := json.loads((place / "config.json").read_bytes())):
        from actune.models.backbones.hugging_face import HuggingFace
        from actune.models.backbones.image_text import ImageText

        tower = HuggingFace.open(place)
        has_text = "text_config" in config and (place / TOKENIZER).exists()
        return (has_text and ImageText.around(tower, place, alone=settings.for_names)) or tower
    from actune.models.backbones.timm_models import Timm

    return Timm.open(place) if place.is_dir() else Timm.open_file(place, settings)
