"""Chooses among all classifiers of one dataset, and keeps the winner."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from actune.data.imageset import ImageSet, open_splits, window_of
from actune.evaluation.balanced import balanced_interval
from actune.evaluation.contest import Candidate, accuracy_interval, keep_or_replace
from actune.evaluation.rows import Row
from actune.evaluation.settings import PROBE
from actune.models.network import Network
from actune.models.store import copy_model, load_network, save_network
from actune.procedures.contest import Entrant, Outcome, hold_contest
from actune.procedures.explore import explore_images
from actune.progress import log
from actune.report.verdict import describe_adapted, describe_outcome, without_labels
from actune.workflow.execution.task import Task
from actune.workflow.planning.job import Job
from actune.workflow.results.scores import save_scores

Arrays = dict[str, np.ndarray]


def run(task: Task, refit: str, controls: dict[str, str], fallback: str | None) -> None:
    device, splits = task.start_torch(), open_splits(task.input("dataset"))
    jobs = {(role.split("/")[0], role.split("/")[1]): job for role, job in task.inputs.items() if "/" in role}
    entrants = {name: _entrant(job, device) for name, job in jobs.items()}
    on_backbones, outcome = "adapt" in task.inputs, None
    if entrants and splits["train"].classes and (len(splits["val"]) or not on_backbones):
        outcome = hold_contest(entrants, splits, controls, refit, checkpoint=task.checkpoint, on_epoch=task.on_epoch)

    if on_backbones:
        description, arrays = _choose_on_backbones(task, splits, outcome)
    elif outcome:
        description = describe_outcome(outcome.standings, outcome.correct_on_test, outcome.refit_labels)
        arrays = _keep(task, outcome.network, splits) | {"test_probabilities": outcome.test_probabilities}
    else:
        description = without_labels(str(fallback))
        arrays = _keep(task, entrants[str(fallback), PROBE].load(), splits)

    log.info("%s", description["verdict"])
    (task.out / "contest.json").write_text(json.dumps(description, indent=2))
    np.savez(task.out / "review.npz", **arrays)  # type: ignore[arg-type]
    if len(test := splits["test"]):
        correct = arrays["test_probabilities"].argmax(1) == test.labels
        rows = _interval_rows("winner_top1", accuracy_interval(correct))
        rows += _interval_rows("winner_balanced_top1", balanced_interval(correct, test.labels)) if on_backbones else []
        save_scores(rows, task.out)


def _choose_on_backbones(
    task: Task, splits: dict[str, ImageSet], outcome: Outcome | None
) -> tuple[dict[str, Any], Arrays]:
    """The classifier on frozen backbones stays, unless the validation images prefer another."""
    folders: dict[str, Path] = {stage: task.input(stage) for stage in ("adapt", "tune") if stage in task.inputs}
    reviews = {stage: dict(np.load(file)) for stage in folders if (file := folders[stage] / "review.npz").exists()}
    if not splits["train"].classes:
        copy_model(folders["adapt"], task.out)
        return without_labels("act"), reviews["adapt"]
    ours = [Candidate(stage, "", review.pop("correct_on_val")) for stage, review in reviews.items()]
    others = [outcome.standings.winner] if outcome else []
    winner = keep_or_replace(ours, others, splits["val"].labels)
    if outcome and winner is outcome.standings.winner:
        arrays = _keep(task, outcome.network, splits) | {"test_probabilities": outcome.test_probabilities}
        refit_labels = outcome.refit_labels
    else:
        copy_model(folders[winner.method], task.out)
        arrays = reviews[winner.method]
        refit_labels = int(arrays.pop("refit_labels", np.array(0)))
    predicted = arrays["test_probabilities"].argmax(1)
    return describe_adapted([*ours, *others], winner, splits, predicted, refit_labels), arrays


def _keep(task: Task, network: Network, splits: dict[str, ImageSet]) -> Arrays:
    save_network(network, task.out, window_of(task.input("dataset")))
    return explore_images(network, splits["train"])


def _interval_rows(metric: str, interval: tuple[float, float, float]) -> list[Row]:
    return [Row("select", metric + end, value) for end, value in zip(("", "_low", "_high"), interval, strict=True)]


def _entrant(job: Job, device: torch.device) -> Entrant:
    return Entrant(
        lambda: load_network(job.folder).place(device), job.settings.get("finetune"), job.settings.get("seed", 0)
    )
