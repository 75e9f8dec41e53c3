"""Ridge regression on labelled images and their views, whose embeddings come as (1 + views, images, dim)."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

RIDGE = 1.0
COLUMNS_AT_ONCE = 256


def solve_ridge(batches: Iterable[tuple[Tensor, Tensor]], is_few: bool, ridge: float = RIDGE) -> Tensor:
    """Gives the weights (dim, outputs) for batches of inputs and targets. `is_few` means fewer rows than dim."""
    inputs, targets = next(others := iter(batches))
    return ridge_solver(inputs, others, is_few, ridge)(targets)


def ridge_solver(
    first: Tensor, batches: Iterable[tuple[Tensor, Tensor]], is_few: bool, ridge: float = RIDGE
) -> Callable[[Tensor], Tensor]:
    """Gives a function from any targets of the `first` inputs to the weights, for those and the other `batches`.

    With few rows, the equations between them are the smaller system. Otherwise the batches pass in a stream.
    """
    if is_few:
        batches = list(batches)
        inputs, known = torch.cat([first, *(each for each, _ in batches)]), [each for _, each in batches]
        factor = _factor(_gram(inputs.T), ridge)
        return lambda targets: inputs.T @ _solve(factor, torch.cat([targets, *known]))
    gram, moments = _gram(first), torch.zeros(())
    for inputs, targets in batches:
        gram, moments = gram.add_(_gram(inputs)), moments + inputs.T @ targets
    factor = _factor(gram, ridge)
    return lambda targets: _solve(factor, moments + first.T @ targets)


def ridge_start(views: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    inputs, targets = (each.flatten(0, 1) for each in _weighted(views, targets, weights))
    return F.normalize(solve_ridge([(inputs, targets)], is_few=len(inputs) < inputs.shape[1]), dim=0)


def left_out(views: Tensor, targets: Tensor, weights: Tensor, groups: np.ndarray) -> Tensor:
    """Gives what ridge regression predicts for each clean image, had it seen no image of its group, nor their views."""
    inputs, targets = _weighted(views, targets, weights)
    rows = inputs.flatten(0, 1)
    whitened = torch.linalg.solve_triangular(_factor(_gram(rows), RIDGE), rows.T, upper=False).T
    errors = targets - (whitened @ (whitened.T @ targets.flatten(0, 1))).view_as(targets)
    for members in _groups_by_size(groups):
        own = torch.from_numpy(members).to(rows.device)
        seen, residuals = whitened.unflatten(0, inputs.shape[:2])[own].flatten(1, 2), errors[own].flatten(1, 2)
        identity = torch.eye(min(seen.shape[1:]), device=rows.device)
        if seen.shape[1] <= seen.shape[2]:
            unseen = torch.linalg.solve(identity - seen @ seen.mT, residuals)
        else:  # the same, by Woodbury's identity
            unseen = residuals + seen @ torch.linalg.solve(identity - seen.mT @ seen, seen.mT @ residuals)
        errors[own] = unseen.unflatten(1, (-1, len(views)))
    return (targets - errors)[:, 0] / (weights / len(views)).sqrt()[:, None]


def _groups_by_size(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Gives the places of the groups' members, as (groups, size) for each size."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = numbers.argsort(kind="stable")
    return (order[sizes[numbers[order]] == size].reshape(-1, size) for size in np.unique(sizes))


def _gram(rows: Tensor) -> Tensor:
    """Gives the lower triangle of the columns' products, which is all that a Cholesky factor needs."""
    gram = rows.new_zeros(rows.shape[1], rows.shape[1])
    for start in range(0, len(gram), COLUMNS_AT_ONCE):
        end = start + COLUMNS_AT_ONCE
        gram[start:end, :end] = rows[:, start:end].T @ rows[:, :end]
    return gram


def _factor(gram: Tensor, ridge: float) -> Tensor:
    gram.diagonal().add_(ridge)
    return torch.linalg.cholesky(gram)


def _solve(factor: Tensor, values: Tensor) -> Tensor:
    """Does what `torch.cholesky_solve` does, without copying the factor."""
    half = torch.linalg.solve_triangular(factor, values, upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)


def _weighted(views: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Gives the inputs and the targets, as (images, 1 + views, any width)."""
    roots = (weights / len(views)).sqrt()[:, None, None]
    return views.transpose(0, 1) * roots, targets[:, None].expand(-1, len(views), -1) * roots
