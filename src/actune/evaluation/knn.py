"""5-NN: a majority vote among the nearest training features, by Euclidean distance."""

import torch
from torch import Tensor
from torch.nn import functional as F

from actune.evaluation.features import Features
from actune.evaluation.settings import EvaluateSettings

NEIGHBOURS = 5
DISTANCES_AT_ONCE = 2**25


def scores(train: Features, draws: Tensor, queries: Features, classes: int, settings: EvaluateSettings) -> Tensor:
    return torch.stack([_votes(train.clean[rows], train.labels[rows], queries.clean, classes) for rows in draws])


def _votes(bank: Tensor, labels: Tensor, queries: Tensor, classes: int) -> Tensor:
    # With one label per class, five neighbours would always tie, and the lowest class would always win.
    neighbours = min(NEIGHBOURS, int(labels.bincount().max()))
    lengths = torch.linalg.vector_norm(bank, dim=1).square()
    votes = []
    for part in queries.split(max(1, DISTANCES_AT_ONCE // len(bank))):
        distances = torch.addmm(lengths, part, bank.T, alpha=-2)  # less the query's own length
        nearest = distances.topk(neighbours, largest=False).indices
        votes.append(F.one_hot(labels[nearest], classes).sum(1))
    return torch.cat(votes)
