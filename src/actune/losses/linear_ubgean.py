"""The gradient of UBGEAN's loss for a linear classifier, in closed form. Autograd takes several times as long.

Both terms are 1 - u·t, where u is the softmax of the logits z scaled to length 1, which is exp(z) / ‖exp(z)‖, and t is
a label or another view's u. With t held still, the derivative by z is u ((u·t) u - t).
"""

import torch
from torch import Tensor


def ubgean_gradient(weight: Tensor, labelled: Tensor, targets: Tensor, pool: Tensor, beta: float) -> Tensor:
    """By `weight` (classes, dim), whose logits must be small enough for `exp`.

    `labelled` and `pool` are (1 + views, images, dim), the clean image first. `targets` (classes, images) are one-hot,
    times each image's weight.
    """
    gradient = _pull(_unit_predictions(weight, labelled), targets[:, None], labelled) / labelled.shape[:2].numel()
    if beta and pool.shape[1]:
        predictions = _unit_predictions(weight, pool)
        clean, views = predictions[:, :1], predictions[:, 1:]
        partners = torch.cat([views.sum(1, keepdim=True), clean.expand_as(views)], 1)
        gradient += beta / views.shape[1:].numel() * _pull(predictions, partners, pool)
    return gradient


def _unit_predictions(weight: Tensor, inputs: Tensor) -> Tensor:
    """(classes, 1 + views, images): sums over a few classes are much faster along the first axis."""
    values = (weight @ inputs.flatten(0, 1).T).exp_()
    return values.mul_(values.square().sum(0).rsqrt_()).unflatten(1, inputs.shape[:2])


def _pull(predictions: Tensor, targets: Tensor, inputs: Tensor) -> Tensor:
    by_logits = (predictions * (predictions * targets).sum(0)).sub_(targets).mul_(predictions)
    return by_logits.flatten(1) @ inputs.flatten(0, 1)
