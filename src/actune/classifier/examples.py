"""Labelled images as one branch learns from them: with one class each, or with any number of classes.

Their embeddings come as `views`: (1 + views, images, dim).
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.classifier.cases import Case
from actune.classifier.last_layer import LOGIT_SCALE, as_logits
from actune.classifier.ridge import ridge_start

LABELS_TO_CENTRE = 3  # of each class
SCALES = (2, 4, 6, 8, 12, 16, 24)  # that the outputs of ridge regression may need as logits


@dataclass(frozen=True)
class OneClass:
    """One cosine classifier tells all classes apart."""

    scale: ClassVar[float] = LOGIT_SCALE
    marks: Tensor  # (images, classes), of 0 and 1. Each class has a 1
    weights: Tensor  # with a mean of 1, and the same sum for every class

    @classmethod
    def of(cls, marks: Tensor) -> "OneClass":
        weights = marks @ (1 / marks.sum(0))
        return cls(marks, weights / weights.mean())

    @property
    def targets(self) -> Tensor:
        return self.marks - 1 / self.marks.shape[1]

    @property
    def label_term(self) -> Tensor:
        """Gives each image's weight in UBGEAN's label term, as (classifiers, outputs, images)."""
        return (self.marks.T * self.weights / len(self.weights))[None]

    def judged(self, groups: np.ndarray) -> Tensor:
        """Marks the images whose class is still known without their group."""
        return _groups_with(self.marks, groups)[self.marks.argmax(1)] > 1

    def labels_per_class(self, judged: Tensor) -> Tensor:
        return self.weights[judged].sum().square() / self.weights[judged].square().sum() / self.marks.shape[1]

    def losses(self, outputs: Tensor, judged: Tensor) -> Tensor:
        """Gives the loss of each of some outputs (any, images, classes), against that of guessing."""
        labels, weights = self.marks[judged].argmax(1), self.weights[judged] / self.weights[judged].sum()
        scaled = ((scale * outputs[:, judged]).log_softmax(-1) for scale in SCALES)
        losses = torch.stack([-each[:, torch.arange(len(labels)), labels] @ weights for each in scaled])
        return losses.amin(0) / math.log(self.marks.shape[1])

    def start(self, views: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the classifiers' first weights (classifiers, dim, outputs) and their centres. `pool` has clean images.

        The embedding's own centre lies inside a class that makes up most of the images, and a cosine classifier through
        that point would cut the class in two. So it moves to the middle between the classes, as far as there are labels
        enough for that. A few labels place a class badly, so the images that it draws in count too.
        """
        images, classes = self.marks.shape
        labels_per_class = images**2 / self.weights.square().sum() / classes
        trust = ((labels_per_class - 1) / (LABELS_TO_CENTRE - 1)).clamp(0, 1)
        rough = self.weights @ views.mean(0) / images
        first = ridge_start(views - rough, self.targets, self.weights)
        members = torch.cat([self.marks.argmax(1), (pool @ first - rough @ first).argmax(1)])
        shares = trust / classes / members.bincount()[members]
        centre = shares[:images] @ views[0] + shares[images:] @ pool
        return ridge_start(views - centre, self.targets, self.weights)[None], centre[None]

    def as_layer(self, weights: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        """Turns the classifiers into the weight (dim, classes) and bias of one linear layer."""
        weight = weights[0, :, : self.marks.shape[1]]
        return weight, -centres[0] @ weight


@dataclass(frozen=True)
class AnyClasses:
    """Each class has a cosine classifier of its own, with two opposite outputs: the image has it, or it does not."""

    scale: ClassVar[float] = LOGIT_SCALE / 2  # since the two outputs move apart
    marks: Tensor  # (images, classes). Each class has a 1 and a 0
    weights: Tensor

    @classmethod
    def of(cls, marks: Tensor) -> "AnyClasses":
        return cls(marks, marks.new_ones(len(marks)))

    @property
    def targets(self) -> Tensor:
        return self.marks - self.marks.mean(0)

    @property
    def label_term(self) -> Tensor:
        return _sides(self.marks)

    def judged(self, groups: np.ndarray) -> Tensor:
        """Marks the classes that have both sides left without any one group."""
        return _groups_with(self.marks, groups).minimum(_groups_with(1 - self.marks, groups)) > 1

    def labels_per_class(self, judged: Tensor) -> Tensor:
        return self.marks.sum(0).minimum((1 - self.marks).sum(0))[judged].mean()

    def losses(self, outputs: Tensor, judged: Tensor) -> Tensor:
        weights, signs = self.label_term[judged].sum(1).T, 2 * self.marks[:, judged] - 1
        margins = signs * (outputs[..., judged] - (weights * outputs[..., judged]).sum(1, keepdim=True))
        losses = torch.stack([(weights * F.softplus(-scale * margins)).sum(1).mean(1) for scale in SCALES])
        return losses.amin(0) / math.log(2)

    def start(self, views: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
        """Each centre lies midway between the images that seem to have the class and those that do not."""
        weight = ridge_start(views, self.targets, self.weights)
        images = torch.cat([views[0], pool])
        scores = LOGIT_SCALE * images @ weight
        scale, shift = as_logits(scores, self.marks)
        return torch.stack([weight.T, -weight.T], 2), _sides((scale * scores + shift).sigmoid()).sum(1) @ images

    def as_layer(self, weights: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        weight = (weights[..., 0] - weights[..., 1]) / 2
        return weight.T, -(centres * weight).sum(1)


Examples = OneClass | AnyClasses


def examples_of(case: Case, device: torch.device) -> tuple[Examples | None, Tensor]:
    """Also tells which classes they are of: those that some labelled image has, and another lacks."""
    truth = torch.from_numpy(case.truth).to(device)
    marks = (truth if case.several else F.one_hot(truth, case.classes)).float()
    learnt = (marks > 0).any(0) & (marks == 0).any(0)
    return (AnyClasses if case.several else OneClass).of(marks[:, learnt]) if learnt.any() else None, learnt


def _groups_with(marks: Tensor, groups: np.ndarray) -> Tensor:
    """Counts, for each class, the groups that have it."""
    numbers = torch.from_numpy(np.unique(groups, return_inverse=True)[1]).to(marks.device)
    return (torch.zeros_like(marks).index_add_(0, numbers, marks) > 0).sum(0)


def _sides(marks: Tensor) -> Tensor:
    """Gives weights (classes, 2, images) that add up to a half for the images with a class, and for those without."""
    return F.normalize(torch.stack([marks.T, 1 - marks.T], 1), p=1, dim=2) / 2
