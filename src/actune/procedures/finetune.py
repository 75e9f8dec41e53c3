"""Fine-tuning an encoder into a classifier, and scoring it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from actune.data.imageset import ImageSet
from actune.data.splits import stratified_sample
from actune.data.views.feeds import FreshViews
from actune.evaluation.diagnostics import measure_bound
from actune.evaluation.features import accuracy
from actune.evaluation.rows import ACCURACY, Row
from actune.models.network import Network
from actune.training.loop import History, fit
from actune.training.monitors import Monitor
from actune.training.objectives.finetuning import Finetuning
from actune.training.objectives.registry import OBJECTIVES
from actune.training.settings import FinetuneSettings


@dataclass(frozen=True)
class Finetuned:
    network: Network  # of the epoch that is best on validation, or of the last
    epoch: int
    history: History


def finetune(
    encoder: Network,
    name: str,
    settings: FinetuneSettings,
    train: ImageSet,
    val: ImageSet | None,
    seed: int,
    *,
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
    monitors: Sequence[Monitor] = (),
) -> Finetuned:
    """Trains `encoder` itself, on the device that holds it, with the objective `name`."""
    objective = make_finetuning(encoder, name, settings, train, val, seed)
    history = fit(objective, settings, seed, checkpoint, on_epoch, monitors)
    return Finetuned(objective.chosen, int(objective.chosen_epoch), history)


def make_finetuning(
    encoder: Network, name: str, settings: FinetuneSettings, train: ImageSet, val: ImageSet | None, seed: int
) -> Finetuning:
    """What `finetune` optimises, for callers that take the steps themselves."""
    torch.manual_seed(seed)
    return OBJECTIVES[name].load()(encoder, settings, train, val, seed)


def score_finetuned(result: Finetuned, settings: FinetuneSettings, splits: dict[str, ImageSet], seed: int) -> list[Row]:
    """Its accuracy, and the terms of UBGEAN's bound on a sample of the test images."""
    network, test = result.network, splits["test"]
    scores = {metric: accuracy(network, splits[name]) for name, metric in ACCURACY.items() if len(splits[name])}
    scores["chosen_epoch"] = result.epoch
    if settings.bound_images and len(test):
        sample = stratified_sample(test.labels, settings.bound_images, seed=0)
        recipe = settings.augmentation.model_copy(update={"size": network.input_size})
        feed = FreshViews(test.images, recipe, 1, seed, network.mean.device)
        scores |= measure_bound(network, test, sample, feed, settings.bound_draws)
    return [Row("finetune", metric, value, settings.labels_per_class) for metric, value in scores.items()]
