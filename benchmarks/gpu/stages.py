"""Runs every stage that computes on a GPU, at a small size, with no engine and no MLflow."""

import json
import shutil
import sys
import time
from collections import defaultdict
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import Mock

from PIL import Image

from actune.data.imageset import ImageSet
from actune.data.splits import stratified_sample
from benchmarks.figures import Table
from benchmarks.gpu.setup import Setup
from benchmarks.measuring import CORES, table

IMAGES = 120
TRANSFORMER = {"architecture": "timm/test_vit", "options": {"patch_size": 4, "dynamic_img_size": True}}


def params(device: str) -> dict[str, Any]:
    """DINO trains a transformer on whole pictures with all that it needs, and ACT's encoder serves as a backbone."""
    brief = {"epochs": 2, "batch_size": 16}
    dino = {"encoder": TRANSFORMER, "prototypes": 64, "accumulate": 2, "layer_decay": 0.75}
    return {
        "name": "stages",
        "datasets": ["pictures"],
        "folders": {"pictures": {"images": "pictures"}},
        "methods": ["act", "dino"],
        "seeds": [0],
        "data": {"val_size": 0.2, "image_size": 32, "keep_shape": True},
        "pretrain": brief | {"encoder": {"architecture": "small", "width": 8}, "hidden_dim": 32, "dim": 4},
        "recipes": {"act": {"loss": {"slice_size": 16}}, "dino": dino | {"extra_views": [{"count": 4, "size": 16}]}},
        "evaluate": {"linear_epochs": 20},
        "finetune": brief | {"objectives": ["ubgean"], "bound_draws": 2},
        "adapt": {"pictures": {"backbones": ["act"], "student": {"name": "act", "size": 32, "epochs": 1}}},
        "theory": {"view_strength": {"values": [0.5], "steps": 2}},
        "select": {"datasets": ["pictures"]},
        "runtime": {"device": device},
    }


def write_pictures(images: ImageSet, folder: Path) -> None:
    for row in stratified_sample(images.labels, IMAGES, 0).tolist():
        (home := folder / images.classes[images.labels[row]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images.images[row]).resize((40 + row % 20, 40)).save(home / f"{row}.jpg")


def run(setup: Setup) -> Table:
    # Here, since the other parts do without ruamel.yaml.
    from actune.workflow.execution.runner import make_task
    from actune.workflow.planning.stages import STAGES
    from actune.workflow.results.workspace import Workspace

    # A student's export uses no GPU, and needs MLflow and ONNX, which the machine may lack.
    for name in ("actune.workflow.stages.export", "actune.serving.quantising"):
        sys.modules[name] = Mock(export=lambda *_: [])

    shutil.rmtree(root := setup.out / "stages", ignore_errors=True)
    write_pictures(setup.splits()["train"], root / "pictures")
    (root / "params.yaml").write_text(json.dumps(params(setup.device)))
    seconds, devices = defaultdict(list), defaultdict(set)
    with chdir(root):
        workspace = Workspace()
        for job in (job for job in workspace.jobs.values() if job.stage not in ("export", "tables")):
            task = make_task(workspace, job, CORES, forced=True)
            task = replace(task, out=job.folder, checkpoint=Path("scratch", job.name, "checkpoint.pt"), gpu=0)
            task.on_epoch, began = lambda history: None, time.perf_counter()
            job.folder.mkdir(parents=True)
            task.run_stage()
            seconds[job.stage].append(time.perf_counter() - began)
            devices[job.stage].add(task.device_used)
    rows = [
        [f"`{stage}`", str(len(times)), ", ".join(sorted(devices[stage])), f"{sum(times):.1f}"]
        for stage, times in seconds.items()
        if STAGES[stage].gpu
    ]
    return table([f"Stage, on {IMAGES} small pictures", "Jobs", "Device", "Seconds"], rows)
