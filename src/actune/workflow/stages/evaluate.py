"""Scores a frozen encoder."""

from actune.data.cache import open_cache
from actune.data.imageset import SPLITS, open_split
from actune.evaluation.frozen import extract, score_encoder
from actune.evaluation.settings import EvaluateSettings
from actune.models.store import load, load_head
from actune.progress import log
from actune.workflow.task import Task


def run(task: Task, evaluate: EvaluateSettings, readout: str, seed: int) -> None:
    splits = {name: open_split(task.input("dataset"), name) for name in SPLITS}
    if not splits["train"].classes:
        log.info("there are no labels to evaluate with")
        return
    device = task.start_torch()
    network, head = load(task.input("encoder")).place(device), load_head(task.input("encoder")).to(device)
    pairs = open_cache(task.input("pairs"))[0] if "template" in evaluate.protocols else None
    features = extract(network, head, readout, splits, pairs)
    rows = score_encoder(features, len(splits["train"].classes), evaluate, seed)
    task.save_scores(rows)
    if headline := [f"{row.protocol} {row.value:.2f}" for row in rows if row.metric == "top1" and not row.shots]:
        log.info("test accuracy: %s", ", ".join(headline))
