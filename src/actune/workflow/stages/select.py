"""Holds the contest among all classifiers of one dataset, and keeps the winner."""

import json
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from actune.data.imageset import SPLITS, UNLABELLED, ImageSet, join, open_split
from actune.evaluation.classifier import MOST_LABELS_FOR_RIDGE
from actune.evaluation.contest import (
    FEW_VALIDATION_IMAGES,
    PROBE,
    Candidate,
    accuracy_interval,
    choose,
    cross_validate,
    probe_logits,
)
from actune.evaluation.exploration import embedding_map, least_certain, most_typical
from actune.evaluation.features import apply_frozen
from actune.evaluation.rows import Row
from actune.models.network import Network
from actune.models.store import load, save_network
from actune.progress import log
from actune.report.verdict import judge, without_labels
from actune.training.finetuning import Finetuning
from actune.training.loop import fit
from actune.training.probing import attach_probe
from actune.workflow.task import Task

GUESSED_IMAGES = 1000  # unlabelled ones that a probe learns from
MAPPED_IMAGES = 2000
SEARCHED_IMAGES = 20_000  # for the ones to label next
SUGGESTED_IMAGES = 100


def run(task: Task, refit: str, controls: dict[str, str], fallback: str) -> None:
    device = task.start_torch()
    train, val, test = (open_split(task.input("dataset"), name) for name in SPLITS)
    arrays = {}
    if not train.classes:
        network, outcome = load(task.input(f"{fallback}/{PROBE}")).place(device), without_labels(fallback)
    else:
        few = len(val) < FEW_VALIDATION_IMAGES
        unlabelled = _unlabelled_features(task, train, device)
        candidates = list(_judge_candidates(task, train, val, unlabelled, few, device))
        winner = choose(candidates, few)
        network = load(task.input(winner.name)).place(device)
        if winner.objective == PROBE:
            attach_probe(network, train, train.labelled, unlabelled.get(winner.name))
        arrays["test_probabilities"] = apply_frozen(network, test.images, then=network.fc).softmax(1).cpu().numpy()
        on_test = arrays["test_probabilities"].argmax(1) == test.labels
        if len(test):
            names = ("winner_top1", "winner_top1_low", "winner_top1_high")
            task.save_scores([Row("select", *pair) for pair in zip(names, accuracy_interval(on_test), strict=True)])

        labels = None
        if refit == "always" or (refit == "auto" and few):
            everything = join([train, val, test], task.checkpoint.with_name("images.npy"))
            network = _refit(task, winner, everything, unlabelled.get(winner.name), device)
            labels = len(everything.labelled)
        outcome = judge(candidates, controls, few, on_test, labels)

    log.info("%s", outcome["verdict"])
    save_network(network, task.out)
    (task.out / "contest.json").write_text(json.dumps(outcome, indent=2))
    np.savez(task.out / "review.npz", allow_pickle=False, **arrays, **_explore(network, train))


def _unlabelled_features(task: Task, train: ImageSet, device: torch.device) -> dict[str, Tensor]:
    """For each probe, if labels are few enough for it to use them."""
    if len(train.labelled) > MOST_LABELS_FOR_RIDGE:
        return {}
    rows = np.random.default_rng(0).permutation(np.flatnonzero(train.labels == UNLABELLED))[:GUESSED_IMAGES]
    probes = [role for role in task.job.inputs if role.endswith(f"/{PROBE}")]
    return {role: apply_frozen(load(task.input(role)).place(device), train.images, rows) for role in probes}


def _judge_candidates(
    task: Task, train: ImageSet, val: ImageSet, unlabelled: dict[str, Tensor], few: bool, device: torch.device
) -> Iterator[Candidate]:
    labels = torch.from_numpy(np.concatenate([val.labels, train.labels[train.labelled]])).to(device)
    for role in [role for role in task.job.inputs if role != "dataset"]:
        method, objective = role.split("/")
        network = load(task.input(role)).place(device)
        outputs = apply_frozen(network, val.images, then=network.fc)
        if objective == PROBE:
            features, classes = apply_frozen(network, train.images, train.labelled), len(train.classes)
            if few:
                correct = cross_validate(torch.cat([outputs, features]), labels, classes, unlabelled.get(role))
                yield Candidate(method, PROBE, correct)
                continue
            outputs = probe_logits(features, labels[len(val) :], outputs, classes, unlabelled.get(role))
        if len(val):
            yield Candidate(method, objective, outputs.argmax(1).cpu().numpy() == val.labels)


def _refit(task: Task, winner: Candidate, data: ImageSet, unlabelled: Tensor | None, device: torch.device) -> Network:
    encoder = load(task.input(f"{winner.method}/{PROBE}")).place(device)
    if winner.objective == PROBE:
        return attach_probe(encoder, data, data.labelled, unlabelled)
    original = task.workspace.jobs[task.job.inputs[winner.name].job].settings
    settings, seed = original["finetune"].model_copy(update={"labels_per_class": None}), original["seed"]
    torch.manual_seed(seed)
    objective = Finetuning(encoder, winner.objective, settings, data, None, seed)
    fit(objective, settings, seed, task.checkpoint, task.on_epoch)
    return objective.chosen


def _explore(network: Network, train: ImageSet) -> dict[str, np.ndarray]:
    shuffled = np.random.default_rng(0).permutation(len(train))
    known = train.labels[shuffled] != UNLABELLED
    labelled, unlabelled = shuffled[known][: MAPPED_IMAGES // 2], shuffled[~known][:SEARCHED_IMAGES]
    rows = np.concatenate([labelled, unlabelled])
    features = apply_frozen(network, train.images, rows)
    found = {
        "map": embedding_map(features[:MAPPED_IMAGES].cpu().numpy()),
        "map_labels": train.labels[rows[:MAPPED_IMAGES]],
    }
    if len(unlabelled) and network.classes:
        probabilities = network.fc(features[len(labelled) :]).softmax(1).detach().cpu().numpy()
        chosen = least_certain(probabilities, SUGGESTED_IMAGES)
        found |= {"label_next": unlabelled[chosen], "guesses": probabilities[chosen].argmax(1)}
    elif len(unlabelled):
        found["label_next"] = unlabelled[most_typical(features.cpu().numpy(), SUGGESTED_IMAGES)]
    return found
