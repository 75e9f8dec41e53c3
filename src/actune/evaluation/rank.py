"""How many directions a set of vectors really uses."""

import torch
from torch import Tensor


def effective_rank(values: Tensor) -> float:
    """exp of the entropy of the centred rows' singular values (Roy and Vetterli, 2007); 0 if all rows are equal."""
    singular = torch.linalg.svdvals(values - values.mean(0))
    if singular.sum() <= 1e-6 * values.norm():
        return 0.0
    return float(torch.special.entr(singular / singular.sum()).sum().exp())
