"""How much each of ACT's branches counts, by how well it predicts each label from those of other groups."""

from itertools import product

import numpy as np
import torch
from torch import Tensor

from actune.classifier.act import AVERAGE, Branch, prior_lengths
from actune.classifier.examples import Examples
from actune.classifier.ridge import left_out

TRUST = 5.0  # in the left-out labels
MOST_LABELS_OF_A_CLASS = 25  # that add to the trust
LEAST_SHARE = 0.01  # of a branch that is kept


def weigh_branches(embedded: list[Tensor], branches: list[Branch], examples: Examples, groups: np.ndarray) -> Tensor:
    """The branches of one way to look are rivals, while ways may add to each other. Few labels move priors little."""
    shares = prior_lengths(branches).square().to(embedded[0].device)
    if not (judged := examples.judged(groups)).any():
        return shares
    outputs = torch.stack([left_out(views, examples.targets, examples.weights, groups) for views in embedded])
    per_class = examples.labels_per_class(judged) * len(np.unique(groups)) / len(groups)
    trust = TRUST * per_class.clamp(max=MOST_LABELS_OF_A_CLASS).sqrt()
    ways = dict.fromkeys([AVERAGE, *(branch.way for branch in branches)])
    belongs = torch.tensor([[branch.way == way for branch in branches] for way in ways], device=shares.device)
    beliefs = shares.log() - trust * examples.losses(outputs, judged)
    within_ways = torch.where(belongs, beliefs, -torch.inf).softmax(1)
    candidates = mixtures(len(ways)).to(shares) @ within_ways
    shares = (-trust * examples.losses(torch.tensordot(candidates, outputs, 1), judged)).softmax(0) @ candidates
    shares = torch.where(shares < LEAST_SHARE, 0, shares)
    return shares / shares.sum()


def mixtures(count: int) -> Tensor:
    """Gives every choice of one or more among so many, as even weights (choices, count)."""
    chosen = torch.tensor(list(product((0.0, 1.0), repeat=count))[1:])
    return chosen / chosen.sum(1, keepdim=True)
