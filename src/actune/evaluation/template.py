"""ACT's Algorithm 2: a class's template is the mean of f over both cached views of its images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from actune.evaluation.features import Features
from actune.evaluation.settings import EvaluateSettings


def scores(train: Features, draws: Tensor, queries: Features, classes: int, settings: EvaluateSettings) -> Tensor:
    assert train.embedded is not None and queries.embedded is not None
    per_image, per_query = train.embedded.mean(0), queries.embedded[0]
    templates = torch.stack([class_centres(per_image[rows], train.labels[rows], classes) for rows in draws])
    return (per_query @ templates.mT).nan_to_num(nan=-torch.inf)


def class_centres(values: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(classes, dim); NaN for a class without images."""
    membership = F.one_hot(labels, classes).T.to(values.dtype)
    return membership @ values / membership.sum(1, keepdim=True)
