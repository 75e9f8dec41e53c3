"""UBGEAN's semi-supervised form, for a student: a teacher's guess stands in for each label that is missing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.devices import full_precision, to_device
from actune.models.model import Model, on_views
from actune.papers.training import distributed
from actune.papers.training.objectives.base import Batch, LossAndTerms, Objective

LAST_LAYER_RATE = 10  # times that of the pretrained weights


class Distilling(Objective):
    """`views` gives (views, N, 3, H, W) for some places and a step. `targets` are probabilities (places, classes)."""

    def __init__(
        self,
        network: Model,
        views: Callable[[np.ndarray, int], Tensor],
        examples: np.ndarray,
        targets: np.ndarray,
        beta: float,
    ) -> None:
        super().__init__()
        self.network, self.views, self.examples, self.targets, self.beta = network, views, examples, targets, beta

    def parameter_groups(self) -> list[dict[str, Any]]:
        pretrained, last = (list(part.parameters()) for part in (self.network.backbone, self.network.fc))
        return [{"params": pretrained}, {"params": last, "rate": LAST_LAYER_RATE}]

    def forward(self, batch: Batch) -> LossAndTerms:
        own = on_views(self.network, self.views(distributed.shard(batch.indices), batch.step))
        logits = distributed.gather(own, len(batch.indices)).float()
        targets = to_device(self.targets[batch.indices], logits.device)
        if self.network.thresholds is not None:  # each class is then a choice between two
            logits, targets = torch.stack([logits, 0 * logits], -1), torch.stack([targets, 1 - targets], -1)
        with full_precision(logits.device):
            terms = {"label_term": -(targets * logits.log_softmax(-1)).sum(-1).mean()}
            if self.beta:
                first, second = logits.softmax(-1)
                terms["consistency"] = (1 - F.cosine_similarity(first, second, dim=-1)).mean()
        loss = terms["label_term"] + self.beta * terms.get("consistency", 0)
        return loss, {name: term.detach() for name, term in terms.items()}
