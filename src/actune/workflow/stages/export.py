"""Writes the winner as safetensors, as ONNX and as an MLflow model."""

import json

import numpy as np

from actune.data.imageset import open_images
from actune.data.views.feeds import clean_images
from actune.evaluation.rows import Row
from actune.models.store import copy_model, load
from actune.progress import log
from actune.serving.onnx_export import export_onnx
from actune.workflow.execution.task import Task
from actune.workflow.results.hashing import digest
from actune.workflow.results.scores import save_scores
from actune.workflow.tracking.client import describe_model

CHECKED_IMAGES = 4


def run(task: Task) -> None:
    cpu = task.start_torch()
    copy_model(task.input("winner"), task.out)
    network, images = load(task.out), open_images(task.input("images"), "train")
    sample = clean_images(images, np.arange(min(len(images), CHECKED_IMAGES)), cpu)
    backbones = json.loads((task.out / "model.json").read_text()).get("backbones", [])
    key = digest([backbones, network.input_size, task.code])
    error = export_onnx(network, sample, task.out / "model.onnx", task.cache_file(".onnx"), key)
    log.info("ONNX and torch differ by %.1g of the output", error)
    save_scores([Row("export", "onnx_error", error)], task.out)
    describe_model(task.out, sorted({backbone["library"] for backbone in backbones} - {"actune"}))
