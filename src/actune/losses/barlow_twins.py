"""Barlow Twins (Zbontar et al., 2021): the cross-correlation of two views should be the identity."""

from torch import Tensor

from actune.losses.base import Loss, correlation_gap, standardise


class BarlowTwins(Loss):
    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def compute(self, embeddings: Tensor) -> Tensor:
        squares = correlation_gap(standardise(embeddings, correction=0, eps=1e-5)).square()
        diagonal = squares.diagonal(dim1=1, dim2=2).sum(1)
        return (diagonal + self.weight * (squares.sum((1, 2)) - diagonal)).mean()
