"""5-NN: a majority vote among the nearest training features, by Euclidean distance."""

import torch
from torch import Tensor
from torch.nn import functional as F

from actune.evaluation.features import Features, drawn
from actune.evaluation.settings import EvaluateSettings

NEIGHBOURS = 5
QUERIES_AT_ONCE, BANK_AT_ONCE = 2048, 8192


def scores(train: Features, draws: Tensor, queries: Features, classes: int, settings: EvaluateSettings) -> Tensor:
    return torch.stack([votes(drawn(train.clean, rows), train.labels[rows], queries.clean, classes) for rows in draws])


def votes(bank: Tensor, labels: Tensor, queries: Tensor, classes: int) -> Tensor:
    # With one label per class, five neighbours would always tie, and the lowest class would always win.
    neighbours = min(NEIGHBOURS, int(labels.bincount().max()))
    nearest = [_nearest_labels(bank, labels, part, neighbours) for part in queries.split(QUERIES_AT_ONCE)]
    return torch.cat([F.one_hot(part, classes).sum(1) for part in nearest])


def _nearest_labels(bank: Tensor, labels: Tensor, queries: Tensor, neighbours: int) -> Tensor:
    """Exact, in memory that does not grow with the bank: the best so far meet each block's best."""
    best, best_labels = queries.new_empty(len(queries), 0), labels.new_empty(len(queries), 0)
    for block, block_labels in zip(bank.split(BANK_AT_ONCE), labels.split(BANK_AT_ONCE), strict=True):
        distances = torch.addmm(block.square().sum(1), queries, block.T, alpha=-2)  # less the query's own length
        near, rows = distances.topk(min(neighbours, len(block)), largest=False)
        best, best_labels = torch.cat([best, near], 1), torch.cat([best_labels, block_labels[rows]], 1)
        best, kept = best.topk(min(neighbours, best.shape[1]), largest=False)
        best_labels = best_labels.gather(1, kept)
    return best_labels
