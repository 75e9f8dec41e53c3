"""UBGEAN (section 4.1), its baseline, and its semi-supervised form (section 4.2)."""

import numpy as np
from torch import Tensor

from actune.losses.ubgean import label_distance, view_distance
from actune.training import distributed
from actune.training.objectives.base import Batch, LossAndTerms
from actune.training.objectives.finetuning import Finetuning


class Empirical(Finetuning):
    """The label term alone, without any augmentation."""

    def images(self, batch: Batch) -> list[Tensor]:
        return [self.clean(distributed.shard(batch.indices))]

    def loss(self, logits: Tensor, labels: Tensor) -> LossAndTerms:
        return label_distance(logits.softmax(-1)[0], labels).mean(), {}


class Ubgean(Finetuning):
    """The label term, and the consistency term on the same images."""

    def images(self, batch: Batch) -> list[Tensor]:
        own = distributed.shard(batch.indices)
        return [self.clean(own), *self.feed(own, batch.epoch).unbind()]

    def loss(self, logits: Tensor, labels: Tensor) -> LossAndTerms:
        """The first group has the labels. The last are views, and the one before those is their clean images."""
        probabilities, views = logits.softmax(-1), self.feed.views
        label_term = label_distance(probabilities[0], labels).mean()
        consistency = view_distance(probabilities[-views:], probabilities[-views - 1]).mean()
        terms = {"label_term": label_term.detach(), "consistency": consistency.detach()}
        return label_term + self.beta * consistency, terms


class SemiSupervisedUbgean(Ubgean):
    """The consistency term is taken on another batch, which includes unlabelled images."""

    def images(self, batch: Batch) -> list[Tensor]:
        generator = np.random.default_rng([self.seed, batch.step, 1])
        others = distributed.shard(generator.choice(len(self.data), len(batch.indices), replace=False))
        labelled = self.clean(distributed.shard(batch.indices))
        return [labelled, self.clean(others), *self.feed(others, batch.step).unbind()]
