"""Tunes the first backbone, and fits ACT and UBGEAN to its new features."""

import tempfile
from dataclasses import replace
from pathlib import Path

from actune.classifier import tune as procedure
from actune.classifier.findings import save_findings
from actune.classifier.fit import fit
from actune.classifier.fitter import Fitter, Unlabelled
from actune.classifier.settings import FeatureSettings, HeadSettings, OnBackbones
from actune.data.imageset import open_stacked
from actune.migrations.trained import was_tuned_alike
from actune.models.backbones.stored import StoredBackbone
from actune.models.store import load
from actune.papers.training import distributed
from actune.papers.training.settings import TuneSettings
from actune.progress import log
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import read_curves, save_curves, save_scores
from actune.workflow.stages.adapt import read_features


def run(task: Task, tune: TuneSettings, head: HeadSettings, features: FeatureSettings, refit: str) -> None:
    catalogue, frozen = read_features(task.input("dataset"), task.input("features"))
    if not len(catalogue.rows("val")):
        log.warning("there are no validation images to judge a tuned model by, so none is made; see data.val_size")
        return
    if not catalogue.classes or catalogue.about.several or catalogue.only(catalogue.rows("train")).only_named:
        log.warning(
            "deeper tuning needs one class for each image, and labels of every class, so no tuned model is made"
        )
        return
    device, train = task.start_torch(), catalogue.rows("train")
    catalogue = replace(catalogue, images=open_stacked(task.input("dataset")))  # which training reads many times
    if task.earlier and was_tuned_alike(
        task.earlier, task.identity, [store.folder for store in frozen.stores if not store.ways]
    ):
        log.info("keeping the backbone that an earlier release tuned")
        backbone, history = load(task.earlier).backbone.to(device), read_curves(task.earlier)
    else:
        backbone = StoredBackbone.open(frozen.stores[0].folder).build().to(device)
        fitter = Fitter(Unlabelled.of(catalogue, frozen, train, features.view_images), head, device)
        history = procedure.tune(
            backbone, catalogue.only(train), fitter, tune, features, checkpoint=task.checkpoint, on_epoch=task.on_epoch
        )
    if distributed.rank():
        return
    with tempfile.TemporaryDirectory(dir=task.out.parent) as store:
        tuned = procedure.with_tuned(catalogue, frozen, backbone, features, Path(store))
        fitted = fit(catalogue, tuned, OnBackbones(head=head, features=features), device, refit=refit, role="tuned")
        fitted.save(task.out)
        save_findings(fitted.findings, task.out)
        save_scores(list(fitted.scores()), task.out)
    save_curves(history, task.out)
