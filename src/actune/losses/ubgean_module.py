"""UBGEAN's loss as a module, for other people's loops."""

from torch import Tensor, nn

from actune.errors import ActuneError
from actune.losses.ubgean import label_distance, view_distance


class UbgeanLoss(nn.Module):
    """1 - cos(p, onehot) + beta * mean(1 - cos(q, p)), where p is the softmax on a clean image, q on its views."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = beta

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """`logits` are (1 + views, images, classes), the clean images' first. A negative label means none."""
        if logits.ndim != 3 or len(logits) < 2 or labels.shape != logits.shape[1:2]:
            raise ActuneError(
                "UBGEAN takes logits (1 + views, images, classes), the clean images' first, and labels (images,); "
                f"not {tuple(logits.shape)} and {tuple(labels.shape)}."
            )
        probabilities, is_labelled = logits.softmax(-1), labels >= 0
        distances = label_distance(probabilities[0], labels.clamp(min=0)) * is_labelled
        label_term = distances.sum() / is_labelled.sum().clamp(min=1)
        return label_term + self.beta * view_distance(probabilities[1:], probabilities[0]).mean()
