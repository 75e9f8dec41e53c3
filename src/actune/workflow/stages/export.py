"""Writes the winner as safetensors, as ONNX and as an MLflow model."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from actune.classifier.estimates import estimate_in
from actune.data.catalogue import Catalogue, open_catalogue
from actune.data.views.render import to_float
from actune.models import labelled
from actune.models.description import read_description
from actune.models.store import copy_model, save_in_one_file
from actune.papers.evaluation.rows import Row
from actune.progress import log
from actune.serving.onnx_export import export_onnx
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_scores
from actune.workflow.tracking.client import describe_model

CHECKED_IMAGES = 2


def run(task: Task) -> None:
    task.start_torch()
    save_scores(export(task, task.input("winner"), open_catalogue(task.input("images"))), task.out)


def export(task: Task, model: Path, catalogue: Catalogue) -> list[Row]:
    describe_model(model, task.out)
    # MLflow gets the model as it was fitted, whose large files are links.
    shutil.copytree(task.out, task.logged_model)
    copy_model(model, task.logged_model)
    (task.logged_model / labelled.FILE).unlink(missing_ok=True)  # a server has no use for the names of the user's files

    squares = catalogue.images[np.arange(CHECKED_IMAGES)]
    sample = to_float(torch.from_numpy(squares).permute(0, 3, 1, 2))
    earlier, kept = task.earlier and task.earlier / "model.onnx", task.cache_file(".npz")
    with ThreadPoolExecutor(1) as pool:  # each of the two spends a second on hashing and writing
        saving = pool.submit(save_in_one_file, model, task.out)
        error, seconds = export_onnx(model, sample, task.out / "model.onnx", earlier, kept, task.code)
        saving.result()
    log.info("ONNX and torch differ by %.1g of the output", error)
    task.measured["seconds_per_image"] = round(seconds, 5)
    rows = [Row("export", "onnx_error", error)]
    if estimate := estimate_in(read_description(model)):
        scores = {"estimate": estimate.score, "estimate_low": estimate.low, "estimate_high": estimate.high}
        rows += [Row(task.job.stage, name, value) for name, value in scores.items()]
    return rows
