"""Models that embed images and texts in one space, as CLIP and SigLIP do."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from actune.errors import ActuneError
from actune.models.backbones.base import Preprocessing, are_alike, noise_image
from actune.models.backbones.hugging_face import HuggingFace

PROJECTION = "visual_projection.weight"
MOST_TOKENS, TEXTS_AT_ONCE = 77, 16


class ImageText(HuggingFace):
    """The image tower. Its main features have length 1, and lie in the space of the texts."""

    reads_names = True

    def __init__(self, network: Any, preprocessing: Preprocessing, projection: Tensor | None, alone: bool) -> None:
        """With `alone`, it gives no other features."""
        super().__init__(network, preprocessing)
        self.projection, self.alone = None if projection is None else nn.Buffer(projection), alone

    @classmethod
    @torch.no_grad()
    def around(cls, tower: HuggingFace, folder: Path, alone: bool) -> Self | None:
        """Gives None unless the model in `folder` embeds an image by a linear map of what its `tower` pools."""
        whole = _whole_model(folder)
        if not (hasattr(whole, "get_image_features") and hasattr(whole, "get_text_features")):
            return None
        projection = whole.state_dict().get(PROJECTION)
        found = cls(tower.network, tower.preprocessing, None if projection is None else projection.clone(), alone)
        image = found.normalise(noise_image(found.size, found.mean.device))
        ours, theirs = found.depths(image)[-1][0], F.normalize(whole.get_image_features(image).pooler_output)
        return found if ours.shape == theirs.shape and are_alike(ours, theirs) else None

    @classmethod
    def restore(cls, description: dict[str, Any], weights: dict[str, Tensor], preprocessing: Preprocessing) -> Self:
        of_tower = {name: value for name, value in weights.items() if name != PROJECTION}
        tower = HuggingFace.restore(description["tower"], of_tower, preprocessing)
        return cls(tower.network, preprocessing, weights.get(PROJECTION), description["alone"])

    def describe(self) -> dict[str, Any]:
        return {"tower": super().describe(), "alone": self.alone}

    def weights(self) -> dict[str, Tensor]:
        return super().weights() | ({} if self.projection is None else {PROJECTION: self.projection})

    def last_depth(self, output: Any, plain: list[Tensor]) -> list[Tensor]:
        pooled = output.pooler_output if self.projection is None else F.linear(output.pooler_output, self.projection)
        return [F.normalize(pooled.float()), plain[-1]]

    def depths(self, images: Tensor) -> list[list[Tensor]]:
        depths = super().depths(images)
        return [depths[-1][:1]] if self.alone else depths


class TextTower:
    """Embeds texts, at length 1. It is loaded for the first one, and is no part of any model that actune stores."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        model, tokenizer = self._loaded
        # SigLIP reads the last token, so it needs the padding that it was trained with.
        length = min(MOST_TOKENS, model.config.text_config.max_position_embeddings)
        valid = [text.encode(errors="replace").decode() for text in texts]
        batches = (
            tokenizer(
                valid[start : start + TEXTS_AT_ONCE],
                padding="max_length",
                truncation=True,
                max_length=length,
                return_tensors="pt",
            )
            for start in range(0, len(valid), TEXTS_AT_ONCE)
        )
        return F.normalize(torch.cat([model.get_text_features(**batch).pooler_output for batch in batches])).numpy()

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            return _whole_model(self.folder), tokenizer
        except Exception as error:  # each tokenizer has its own errors for files that are not what it expects
            raise ActuneError(f"The text tower in {self.folder} cannot be used: {error}") from None


def _whole_model(folder: Path) -> Any:
    return transformers.AutoModel.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, use_kernels=False
    )
