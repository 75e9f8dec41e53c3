"""W-MSE (Ermolov et al., 2021): 2 - 2 cos between views, after whitening in slices."""

from torch import Tensor
from torch.nn import functional as F

from actune.losses.base import Loss, alignment
from actune.losses.whitening import whiten_slices


class WhiteningMse(Loss):
    shuffles = True

    def __init__(self, slice_size: int) -> None:
        super().__init__()
        self.slice_size = slice_size

    def compute(self, embeddings: Tensor) -> Tensor:
        whitened, self.terms["singular_slices"] = whiten_slices(embeddings, self.slice_size)
        return alignment(F.normalize(whitened, dim=-1))
