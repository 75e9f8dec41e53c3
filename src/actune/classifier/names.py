"""The classes' names as evidence. A name's embedding is a template in the sense of ACT's Algorithm 2.

A name needs no fitting, so its score on the labelled images is fair even with one label a class.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.classifier.balanced import even_weights
from actune.classifier.cases import Case

TEMPERATURE = 100  # about that of CLIP and SigLIP. Where names mean nothing, their cosines hardly differ
SOFTENINGS = (0.25, 0.5, 1)  # that the names are judged at
IMAGES_TO_CENTRE = 10
# With several classes an image:
WEIGHT_OF_NO_NAME = 2  # beside the names, in what is taken from all of them
WITHOUT_THE_CLASS, MIDDLE = 0.3, 4  # a quantile of the logits, and how far above it an image has the class
# Of the uncertainty about the labels, the share that the names explain:
USELESS, GOOD = 0.15, 0.6
EXPECTED, IMAGES_OF_GOOD_FAITH = 0.7, 5  # for classes that the user has named
WEIGHT_OF_PICKED = 0.25  # since a model picks the hard ones
LEAST_WEIGHT = 0.3  # while a class has nothing but its name


class Names(NamedTuple):
    """A linear layer on the features that lie in the space of the texts."""

    weight: Tensor  # (width, classes)
    bias: Tensor
    explained: float  # the share of the labels' uncertainty

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weight + self.bias


def read_names(case: Case, labelled: Tensor, pool: Tensor) -> Names:
    """Takes the features of the case's labelled rows, and of images whose classes need not be known."""
    assert case.templates is not None
    named, unnamed = case.templates[:-1], case.templates[-1]
    if case.several:  # some images suit every caption better than others do
        common = (named.sum(0) + WEIGHT_OF_NO_NAME * unnamed) / (len(named) + WEIGHT_OF_NO_NAME)
        weight = TEMPERATURE * (named - common).T
        bias = -(pool @ weight).quantile(WITHOUT_THE_CLASS, 0) - MIDDLE
    else:
        weight = TEMPERATURE * named.T
        bias = -_pulls(pool @ weight)
    return Names(weight, bias, _explained(case, (labelled @ weight + bias).cpu()))


def weigh_names(case: Case, names: Names) -> float:
    """Gives their weight, from 0 to 1."""
    least = 0 if case.has_labels[case.named].all() else LEAST_WEIGHT
    return float(np.clip((names.explained - USELESS) / (GOOD - USELESS), least, 1))


def _pulls(logits: Tensor) -> Tensor:
    """Gives how much more than the others each name attracts the images that are not of its class.

    The mean over all images would do only for even classes. It would find dogs in a folder that holds only cats.
    """
    guesses = F.one_hot(logits.argmax(1), logits.shape[1]).to(logits)
    others = (1 - guesses) * (guesses @ (1 / (guesses.sum(0) + 1)))[:, None]
    means, counts = (F.normalize(others, p=1, dim=0) * logits).sum(0), (1 - guesses).sum(0)
    sureness = counts / (counts + IMAGES_TO_CENTRE)
    return sureness * (means - F.normalize(sureness, p=1, dim=0) @ means)


def _explained(case: Case, logits: Tensor) -> float:
    """Gives 1 if the names are sure of every label, and 0 or less if they do no better than guessing."""
    truth, counts = torch.from_numpy(case.truth), np.where(case.picked, WEIGHT_OF_PICKED, 1)
    faith = IMAGES_OF_GOOD_FAITH if len(case.named) else 0
    if not len(counts):
        return EXPECTED
    softened = logits * torch.tensor(SOFTENINGS)[:, None, None]
    if case.several:
        weights = counts[:, None] * np.apply_along_axis(even_weights, 0, case.truth)
        losses = F.softplus(torch.where(truth, -softened, softened)) / math.log(2)
    else:
        weights = counts * even_weights(case.truth)
        losses = -softened.log_softmax(2)[:, torch.arange(len(truth)), truth] / math.log(case.classes)
    explained = 1 - min(np.average(each, weights=weights) for each in losses.numpy())
    return float((counts.sum() * explained + faith * EXPECTED) / (counts.sum() + faith))
