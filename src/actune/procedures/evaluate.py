"""Scoring a frozen encoder by the papers' protocols."""

import numpy as np
from torch import nn

from actune.data.imageset import ImageSet
from actune.evaluation.frozen import extract, score_encoder
from actune.evaluation.rows import Row
from actune.evaluation.settings import EvaluateSettings
from actune.models.network import Model


def evaluate(
    network: Model,
    splits: dict[str, ImageSet],
    settings: EvaluateSettings,
    seed: int,
    *,
    head: nn.Module | None = None,
    readout: str = "unit",
    pairs: np.ndarray | None = None,
) -> list[Row]:
    """Templates need `pairs`, a round of the cache, and see them through `head` and the method's `readout`."""
    head = nn.Identity() if head is None else head
    features = extract(network, head, readout, splits, pairs if settings.pair_readers else None)
    return score_encoder(features, len(splits["train"].classes), settings, seed)
