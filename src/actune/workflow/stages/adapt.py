"""Fits ACT and UBGEAN to cached features, and scores them beside their controls."""

import numpy as np
import torch

from actune.data.featureset import FeatureSet, open_features
from actune.data.folders.prepare import has_own_test_folder
from actune.data.imageset import open_images, open_splits, window_of
from actune.models.adapted_store import StoredBackbone, load_backbone, save_adapted
from actune.procedures.adapt.splits import Adaptation, Splits, adapt, score_controls
from actune.procedures.adapt.study import Study, Unlabelled
from actune.procedures.settings import HeadSettings
from actune.progress import log
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_scores


def run(task: Task, head: HeadSettings, shots: list[int], draws: int, refit: str) -> None:
    splits, features = Splits(open_splits(task.input("dataset"))), open_features(task.input("features"))
    study = make_study(task, features, splits, head, task.start_torch())
    result = adapt(study, splits, learns_from_test(task, refit))
    save_adaptation(task, result, [load_backbone(task.input("features"), n) for n in range(len(features.backbones))])
    rows = [*result.rows, *score_controls(study, splits, shots, draws)]
    save_scores(rows, task.out)
    if scores := [f"{row.protocol} {row.value:.1f}" for row in rows if row.metric == "balanced_top1" and not row.shots]:
        log.info("balanced test accuracy: %s", ", ".join(scores))


def make_study(task: Task, features: FeatureSet, splits: Splits, head: HeadSettings, device: torch.device) -> Study:
    source = None
    if "source" in task.inputs:
        rows = np.arange(len(open_images(task.input("source images"), "train")))
        source = Unlabelled(open_features(task.input("source")), rows)
    return Study(Unlabelled(features, splits.train), head, device, source)


def learns_from_test(task: Task, refit: str) -> bool:
    """Test images that actune held out go back to the user's model. A test set that came as one stays one."""
    return refit == "always" or (refit == "auto" and not has_own_test_folder(task.input("dataset")))


def save_adaptation(task: Task, result: Adaptation, backbones: list[StoredBackbone]) -> None:
    dataset = task.input("dataset")
    save_adapted(backbones, result.head, open_images(dataset, "train").shape[1], task.out, window_of(dataset))
    np.savez(task.out / "review.npz", **result.review)  # type: ignore[arg-type]
