"""The loss of HaoChen et al. (2022): alignment, and a second moment near the identity."""

from torch import Tensor

from actune.losses.base import Loss, alignment, minus_identity, pairs


class HaoChen(Loss):
    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def compute(self, embeddings: Tensor) -> Tensor:
        first, second = pairs(embeddings.mT @ embeddings / embeddings.shape[1])
        gap = minus_identity((first + second) / 2)
        return alignment(embeddings) + self.weight * gap.square().sum((1, 2)).mean()
