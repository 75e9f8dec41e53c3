"""Writes the winner as safetensors, as ONNX and as an MLflow model."""

import numpy as np

from actune.data.imageset import open_images
from actune.data.views.feeds import clean_images
from actune.evaluation.rows import Row
from actune.models.store import copy_model
from actune.progress import log
from actune.serving.onnx_export import export_onnx
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_scores
from actune.workflow.tracking.client import describe_model

CHECKED_IMAGES = 4


def run(task: Task) -> None:
    cpu = task.start_torch()
    copy_model(task.input("winner"), task.out)
    images = open_images(task.input("images"), "train")
    sample = clean_images(images, np.arange(min(len(images), CHECKED_IMAGES)), cpu)
    error, seconds = export_onnx(task.out, sample, task.out / "model.onnx", task.cache_file(".npz"), task.code)
    log.info("ONNX and torch differ by %.1g of the output", error)
    save_scores([Row("export", "onnx_error", error)], task.out)
    task.measured["seconds_per_image"] = round(seconds, 5)
    describe_model(task.out)
