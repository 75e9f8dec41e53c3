"""The contest among the classifiers of one dataset: judging them, choosing one, and refitting it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from actune.data.imageset import UNLABELLED, ImageSet, join
from actune.evaluation.classifier import MOST_LABELS_FOR_RIDGE
from actune.evaluation.contest import (
    FEW_VALIDATION_IMAGES,
    Candidate,
    Standings,
    cross_validate,
    probe_logits,
    rank,
)
from actune.evaluation.features import apply_frozen
from actune.evaluation.settings import PROBE
from actune.models.network import Network
from actune.procedures.finetune import finetune
from actune.training.loop import History
from actune.training.probing import attach_probe
from actune.training.settings import FinetuneSettings

GUESSED_IMAGES = 1000  # unlabelled ones that a probe learns from


@dataclass(frozen=True)
class Entrant:
    """A frozen encoder, which competes as a linear probe; or a classifier that was fine-tuned from one."""

    load: Callable[[], Network]  # a new copy, on the device; only one need fit in memory
    finetuning: FinetuneSettings | None = None
    seed: int = 0


@dataclass(frozen=True)
class Outcome:
    network: Network
    standings: Standings
    test_probabilities: np.ndarray  # from before any refit
    refit_labels: int | None


def hold_contest(
    entrants: dict[tuple[str, str], Entrant],
    splits: dict[str, ImageSet],
    controls: dict[str, str],
    refit: str = "auto",
    *,
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> Outcome:
    """`entrants` are by method and objective; `controls` are as for `rank`; `refit` is auto, always or never."""
    train, val, test = splits["train"], splits["val"], splits["test"]
    few = len(val) < FEW_VALIDATION_IMAGES
    candidates, unlabelled = _judge(entrants, train, val, few)
    standings = rank(candidates, controls, few)
    winner = standings.winner
    entrant = entrants[winner.method, winner.objective]

    network = entrant.load()
    if winner.objective == PROBE:
        attach_probe(network, train, train.labelled, unlabelled[winner.method])
    probabilities = apply_frozen(network, test.images, then=network.fc).softmax(1).cpu().numpy()

    refit_labels = None
    if refit == "always" or (refit == "auto" and few):
        everything, encoder = join([train, val, test]), entrants[winner.method, PROBE].load()
        refit_labels = len(everything.labelled)
        if entrant.finetuning is None:
            network = attach_probe(encoder, everything, everything.labelled, unlabelled[winner.method])
        else:
            settings = entrant.finetuning.model_copy(update={"labels_per_class": None})
            network = finetune(
                encoder,
                winner.objective,
                settings,
                everything,
                None,
                entrant.seed,
                checkpoint=checkpoint,
                on_epoch=on_epoch,
            ).network
    return Outcome(network, standings, probabilities, refit_labels)


def _judge(
    entrants: dict[tuple[str, str], Entrant], train: ImageSet, val: ImageSet, few: bool
) -> tuple[list[Candidate], dict[str, Tensor | None]]:
    """Also gives, for each method, the features of the unlabelled images that its probe learnt from."""
    candidates, unlabelled = [], {}
    for (method, objective), entrant in entrants.items():
        network = entrant.load()
        if objective == PROBE:
            unlabelled[method] = _unlabelled_features(network, train)
            candidates.append(Candidate(method, PROBE, _judge_probe(network, train, val, unlabelled[method], few)))
        elif len(val):
            predicted = apply_frozen(network, val.images, then=network.fc).argmax(1).cpu().numpy()
            candidates.append(Candidate(method, objective, predicted == val.labels))
    return candidates, unlabelled


def _unlabelled_features(encoder: Network, train: ImageSet) -> Tensor | None:
    """If labels are few enough for a probe to use them."""
    if len(train.labelled) > MOST_LABELS_FOR_RIDGE:
        return None
    rows = np.random.default_rng(0).permutation(np.flatnonzero(train.labels == UNLABELLED))[:GUESSED_IMAGES]
    return apply_frozen(encoder, train.images, rows)


def _judge_probe(encoder: Network, train: ImageSet, val: ImageSet, unlabelled: Tensor | None, few: bool) -> np.ndarray:
    """Whether it is right on each validation image; if those are few, on the training images too, by folds."""
    val_features = apply_frozen(encoder, val.images)
    features, classes = apply_frozen(encoder, train.images, train.labelled), len(train.classes)
    labels = torch.from_numpy(train.labels[train.labelled]).to(features.device)
    if few:
        all_labels = torch.cat([torch.from_numpy(val.labels).to(features.device), labels])
        groups = None
        if train.groups is not None and val.groups is not None:
            groups = np.concatenate([val.groups, train.groups[train.labelled]])
        return cross_validate(torch.cat([val_features, features]), all_labels, classes, unlabelled, groups)
    logits = probe_logits(features, labels, val_features, classes, unlabelled)
    return logits.argmax(1).cpu().numpy() == val.labels
