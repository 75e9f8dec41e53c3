"""Deeper tuning of the first backbone, from the classifier on its frozen features and that one's guesses."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.atomic import link_all
from actune.classifier.act import AVERAGE, Branch, branches_of, fit_branches, principal_components, prior_lengths
from actune.classifier.encode import begin_store, encode
from actune.classifier.fitter import Fitter
from actune.classifier.last_layer import LOGIT_SCALE, SHARPENING
from actune.classifier.ridge import solve_ridge
from actune.classifier.settings import FeatureSettings
from actune.classifier.texts import KIND
from actune.data.catalogue import Catalogue
from actune.data.features import Features
from actune.data.imageset import UNLABELLED
from actune.data.views.kinds import UPRIGHT, Kind, render_kind
from actune.data.views.render import to_float
from actune.devices import to_device
from actune.models.backbones.base import Backbone
from actune.models.backbones.stored import StoredBackbone
from actune.models.head import Branches, Head
from actune.models.tuning import unfrozen
from actune.papers.training.loop import History, fit
from actune.papers.training.objectives.tuning import Tuning
from actune.papers.training.settings import TuneSettings

TRAINED_BRANCHES = 2  # the first ones, which know views as well as clean images
LABELLED_SHARE = 0.2  # of an epoch, at least


def tune(
    backbone: Backbone,
    catalogue: Catalogue,
    fitter: Fitter,
    settings: TuneSettings,
    views: FeatureSettings,
    *,
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> History:
    """Trains `backbone` itself, the first of the fitter's, on the device that holds it."""
    labels, classes = catalogue.labels, catalogue.classes
    cheap, pool = fitter.fit(catalogue), fitter.target.sample
    labelled, guessed = np.flatnonzero(labels != UNLABELLED), pool[labels[pool] == UNLABELLED]
    targets = np.zeros((len(labels), len(classes)), np.float32)
    targets[guessed] = (SHARPENING * fitter.apply(cheap, guessed)).softmax(1).numpy()
    targets[labelled, labels[labelled]] = 1
    examples = np.concatenate([guessed, _evened(labelled, labels, round(LABELLED_SHARE * len(pool)))])
    kind, size = (
        _safest_kind(cheap, branches_of(fitter.target.features)),
        backbone.size if settings.full_size else backbone.view_size,
    )

    def pairs(rows: np.ndarray, step: int) -> Tensor:
        pixels = to_device(catalogue.images[rows], fitter.device)
        view = render_kind(pixels, rows + (step + 1) * len(labels), kind, views.augmentation, size, views.seed)
        return torch.stack([backbone.resize(to_float(pixels.permute(0, 3, 1, 2)), size), view])

    torch.manual_seed(views.seed)
    head = _starting_head(fitter, catalogue, np.union1d(guessed, labelled[: len(pool)]), targets)
    with unfrozen(backbone, settings.trains, settings.blocks, settings.rank):
        objective = Tuning(backbone, head, pairs, examples, targets, settings, views.seed)
        return fit(objective, settings, views.seed, checkpoint, on_epoch)


def with_tuned(
    catalogue: Catalogue, features: Features, backbone: Backbone, settings: FeatureSettings, folder: Path
) -> Features:
    """Gives the features, with the first backbone's encoded anew into a store in `folder`, and without looks."""
    name, device = StoredBackbone.open(features.stores[0].folder).description["name"], backbone.mean.device
    store = replace(begin_store(name, backbone, settings, device, folder), **features.stores[0].use)  # type: ignore[arg-type]
    encode(catalogue, [store], settings, device)
    if (texts := features.stores[0].folder / KIND).exists():
        link_all(texts, folder / KIND)
    return Features([store, *(each for each in features.stores[1:] if not each.ways)], catalogue)


def _evened(labelled: np.ndarray, labels: np.ndarray, at_least: int) -> np.ndarray:
    """Repeats the images of each class that has fewer than its even share."""
    members = [labelled[labels[labelled] == label] for label in np.unique(labels[labelled])]
    share = max(at_least, len(labelled)) // len(members)
    return np.concatenate([np.resize(rows, max(share, len(rows))) for rows in members])


def _safest_kind(cheap: Head, branches: list[Branch]) -> Kind:
    """Gives the strongest view of the branch with views that the labels trust most."""
    trusted = zip(cheap.branches.lengths.tolist(), branches, strict=True)
    kinds = [(length, each.kinds[-1] if each.way == AVERAGE else UPRIGHT) for length, each in trusted if each.kinds]
    return max(kinds, default=(0, UPRIGHT))[1]


def _starting_head(fitter: Fitter, catalogue: Catalogue, rows: np.ndarray, targets: np.ndarray) -> Head:
    """Fits exact ACT to the first backbone alone, and ridge regression from there to the targets."""
    alone, classes = Features(fitter.target.features.stores[:1], catalogue), catalogue.classes
    exact = fit_branches(principal_components(alone, fitter.target.sample, fitter.device), fitter.settings.neighbours)
    kept = slice(TRAINED_BRANCHES)
    lengths = F.normalize(prior_lengths(branches_of(alone))[kept], dim=0).to(fitter.device)
    head = Head(Branches(exact["weight"][kept], exact["bias"][kept], lengths), classes)
    embedded = head.branches(to_device(alone.clean(rows), fitter.device).float())
    weight = solve_ridge([(embedded, to_device(targets[rows] - 1 / len(classes), fitter.device))], is_few=False)
    head.fc.load_state_dict({"weight": LOGIT_SCALE * weight.T, "bias": torch.zeros(len(classes))})
    return head
