"""The supervised objectives: UBGEAN, its baseline, its semi-supervised form, and plain augmentation."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from actune.data.feeds import FreshViews
from actune.data.imageset import ImageSet
from actune.data.splits import per_class_sample
from actune.data.views import to_float
from actune.devices import full_precision, to_device
from actune.evaluation.features import apply_frozen, top1
from actune.losses.ubgean import label_distance, view_distance
from actune.models.network import Network, on_views
from actune.training import team
from actune.training.loop import Batch, Objective
from actune.training.probing import attach_probe
from actune.training.settings import FinetuneSettings


class Finetuning(Objective):
    """Adds a linear layer to `network` and trains both.

    `chosen` ends as its epoch that is best on `val`, or as its last if `val` is empty.
    """

    chosen_score: Tensor
    chosen_epoch: Tensor

    def __init__(
        self, network: Network, name: str, settings: FinetuneSettings, train: ImageSet, val: ImageSet | None, seed: int
    ) -> None:
        super().__init__()
        self.network, self.name, self.beta, self.seed = network, name, settings.beta, seed
        self.data, self.val, self.device = train, val, network.mean.device
        self.examples = per_class_sample(train.labels, settings.labels_per_class, seed, 0)
        if settings.start_from_probe:  # a random layer's first gradients would damage good features
            attach_probe(network, train, self.examples)
        else:
            network.add_classifier(train.classes)
        self.frozen_norms = [
            m for m in network.modules() if settings.freeze_batch_norm and isinstance(m, nn.BatchNorm2d)
        ]
        recipe = settings.augmentation.model_copy(update={"size": network.input_size})
        self.feed = FreshViews(train.images, recipe, settings.views, seed, self.device)
        self.chosen = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("chosen_score", torch.zeros((), dtype=torch.float64, device=self.device))
        self.register_buffer("chosen_epoch", torch.tensor(0, device=self.device))

    def train(self, mode: bool = True) -> "Finetuning":
        super().train(mode)
        for norm in self.frozen_norms:
            norm.eval()
        return self

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        labels = to_device(self.data.labels[batch.indices], self.device)
        own = team.shard(batch.indices)
        groups = [] if self.name == "augmented" else [self._clean(own)]
        if self.name in ("augmented", "ubgean"):
            groups += self.feed(own, batch.epoch).unbind()
        elif self.name == "ubgean_semi":
            generator = np.random.default_rng([self.seed, batch.step, 1])
            others = team.shard(generator.choice(len(self.data), len(labels), replace=False))
            groups += [self._clean(others), *self.feed(others, batch.step).unbind()]
        logits = team.gather(on_views(self.network, torch.stack(groups)), len(labels)).float()
        with full_precision(self.device):
            if self.name == "augmented":
                return F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(groups))), {}
            probabilities = logits.softmax(-1)
            label_term = label_distance(probabilities[0], labels).mean()
            if self.name == "empirical":
                return label_term, {}
            first_view = len(groups) - self.feed.views
            consistency = view_distance(probabilities[first_view:], probabilities[first_view - 1]).mean()
            return label_term + self.beta * consistency, {"label_term": label_term, "consistency": consistency}

    def _clean(self, indices: np.ndarray) -> Tensor:
        return self.network.resize(to_float(self.feed.rows[indices].permute(0, 3, 1, 2)))

    def after_epoch(self, epoch: int) -> dict[str, float]:
        row = {}
        if self.val is not None and len(self.val):
            row["val_top1"] = accuracy(self.network, self.val)
        # A tie goes to the later epoch, which has seen more.
        if (score := row.get("val_top1", 0)) >= self.chosen_score:
            self.chosen.load_state_dict(self.network.state_dict())
            self.chosen_score.fill_(score)
            self.chosen_epoch.fill_(epoch + 1)
        return row


def accuracy(network: Network, data: ImageSet) -> float:
    return top1(apply_frozen(network, data.images, then=network.fc).cpu(), torch.from_numpy(data.labels))
