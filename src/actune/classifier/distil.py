"""Trains a small network on the labels, and on a classifier's guesses for the other images."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from actune.classifier.settings import StudentSettings
from actune.classifier.teacher import Teacher
from actune.data.catalogue import Catalogue
from actune.data.decode import to_square
from actune.data.imageset import UNLABELLED, chunks, temporary_array
from actune.data.settings import FeatureViews
from actune.data.views.kinds import NUDGES, Kind, render_kind
from actune.devices import to_device
from actune.errors import ActuneError
from actune.models.backbones.opening import open_backbone
from actune.models.backbones.registry import TIMM
from actune.models.model import Model, new_encoder
from actune.models.settings import EncoderSettings
from actune.papers.evaluation.features import apply_frozen
from actune.papers.training.loop import History, fit
from actune.papers.training.objectives.distilling import Distilling

SHARPENING = 2  # a power of the teacher's probabilities
LABELLED_SHARE = 0.15  # of an epoch, at least
SHORTEST_EPOCH = 1500  # images. Fewer are repeated
# Times the learning rate, where the teacher needed a look. Pretrained features do not tell such classes apart, so there
# is little to forget and much to learn. It gains 16 points on traffic signs.
FASTER_WITH_LOOKS = 10
LEAST_AREA, STORED_SIDE = 0.5, 1.25  # of a crop; and the squares' side against the student's


def new_student(settings: StudentSettings, place: Path) -> Model:
    """`place` has a timm network's public files, or an encoder that was pretrained here."""
    backbone = open_backbone(settings.network, place)
    if backbone.library == "actune":
        return Model([backbone.requires_grad_()], backbone.size)
    if backbone.library != "timm":
        raise ActuneError(
            f"A student must be one of timm's networks, and {settings.name} is one of {backbone.library}."
        )
    described, (mean, std, *_) = backbone.describe(), backbone.preprocessing
    options = {name: value for name, value in described["arguments"].items() if name != "num_classes"}
    encoder = EncoderSettings(
        architecture=TIMM + described["architecture"], options=options, mean=list(mean), std=list(std)
    )
    network = new_encoder(encoder, backbone.size)
    network.backbone.network.load_state_dict(backbone.weights())
    return network


def distil(
    network: Model,
    catalogue: Catalogue,
    teacher: Teacher,
    settings: StudentSettings,
    recipe: FeatureViews,
    *,
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> History:
    """Gives `network` a last layer and trains it, on the device that holds it. `recipe` is the teacher's for views."""
    rows, safe, size = teacher.plan.learnt, teacher.safe_changes, network.input_size
    network.thresholds, network.decoding = teacher.thresholds, catalogue.about.decoding
    network.add_classifier(catalogue.classes)
    squares = _squares(catalogue, rows, min(catalogue.about.side, round(STORED_SIDE * size)))
    recipes, count = _mild_and_strong(recipe, safe), 2 if settings.beta else 1

    def views(places: np.ndarray, step: int) -> Tensor:
        pixels = to_device(squares[places], network.device)
        numbers = range(count * step, count * (step + 1))
        return torch.stack(
            [render_kind(pixels, places + n * len(rows), *recipes[n % 2], size, settings.seed) for n in numbers]
        )

    objective = Distilling(
        network, views, _examples(catalogue.strata[rows]), _targets(catalogue, teacher), settings.beta
    )
    objective.start_from_probe(apply_frozen(network, squares))
    settings = settings.model_copy(update={"lr": settings.lr * (1 if "crops" in safe else FASTER_WITH_LOOKS)})
    history = fit(objective, settings, settings.seed, checkpoint, on_epoch)
    network.eval().training_pass = None
    return history


def _mild_and_strong(recipe: FeatureViews, safe: list[str]) -> list[tuple[Kind, FeatureViews]]:
    """The two take turns. The mild view stays close to the picture as the teacher saw it and as users give it."""
    nudges = NUDGES.model_dump(include={"crop_area", "crop_ratio"})
    crops = {"crop_area": [max(LEAST_AREA, each) for each in recipe.crop_area]} if "crops" in safe else nudges
    return [
        (Kind(False, "turns" in safe), recipe.model_copy(update=nudges | {"quarter_turns": False})),
        (Kind("colours" in safe, "turns" in safe), recipe.model_copy(update=crops)),
    ]


def _squares(catalogue: Catalogue, rows: np.ndarray, side: int) -> np.ndarray:
    """Decodes each file once, since training reads it many times."""
    squares = temporary_array((len(rows), side, side, 3), np.uint8)
    for places in chunks(np.arange(len(rows)), catalogue.about.side, pixels=2**22):
        squares[places] = [to_square(Image.fromarray(each), side) for each in catalogue.images[rows[places]]]
    return squares


def _targets(catalogue: Catalogue, teacher: Teacher) -> np.ndarray:
    guesses, rows = teacher.probabilities[teacher.plan.learnt], teacher.plan.learnt
    others = guesses[:, None] if teacher.thresholds is None else np.stack([guesses, 1 - guesses], -1)
    targets: np.ndarray = guesses**SHARPENING / (others**SHARPENING).sum(-1)
    truth = catalogue.truth(rows[known := catalogue.labels[rows] != UNLABELLED])
    targets[known] = truth if truth.ndim == 2 else truth[:, None] == np.arange(len(catalogue.classes))
    return targets.astype(np.float32)


def _examples(strata: np.ndarray) -> np.ndarray:
    """Gives an epoch's places. The labels of each class that has fewer than its even share are repeated."""
    members = [np.flatnonzero(strata == each) for each in np.unique(strata[strata != UNLABELLED])]
    share = round(max(LABELLED_SHARE * len(strata), sum(map(len, members))) / max(1, len(members)))
    examples = np.concatenate(
        [np.flatnonzero(strata == UNLABELLED), *(np.resize(own, max(share, len(own))) for own in members)]
    )
    return np.resize(examples, max(len(examples), SHORTEST_EPOCH))
