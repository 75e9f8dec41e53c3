"""The linear layer that turns a frozen encoder into a classifier for use, as opposed to the papers' protocol."""

import torch
from torch import Tensor
from torch.nn import functional as F

from actune.evaluation.linear import fit_probes

MOST_LABELS_FOR_RIDGE = 500
RIDGE = 0.3
PROBE_EPOCHS = 500


def fit_classifier(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Weights (classes, features) and biases. With few labels, unregularised softmax regression overfits."""
    if len(labels) <= MOST_LABELS_FOR_RIDGE:
        return _ridge(features.double(), labels, classes)
    weight, bias = fit_probes(features[None], labels[None], classes, PROBE_EPOCHS)
    return weight[0], bias[0]


def _ridge(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Ridge regression on directions from the mean, scaled so that its softmax suits the left-out predictions."""
    mean, targets = features.mean(0), F.one_hot(labels, classes).to(features.dtype)
    unit, shares = F.normalize(features - mean, dim=1), targets.mean(0)
    inverse = torch.linalg.inv(unit @ unit.T + RIDGE * torch.eye(len(unit), device=unit.device))
    dual = inverse @ (targets - shares)
    left_out = targets - dual / inverse.diagonal()[:, None]
    scale = min((2 ** (power / 2) for power in range(9)), key=lambda s: float(F.cross_entropy(s * left_out, labels)))
    weight = scale * dual.T @ unit / (features - mean).norm(dim=1).mean().clamp(min=1e-12)
    return weight.float(), (scale * shares - weight @ mean).float()
