"""Chooses among all classifiers of one dataset, and keeps the winner."""

import json
from dataclasses import replace
from functools import partial

import torch

from actune.classifier import contest
from actune.classifier.choosing import choose
from actune.classifier.encode import drop_other_stores, encode, stores_for
from actune.classifier.findings import FILE, load_findings, save_findings
from actune.classifier.fit import Fit, fit
from actune.classifier.settings import FROZEN, OnBackbones
from actune.data.catalogue import Catalogue, open_catalogue
from actune.data.features import Features
from actune.data.imageset import join, open_splits
from actune.migrations.trained import was_refitted_alike
from actune.models.description import note_estimate
from actune.models.model import Model
from actune.models.settings import BackboneSettings
from actune.models.store import copy_model, load
from actune.papers.evaluation.rows import Row
from actune.papers.finetune import finetune
from actune.progress import log
from actune.report import verdict
from actune.workflow.execution.task import Task
from actune.workflow.planning.job import Job
from actune.workflow.results.scores import save_scores


def run(task: Task, refit: str, controls: dict[str, str], fallback: str | None, classifier: OnBackbones) -> None:
    device, catalogue = task.start_torch(), open_catalogue(task.input("dataset"), task.threads)
    fits = _fit_encoders(task, catalogue, classifier, refit, device)
    if catalogue.classes:
        entrants = _entrants(task, fits, refit, device)
        candidates = [entrant.candidate for entrant in entrants.values()]
        winner = choose(candidates, entrants["adapt"].candidate if "adapt" in entrants else None)
        findings = entrants[winner.name].save(task.out)
        if winner.name == "tune":  # which cannot be cross-validated, but what was found of the labels holds for it too
            findings = replace(findings, validated=load_findings(task.input("adapt")).validated)
        description = verdict.describe(candidates, winner, controls, findings, len(catalogue.classes))
    else:
        if "adapt" not in task.inputs and catalogue.about.usual:
            fits[str(fallback)].save(task.out)
        else:
            copy_model(task.input("adapt" if "adapt" in task.inputs else f"{fallback}/{FROZEN}"), task.out)
        findings = load_findings(task.input("adapt")) if "adapt" in task.inputs else fits[str(fallback)].findings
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
        fits[name] = fit(
            catalogue, features, settings, device, refit=refit, role="challenger", kept=kept, code=task.code
        )
        used += stores
    drop_other_stores(used, home / "stores")
    return fits


def _entrants(task: Task, fits: dict[str, Fit], refit: str, device: torch.device) -> dict[str, contest.Entrant]:
    def place(job: Job) -> Model:
        return load(job.folder).place(device)

    def train_again(role: str, job: Job) -> Model:
        if task.earlier and was_refitted_alike(task.earlier, task.identity, role, job.name):
            log.info("keeping the winner that an earlier release refitted")
            return load(task.earlier)
        settings = job.settings["finetune"].model_copy(update={"labels_per_class": None})
        splits = open_splits(task.input("dataset"))
        everything = join([splits[name] for name in ("train", "val", "test")])
        encoder = task.inputs[f"{role.partition('/')[0]}/{FROZEN}"]
        arguments = (place(encoder), settings.objectives[0], settings, everything, None, job.settings["seed"])
        return finetune(*arguments, checkpoint=task.checkpoint, on_epoch=task.on_epoch).network

    entrants = {}
    for role, job in task.inputs.items():
        method = role.partition("/")[0]
        if job.stage in ("adapt", "tune") and (job.folder / FILE).exists():
            entrants[role] = contest.stored(role, job.folder, is_trained=job.stage == "tune")
        elif job.stage == "pretrain" and not (fits[method].learnt.only_named and "adapt" in task.inputs):
            entrants[role] = contest.frozen(role, fits[method])
        elif job.stage == "finetune" and (job.folder / "model.json").exists() and len(fits[method].fair_val):
            again = partial(train_again, role, job)
            entrants[role] = contest.fine_tuned(role, partial(place, job), fits[method], again, refit)
    return entrants
