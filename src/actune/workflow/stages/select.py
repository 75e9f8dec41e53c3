"""Holds the contest among all classifiers of one dataset, and keeps the winner."""

import json

import numpy as np
import torch

from actune.data.imageset import open_splits
from actune.evaluation.contest import accuracy_interval
from actune.evaluation.rows import Row
from actune.evaluation.settings import PROBE
from actune.models.store import load, save_network
from actune.procedures.contest import Entrant, hold_contest
from actune.procedures.explore import explore
from actune.progress import log
from actune.report.verdict import describe_outcome, without_labels
from actune.workflow.execution.task import Task
from actune.workflow.planning.job import Job
from actune.workflow.results.scores import save_scores

SCORES = ("winner_top1", "winner_top1_low", "winner_top1_high")


def run(task: Task, refit: str, controls: dict[str, str], fallback: str) -> None:
    device, splits = task.start_torch(), open_splits(task.input("dataset"))
    entrants = {}
    for role, job in task.inputs.items():
        if role != "dataset":
            method, objective = role.split("/")
            entrants[method, objective] = _entrant(job, device)

    arrays = {}
    if splits["train"].classes:
        outcome = hold_contest(entrants, splits, controls, refit, checkpoint=task.checkpoint, on_epoch=task.on_epoch)
        network, arrays["test_probabilities"] = outcome.network, outcome.test_probabilities
        description = describe_outcome(outcome.standings, outcome.correct_on_test, outcome.refit_labels)
        if len(splits["test"]):
            scores = zip(SCORES, accuracy_interval(outcome.correct_on_test), strict=True)
            save_scores([Row("select", name, value) for name, value in scores], task.out)
    else:
        network, description = entrants[fallback, PROBE].load(), without_labels(fallback)

    log.info("%s", description["verdict"])
    save_network(network, task.out)
    (task.out / "contest.json").write_text(json.dumps(description, indent=2))
    np.savez(task.out / "review.npz", **arrays, **explore(network, splits["train"]))  # type: ignore[arg-type]


def _entrant(job: Job, device: torch.device) -> Entrant:
    return Entrant(lambda: load(job.folder).place(device), job.settings.get("finetune"), job.settings.get("seed", 0))
