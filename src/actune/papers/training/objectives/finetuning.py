"""Holds what the supervised objectives share."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from actune.data.imageset import ImageSet
from actune.data.splits import per_class_sample
from actune.data.views.feeds import FreshViews
from actune.devices import full_precision, to_device
from actune.models.model import Model, on_views
from actune.papers.evaluation.classifier import attach_probe
from actune.papers.evaluation.features import accuracy
from actune.papers.training import distributed
from actune.papers.training.compiling import Compiler
from actune.papers.training.objectives.base import Batch, LossAndTerms, Objective
from actune.papers.training.settings import FinetuneSettings


class Finetuning(Objective):
    """Adds a linear layer to `network` and trains both. Subclasses write `loss`, and perhaps `images`.

    `chosen` ends as its epoch that is best on `val`, or as its last if `val` is empty.
    """

    chosen_score: Tensor
    chosen_epoch: Tensor

    def __init__(
        self, network: Model, settings: FinetuneSettings, train: ImageSet, val: ImageSet | None, seed: int
    ) -> None:
        super().__init__()
        self.network, self.beta, self.seed = network, settings.beta, seed
        self.data, self.val, self.device = train, val, network.device
        self.freeze_batch_norm = settings.freeze_batch_norm
        self.examples = per_class_sample(train.labels, settings.labels_per_class, seed, 0)
        if settings.start_from_probe:  # a random layer's first gradients would damage good features
            attach_probe(network, train, self.examples)
        else:
            network.add_classifier(train.classes)
        recipe = settings.augmentation.model_copy(update={"size": network.input_size})
        self.feed = FreshViews(train.images, recipe, settings.views, seed, self.device)
        self.loss_of_images = Finetuning._loss_of_images
        self.chosen = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("chosen_score", torch.zeros((), dtype=torch.float64, device=self.device))
        self.register_buffer("chosen_epoch", torch.tensor(0, device=self.device))

    def images(self, batch: Batch) -> list[Tensor]:
        """Gives groups (N, 3, H, W) of this process's shard of the batch: the clean images, then each view."""
        own = distributed.shard(batch.indices)
        return [self.clean(own), *self.feed(own, batch.epoch).unbind()]

    def loss(self, logits: Tensor, labels: Tensor) -> LossAndTerms:
        """Computes the loss from the logits of those groups, (groups, batch, classes), in float32."""
        raise NotImplementedError

    def clean(self, indices: np.ndarray) -> Tensor:
        return self.network.resize(self.feed.clean(indices))

    def train(self, mode: bool = True) -> "Finetuning":
        super().train(mode)
        for module in self.network.modules():
            if self.freeze_batch_norm and isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
                module.eval()
        return self

    def use_compiler(self, compiler: Compiler) -> None:
        self.loss_of_images = compiler(Finetuning._loss_of_images)
        self.feed.render = compiler(self.feed.render)

    def forward(self, batch: Batch) -> LossAndTerms:
        labels = to_device(self.data.labels[batch.indices], self.device)
        return self.loss_of_images(self, torch.stack(self.images(batch)), labels)

    def _loss_of_images(self, images: Tensor, labels: Tensor) -> LossAndTerms:
        logits = distributed.gather(on_views(self.network, images), len(labels)).float()
        with full_precision(self.device):
            return self.loss(logits, labels)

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
