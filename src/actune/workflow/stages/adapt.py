"""Fits ACT and UBGEAN to the features, and scores them beside their controls."""

from pathlib import Path

from actune.classifier.findings import save_findings
from actune.classifier.fit import Fit, fit
from actune.classifier.fitter import Unlabelled
from actune.classifier.settings import FeatureSettings, HeadSettings, OnBackbones
from actune.data.catalogue import Catalogue, open_catalogue
from actune.data.features import Features, open_stores
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_scores


def run(task: Task, head: HeadSettings, features: FeatureSettings, shots: list[int], draws: int, refit: str) -> None:
    fitted = fit_for(task, head, features, refit, tests=bool(shots))
    fitted.save(task.out)
    save_findings(fitted.findings, task.out)
    save_scores(list(fitted.scores(shots, draws)), task.out)


def fit_for(
    task: Task, head: HeadSettings, features: FeatureSettings, refit: str, tests: bool, keeps: bool = True
) -> Fit:
    """If it `keeps`, what needs no labels stays in the job's cache. A job with several processes must not."""
    source = None
    if "source" in task.inputs:
        other, of_other = read_features(task.input("source images"), task.input("source"))
        source = Unlabelled.of(other, of_other, other.rows("train"), features.view_images)
    return fit(
        *read_features(task.input("dataset"), task.input("features"), task.threads),
        OnBackbones(head=head, features=features),
        task.start_torch(),
        refit=refit,
        tests=tests,
        source=source,
        kept=task.cache_folder() if keeps else None,
        code=task.code,
    )


def read_features(prepared: Path, encoded: Path, threads: int = 1) -> tuple[Catalogue, Features]:
    catalogue = open_catalogue(prepared, threads)
    return catalogue, Features(open_stores(encoded), catalogue)
