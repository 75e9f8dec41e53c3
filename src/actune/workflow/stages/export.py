"""Writes the winner as safetensors, as ONNX and as an MLflow model."""

import numpy as np

from actune.data.imageset import open_images
from actune.data.views.feeds import clean_images
from actune.evaluation.rows import Row
from actune.models.store import load, save_network
from actune.progress import log
from actune.serving.onnx_export import export_onnx
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_scores
from actune.workflow.tracking.client import describe_model

CHECKED_IMAGES = 8


def run(task: Task) -> None:
    cpu = task.start_torch()
    network, images = load(task.input("winner")), open_images(task.input("images"), "train")
    save_network(network, task.out)
    sample = clean_images(images, np.arange(min(len(images), CHECKED_IMAGES)), cpu)
    error = export_onnx(network, sample, task.out / "model.onnx")
    log.info("ONNX and torch differ by %.1g of the output", error)
    save_scores([Row("export", "onnx_error", error)], task.out)
    describe_model(task.out)
