"""VICReg (Bardes et al., 2022): invariance, a floor on each variance, and no covariance."""

from torch import Tensor

from actune.losses.base import Loss, alignment


class VicReg(Loss):
    def __init__(self, invariance: float, variance: float, covariance: float) -> None:
        super().__init__()
        self.invariance, self.variance, self.covariance = invariance, variance, covariance

    def compute(self, embeddings: Tensor) -> Tensor:
        _, count, dim = embeddings.shape
        centred = (embeddings - embeddings.mean(1, keepdim=True)) / (count - 1) ** 0.5
        variances = centred.square().sum(1)
        # X'X and XX' have the same Frobenius norm, so the smaller of the two serves.
        gram = centred @ centred.mT if count < dim else centred.mT @ centred
        off_diagonal = gram.square().sum((1, 2)) - variances.square().sum(1)
        return (
            self.invariance * alignment(embeddings) / dim
            + self.variance * (1 - (variances + 1e-4).sqrt()).relu().mean()
            + self.covariance * 2 * off_diagonal.mean() / dim  # a pair sums over its two views
        )
