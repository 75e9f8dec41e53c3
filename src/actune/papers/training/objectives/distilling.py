"""UBGEAN's semi-supervised form, for a student: a teacher's guess stands in for each label that is missing."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.devices import full_precision, to_device
from actune.models.model import Model, on_views
from actune.papers.training import distributed
from actune.papers.training.objectives.base import Batch, LossAndTerms, Objective

LAST_LAYER_RATE = 10  # times that of the pretrained weights
PROBE_STEPS, PROBE_PENALTY = 100, 1 / 60  # of the squared weights, against the sum of the images' losses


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

    def start_from_probe(self, features: Tensor) -> None:
        """Fits the last layer alone to every place's features. A random layer's gradients would damage them."""
        layer, length = self.network.fc, features.norm(dim=1).mean().clamp(min=1e-6)
        scaled, places = features / length, np.arange(len(features))
        weight, bias = (torch.zeros_like(each, requires_grad=True) for each in layer.parameters())
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=PROBE_STEPS, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = self._label_term(F.linear(scaled, weight, bias), places)
            (value := value + PROBE_PENALTY * weight.square().sum() / len(places)).backward()
            return value

        optimizer.step(loss)
        layer.load_state_dict({"weight": weight / length, "bias": bias})

    def train(self, mode: bool = True) -> Self:
        """The network keeps its BatchNorm statistics. Those of small batches cost up to 15 points on textures."""
        super().train(mode)
        self.network.backbone.eval()
        return self

    def parameter_groups(self) -> list[dict[str, Any]]:
        pretrained, last = (list(part.parameters()) for part in (self.network.backbone, self.network.fc))
        return [{"params": pretrained}, {"params": last, "rate": LAST_LAYER_RATE}]

    def forward(self, batch: Batch) -> LossAndTerms:
        own = on_views(self.network, self.views(distributed.shard(batch.indices), batch.step))
        logits = distributed.gather(own, len(batch.indices)).float()
        with full_precision(logits.device):
            terms = {"label_term": self._label_term(logits, batch.indices)}
            if self.beta:
                first, second = self._choices(logits).softmax(-1)
                terms["consistency"] = (1 - F.cosine_similarity(first, second, dim=-1)).mean()
        loss = terms["label_term"] + self.beta * terms.get("consistency", 0)
        return loss, {name: term.detach() for name, term in terms.items()}

    def _label_term(self, logits: Tensor, places: np.ndarray) -> Tensor:
        targets = to_device(self.targets[places], logits.device)
        if self.network.thresholds is not None:
            targets = torch.stack([targets, 1 - targets], -1)
        return -(targets * self._choices(logits).log_softmax(-1)).sum(-1).mean()

    def _choices(self, logits: Tensor) -> Tensor:
        """Where an image may have several classes, each is a choice between two."""
        return logits if self.network.thresholds is None else torch.stack([logits, 0 * logits], -1)
