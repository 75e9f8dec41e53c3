"""Chooses among all classifiers of one dataset, and keeps the winner."""

import json
from collections.abc import Iterator

import torch

from actune.classifier.choosing import Candidate, choose
from actune.classifier.encode import drop_other_stores, encode, stores_for
from actune.classifier.findings import load_findings, save_findings
from actune.classifier.fit import Fit, fit
from actune.classifier.settings import FROZEN, OnBackbones
from actune.data.catalogue import Catalogue, open_catalogue
from actune.data.features import Features
from actune.models.description import note_estimate
from actune.models.settings import BackboneSettings
from actune.models.store import copy_model
from actune.papers.evaluation.rows import Row
from actune.progress import log
from actune.report import verdict
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_scores


def run(task: Task, refit: str, controls: dict[str, str], fallback: str | None, classifier: OnBackbones) -> None:
    device, catalogue = task.start_torch(), open_catalogue(task.input("dataset"), task.threads)
    fits = _fit_encoders(task, catalogue, classifier, refit, device)
    if catalogue.classes:
        candidates = list(_candidates(task, fits))
        winner = choose(candidates, next((each for each in candidates if each.name == "adapt"), None))
        if winner.name in fits:
            fits[winner.name].save(task.out)
        else:
            copy_model(task.input(winner.name), task.out)
        findings = fits[winner.name].findings if winner.name in fits else load_findings(task.input(winner.name))
        description = verdict.describe(candidates, winner, controls, findings, len(catalogue.classes))
    else:
        encoder = f"{fallback}/{FROZEN}"
        if "adapt" not in task.inputs and catalogue.about.usual:
            fits[encoder].save(task.out)
        else:
            copy_model(task.input("adapt" if "adapt" in task.inputs else encoder), task.out)
        findings = load_findings(task.input("adapt")) if "adapt" in task.inputs else fits[encoder].findings
        description = verdict.without_labels(None if "adapt" in task.inputs else fallback)
        if findings.alarms:
            description = verdict.of_detector(str(catalogue.about.usual), findings.alarms)

    log.info("%s", description["verdict"])
    (task.out / "contest.json").write_text(json.dumps(description, indent=2))
    save_findings(findings, task.out)
    note_estimate(findings.estimate, task.out)
    if findings.judged and findings.estimate:
        judged = findings.judged
        if judged.several:
            intervals = {"winner_mean_average_precision": judged.interval(), "winner_macro_f1": judged.f1_interval()}
        else:
            intervals = {"winner_top1": judged.plain_interval(), "winner_balanced_top1": judged.interval()}
        ends = ("", "_low", "_high")
        rows = [Row("select", name + end, each[n]) for name, each in intervals.items() for n, end in enumerate(ends)]
        save_scores(rows, task.out)


def _fit_encoders(
    task: Task, catalogue: Catalogue, settings: OnBackbones, refit: str, device: torch.device
) -> dict[str, Fit]:
    """An encoder that was pretrained here is a backbone like any other."""
    encoders = {role.partition("/")[0]: job.folder for role, job in task.inputs.items() if role.endswith(f"/{FROZEN}")}
    home, fits, used = task.cache_folder(), {}, []
    for name, folder in encoders.items():
        stores = stores_for(
            [(BackboneSettings(name=name), folder)], settings.features, device, home / "stores", task.code
        )
        encode(catalogue, stores, settings.features, device)
        features, kept = Features(stores, catalogue), home / "fits" / name
        fits[f"{name}/{FROZEN}"] = fit(
            catalogue, features, settings, device, refit=refit, role="challenger", kept=kept, code=task.code
        )
        used += stores
    drop_other_stores(used, home / "stores")
    return fits


def _candidates(task: Task, fits: dict[str, Fit]) -> Iterator[Candidate]:
    for role, job in task.inputs.items():
        if job.stage == "pretrain" and not (fits[role].learnt.only_named and "adapt" in task.inputs):
            yield Candidate(role, fits[role].compared)
        # A student has no such predictions unless labels were kept from it.
        elif job.stage in ("adapt", "student") and (compared := load_findings(job.folder).compared):
            yield Candidate(role, compared)
