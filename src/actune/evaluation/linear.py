"""The linear probe: softmax regression on frozen features."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from actune.evaluation.features import Features
from actune.evaluation.settings import EvaluateSettings

BATCH = 1000
FIRST_RATE, LAST_RATE = 1e-2, 1e-6
WEIGHT_DECAY = 1e-6


def scores(train: Features, draws: Tensor, queries: Features, classes: int, settings: EvaluateSettings) -> Tensor:
    weight, bias = fit_probes(train.clean[draws], train.labels[draws], classes, settings.linear_epochs)
    return queries.clean @ weight.mT + bias[:, None]


@torch.no_grad()
def fit_probes(features: Tensor, labels: Tensor, classes: int, epochs: int) -> tuple[Tensor, Tensor]:
    """Independent probes for (probes, N, features), side by side: weights (probes, classes, features), biases.

    The gradient of the cross-entropy is (softmax - one-hot)' X / N. Written out, with Adam's update,
    a step costs two matrix products and none of autograd's bookkeeping.
    """
    probes, count, _ = features.shape
    inputs = F.pad(features, (0, 1), value=1)
    weight = inputs.new_zeros(probes, classes, inputs.shape[-1])
    mean, square = torch.zeros_like(weight), torch.zeros_like(weight)
    generator = torch.Generator().manual_seed(0)
    step = 0
    for epoch in range(epochs):
        rate = FIRST_RATE * (LAST_RATE / FIRST_RATE) ** (epoch / max(1, epochs - 1))
        for rows in torch.randperm(count, generator=generator).to(inputs.device).split(BATCH):
            batch, truth = (inputs, labels) if count <= BATCH else (inputs.index_select(1, rows), labels[:, rows])
            error = (weight @ batch.mT).softmax(1)
            error.scatter_add_(1, truth[:, None], error.new_full(truth[:, None].shape, -1))
            gradient = torch.baddbmm(weight, error, batch, beta=WEIGHT_DECAY, alpha=1 / len(rows))
            step += 1
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square_(), 0.001)
            scale = (square.sqrt() / math.sqrt(1 - 0.999**step)).add_(1e-8)
            weight.addcdiv_(mean, scale, value=-rate / (1 - 0.9**step))
    return weight[..., :-1], weight[..., -1]
