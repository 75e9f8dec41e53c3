"""How much each of ACT's branches counts."""

import torch
from torch import Tensor

from actune.classifier.examples import Examples

TRUST = 5.0  # in the left-out labels
LEAST_SHARE = 0.01  # of a branch that is kept


def weigh_branches(branches: list[Tensor], examples: Examples, priors: Tensor) -> Tensor:
    """Gives each branch a share, by how well it predicts each label from the others. Few labels move priors little."""
    if not (found := examples.left_out_losses(branches)):
        return priors
    losses, labels_per_class = found
    shares = (priors.log() - TRUST * labels_per_class.sqrt().clamp(max=5) * losses).softmax(0)
    shares = torch.where(shares < LEAST_SHARE, 0, shares)
    return shares / shares.sum()
