"""Choosing among classifiers on validation data, and saying when they cannot be told apart."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import binomtest
from torch import Tensor

from actune.evaluation.balanced import balanced_accuracy
from actune.evaluation.classifier import fit_classifier
from actune.evaluation.settings import PROBE

FEW_VALIDATION_IMAGES = 100
FOLDS = 5


@dataclass(frozen=True)
class Candidate:
    method: str
    objective: str  # or PROBE, for a linear probe on the frozen encoder
    correct: np.ndarray  # for each image that it was judged on; the validation images come first

    @property
    def name(self) -> str:
        return f"{self.method}/{self.objective}" if self.objective else self.method

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean()) if len(self.correct) else 0.0


def accuracy_interval(correct: np.ndarray) -> tuple[float, float, float]:
    """The accuracy and its 95% Wilson interval, in percent."""
    interval = binomtest(int(correct.sum()), len(correct)).proportion_ci(method="wilson")
    return 100 * float(correct.mean()), 100 * float(interval.low), 100 * float(interval.high)


def lead(first: Candidate, second: Candidate) -> int:
    """1 if `first` is better, -1 if worse, 0 if the images that both saw cannot tell (McNemar's exact test, 5%)."""
    shared = min(len(first.correct), len(second.correct))
    ours, theirs = first.correct[:shared], second.correct[:shared]
    wins, losses = int((ours & ~theirs).sum()), int((~ours & theirs).sum())
    return int(np.sign(wins - losses)) if wins + losses and binomtest(wins, wins + losses).pvalue < 0.05 else 0


def choose(candidates: list[Candidate], few: bool) -> Candidate:
    """The most accurate; ties go to a probe, then to the first.

    With `few` validation images, one of many fine-tuned models would lead by luck, all the more since those
    images also chose its epoch. There it has to beat the best cross-validated probe beyond doubt.
    """
    probe = max((c for c in candidates if c.objective == PROBE), key=lambda c: c.accuracy)
    challengers = [c for c in candidates if c.objective != PROBE and (not few or lead(c, probe) > 0)]
    return max(challengers if few and challengers else [probe, *challengers], key=lambda c: c.accuracy)


def keep_or_replace(ours: list[Candidate], others: list[Candidate], val_labels: np.ndarray) -> Candidate:
    """The first of `ours`, unless another has a higher balanced accuracy on the validation images.

    The rest of `ours` were tuned from the first, and so a wrong choice costs little. One of the `others` may be far
    worse, so with few images it must also lead beyond doubt.
    """
    if not len(val_labels):
        return ours[0]
    few = len(val_labels) < FEW_VALIDATION_IMAGES
    admitted = [*ours, *(other for other in others if not few or lead(other, ours[0]) > 0)]
    return max(admitted, key=lambda candidate: balanced_accuracy(candidate.correct[: len(val_labels)], val_labels))


@dataclass(frozen=True)
class Standings:
    candidates: list[Candidate]
    winner: Candidate
    few: bool  # whether the validation images were too few to judge by alone
    # For each method that pretrains on these images: its best candidate, and that of its control.
    against_controls: dict[str, tuple[Candidate, Candidate]]


def rank(candidates: list[Candidate], controls: dict[str, str], few: bool) -> Standings:
    """`controls` maps each pretrained method to the one that starts alike but is not pretrained on these images."""

    def best_of(method: str) -> Candidate:
        return choose([candidate for candidate in candidates if candidate.method == method], few)

    against_controls = {method: (best_of(method), best_of(control)) for method, control in controls.items()}
    return Standings(candidates, choose(candidates, few), few, against_controls)


def probe_logits(features: Tensor, labels: Tensor, queries: Tensor, classes: int, unlabelled: Tensor | None) -> Tensor:
    weight, bias = fit_classifier(features, labels, classes, unlabelled)
    return queries @ weight.T + bias


def cross_validate(
    features: Tensor, labels: Tensor, classes: int, unlabelled: Tensor | None = None, groups: np.ndarray | None = None
) -> np.ndarray:
    """Whether each image is classified correctly by a probe that was fitted without its stratified fold."""
    folds = labels.argsort(stable=True).argsort() % FOLDS
    if groups is not None:  # each is dealt whole, by its first image's label
        _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
        folds = (labels[first].argsort(stable=True).argsort() % FOLDS)[inverse]
    correct = torch.zeros_like(labels, dtype=torch.bool)
    for fold in folds.unique() if folds.any() else []:
        held = folds == fold
        logits = probe_logits(features[~held], labels[~held], features[held], classes, unlabelled)
        correct[held] = logits.argmax(1) == labels[held]
    return correct.cpu().numpy()
