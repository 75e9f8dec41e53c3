"""UBGEAN's two terms. Both take probabilities, and gradients flow through every argument."""

from torch import Tensor
from torch.nn import functional as F


def label_distance(probabilities: Tensor, labels: Tensor) -> Tensor:
    """1 - cos between each prediction (..., N, classes) and its one-hot label."""
    index = labels.expand(probabilities.shape[:-1])[..., None]
    return 1 - F.normalize(probabilities, dim=-1).gather(-1, index)[..., 0]


def view_distance(views: Tensor, clean: Tensor) -> Tensor:
    """1 - cos between the prediction for each view (V, N, classes) and for its clean image."""
    return 1 - F.cosine_similarity(views, clean[None], dim=-1)
