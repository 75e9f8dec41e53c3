"""A user's fine-tuning objective, as one of ours."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from actune.losses.plugged import require_scalar
from actune.models.network import Network
from actune.training import distributed
from actune.training.objectives.base import Batch, LossAndTerms
from actune.training.objectives.finetuning import Finetuning
from actune.training.settings import FinetuneSettings


class PluggedObjective(Finetuning):
    def __init__(self, own: Callable[..., Any], network: Network, settings: FinetuneSettings, *others: Any) -> None:
        super().__init__(network, settings, *others)
        self.own, self.options = own, next(iter(settings.options.values()), {})

    def images(self, batch: Batch) -> list[Tensor]:
        rows = distributed.shard(batch.indices)
        return [self.clean(rows), *self.feed(rows, batch.epoch).unbind()]

    def loss(self, logits: Tensor, labels: Tensor) -> LossAndTerms:
        return require_scalar(self.own(logits[0], logits[1:], labels, **self.options), self.own), {}
