"""The linear probe: softmax regression on frozen features."""

import math

import torch
from torch import Tensor

from actune.evaluation.features import Features, drawn
from actune.evaluation.settings import EvaluateSettings

BATCH = 1000
FIRST_RATE, LAST_RATE = 1e-2, 1e-6
WEIGHT_DECAY = 1e-6


def scores(train: Features, draws: Tensor, queries: Features, classes: int, settings: EvaluateSettings) -> Tensor:
    weight, bias = fit_probes(drawn(train.clean, draws), train.labels[draws], classes, settings.linear_epochs)
    return queries.clean @ weight.mT + bias[:, None]


@torch.no_grad()
def fit_probes(features: Tensor, labels: Tensor, classes: int, epochs: int) -> tuple[Tensor, Tensor]:
    """Independent probes for (probes, N, features), side by side: weights (probes, classes, features), biases.

    The gradient of the cross-entropy is (softmax - one-hot)' X / N. Written out, with Adam's update,
    a step costs two matrix products and none of autograd's bookkeeping.
    """
    probes, count, width = features.shape
    weight = features.new_zeros(probes, classes, width + 1)
    mean, square = torch.zeros_like(weight), torch.zeros_like(weight)
    generator = torch.Generator().manual_seed(0)
    gathered = features.new_empty(probes, min(count, BATCH), width)
    step = 0
    for epoch in range(epochs):
        rate = FIRST_RATE * (LAST_RATE / FIRST_RATE) ** (epoch / max(1, epochs - 1))
        for rows in torch.randperm(count, generator=generator).to(features.device).split(BATCH):
            batch, truth = features, labels
            if count > BATCH:
                batch, truth = gathered[:, : len(rows)], labels[:, rows]
                for probe in range(probes):  # whole rows copy much faster than a middle dimension does
                    torch.index_select(features[probe], 0, rows, out=batch[probe])
            error = torch.baddbmm(weight[..., -1:], weight[..., :-1], batch.mT).softmax(1)
            error.scatter_add_(1, truth[:, None], error.new_full(truth[:, None].shape, -1))
            gradient = torch.cat([error @ batch, error.sum(2, keepdim=True)], 2)
            gradient.div_(len(rows)).add_(weight, alpha=WEIGHT_DECAY)
            step += 1
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square_(), 0.001)
            scale = (square.sqrt() / math.sqrt(1 - 0.999**step)).add_(1e-8)
            weight.addcdiv_(mean, scale, value=-rate / (1 - 0.9**step))
    return weight[..., :-1], weight[..., -1]
