"""Muon (Jordan et al., 2024): momentum, orthogonalised for each weight matrix. torch's own takes no convolutions."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

MATRIX_RATE = 7  # times the rate of the other parameters
MOMENTUM = 0.9
ITERATIONS = 3
QUINTIC = (3.4445, -4.775, 2.0315)  # the authors' polynomial, steep at zero


class Muon(torch.optim.AdamW):
    """Biases and normalisation weights are left to AdamW."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr, weight_decay=weight_decay)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate = MATRIX_RATE * group["lr"]
        for weight in group["params"]:
            if weight.ndim > 1 and weight.grad is not None:
                state = self.state[weight]
                if not state:
                    state |= {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}  # AdamW loads by `step`
                state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalise(weight.grad.lerp(state["momentum"], MOMENTUM).flatten(1))
                tallness = max(1, update.shape[0] / update.shape[1])
                weight.mul_(1 - rate * group["weight_decay"]).sub_(
                    update.view(weight.shape), alpha=rate * tallness**0.5
                )
                weight.grad = None
        super().step()


def orthogonalise(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps, which keep the singular vectors and push the singular values towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T.contiguous()
    linear, cubic, quintic = QUINTIC
    values = (matrix / (matrix.norm() + 1e-7)).to(torch.bfloat16 if matrix.is_cuda else matrix.dtype)
    for _ in range(ITERATIONS):
        gram = values @ values.T
        values = torch.addmm(values, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), values, beta=linear)
    return values.to(matrix.dtype)
