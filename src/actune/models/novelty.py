"""How unlike the images that a model has learnt from an image is. Above 1, it counts as novel."""

from torch import Tensor, nn
from torch.nn import functional as F


class Novelty(nn.Module):
    """The cosine distance to its nearest references. Not in ACT's embedding, which drops what tells strangers apart."""

    columns: Tensor  # of the trunk's features
    references: Tensor  # (images, columns), each of length 1
    weights: Tensor  # (neighbours, 1), of the distances

    def __init__(self, columns: Tensor, references: Tensor, weights: Tensor) -> None:
        super().__init__()
        for name, value in {"columns": columns, "references": references, "weights": weights}.items():
            self.register_buffer(name, value)

    def forward(self, features: Tensor) -> Tensor:
        """(images, 1)."""
        nearest = (F.normalize(features[:, self.columns]) @ self.references.T).topk(len(self.weights)).values
        return (1 - nearest) @ self.weights
