"""What a model does with its backbones' features: ACT's linear maps, a classifier, and a measure of novelty."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Branches(nn.Module):
    """Joins several linear maps of the same features. Each one's output is scaled to a length of its own."""

    def __init__(self, weight: Tensor, bias: Tensor, lengths: Tensor, passed: Tensor | None = None) -> None:
        """The shapes are (branches, dim, features), (branches, dim) and (branches,).

        The columns that are `passed` follow the branches unchanged, for the templates of the classes' names to read.
        """
        super().__init__()
        self.weight, self.bias, self.lengths = nn.Buffer(weight), nn.Buffer(bias), nn.Buffer(lengths)
        self.passed = None if passed is None else nn.Buffer(passed)

    @property
    def width(self) -> int:
        return self.bias.numel() + (0 if self.passed is None else len(self.passed))

    def apart(self, features: Tensor) -> Tensor:
        """Gives (..., branches, dim), each of length 1."""
        mapped = F.linear(features, self.weight.flatten(0, 1), self.bias.flatten())
        return F.normalize(mapped.unflatten(-1, self.bias.shape), dim=-1)

    def joined(self, apart: Tensor) -> Tensor:
        return (apart * self.lengths[:, None]).flatten(-2)

    def linearised(self, features: Tensor, weights: Tensor) -> Tensor:
        """Turns `weights` on its output into weights on one image's `features`, with the scaling held as it is."""
        norms = (self.weight @ features + self.bias).norm(dim=1).clamp(min=1e-12)
        own = weights[: self.bias.numel()].view_as(self.bias) * (self.lengths / norms)[:, None]
        found = own.flatten() @ self.weight.flatten(0, 1)
        return found if self.passed is None else found.index_add(0, self.passed, weights[own.numel() :])

    def forward(self, features: Tensor) -> Tensor:
        joined = self.joined(self.apart(features))
        return joined if self.passed is None else torch.cat([joined, features[..., self.passed]], -1)


class Novelty(nn.Module):
    """Gives the cosine distance to the nearest references, as a column. Above 1, an image counts as novel.

    It is measured on the backbone's features, because ACT discards the directions in which unfamiliar images differ.
    """

    def __init__(self, columns: Tensor, references: Tensor, weights: Tensor) -> None:
        """The `references` have length 1 in those `columns` of the features. `weights` are (neighbours, 1)."""
        super().__init__()
        self.columns, self.references, self.weights = nn.Buffer(columns), nn.Buffer(references), nn.Buffer(weights)

    def forward(self, features: Tensor) -> Tensor:
        nearest = (F.normalize(features[:, self.columns]) @ self.references.T).topk(len(self.weights)).values
        return (1 - nearest) @ self.weights


class Strangeness(nn.Module):
    """A detector's novelty: the last column of the features, which its look has scaled so that 1 is the limit."""

    def forward(self, features: Tensor) -> Tensor:
        return features[:, -1:]


class Head(nn.Module):
    """Maps the backbones' features to logits; without classes, to the embedding."""

    def __init__(self, branches: Branches, classes: list[str]) -> None:
        super().__init__()
        self.branches, self.classes = branches, classes
        self.novelty: Novelty | Strangeness | None = None
        self.thresholds: np.ndarray | None = None  # of each class's probability, if an image may have several
        self.fc: nn.Module = nn.Identity()
        if classes:
            self.fc = nn.Linear(branches.width, len(classes)).to(branches.bias.device)

    def forward(self, features: Tensor) -> Tensor:
        return self.fc(self.branches(features))


@torch.no_grad()
def calibrate(classifier: nn.Module, scale: float | np.ndarray, shift: np.ndarray) -> None:
    """Scales and shifts a linear layer's logits, in place."""
    assert isinstance(classifier, nn.Linear)
    factors = torch.as_tensor(scale).to(classifier.bias)
    classifier.weight.mul_(factors[..., None])
    classifier.bias.mul_(factors).add_(torch.from_numpy(shift).to(classifier.bias))
