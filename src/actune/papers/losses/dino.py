"""In DINO (Caron et al., 2021), each view's scores for the prototypes learn the teacher's for the other views."""

import torch
from torch import Tensor, nn

from actune.papers.losses.base import Loss


class Dino(Loss):
    """Takes the student's scores for all views, and the teacher's for the first ones. Each call moves the centre."""

    def __init__(self, temperature: float, teacher_temperature: float, centre_momentum: float) -> None:
        super().__init__()
        self.temperature, self.teacher_temperature, self.momentum = temperature, teacher_temperature, centre_momentum
        self.centre = nn.Buffer(torch.zeros(0))

    def expect(self, width: int) -> None:
        if len(self.centre) != width:
            self.centre = nn.Buffer(self.centre.new_zeros(width))

    def compute(self, embeddings: Tensor, targets: Tensor | None = None) -> Tensor:
        targets = (embeddings if targets is None else targets).detach()
        self.expect(targets.shape[-1])
        taught = ((targets - self.centre.to(targets)) / self.teacher_temperature).softmax(-1)
        self.centre.lerp_(targets.mean((0, 1)).to(self.centre), 1 - self.momentum)
        entropies = -taught.flatten(1) @ (embeddings / self.temperature).log_softmax(-1).flatten(1).T
        is_other_view = 1 - torch.eye(*entropies.shape, device=entropies.device)
        return (entropies * is_other_view).sum() / is_other_view.sum() / embeddings.shape[1]
