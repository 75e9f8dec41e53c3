"""Jobs, run in this process."""

import hashlib
import json
import os
import pty
import re
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import torch
import torchvision

import actune
from actune.errors import ActuneError
from actune.workflow.execution import joblog
from actune.workflow.results.workspace import Workspace
from actune.workflow.stages import download

import miniatures
from helpers import (
    BIN,
    ONE_CHAIN,
    PRETRAIN,
    REPOSITORY,
    Fork,
    build,
    command,
    edit_params,
    recomputed,
    run_ids,
    typeset,
)


def table_names(folder):
    return {path.stem for path in folder.glob("*.tex")}


def assert_is_ready_to_paste(folder):
    for stage in ("pretrain", "finetune"):
        shutil.rmtree(folder.with_name(stage), ignore_errors=True)  # a gigabyte
    assert not re.search("Overfull|too large|multiply", typeset(folder))


def test_act_paper_in_miniature(configure, server):
    configure(preset="act-paper")
    params = Workspace().params
    changes = {"download": miniatures.publish(server, *params.datasets), "seeds": [0], "data.image_size": 8}
    changes |= {"pretrain.epochs": 1, "evaluate.linear_epochs": 2, "evaluate.draws": 2, "evaluate.shots": [1, 5]}
    configure(changes, "act-paper")
    folder = build()
    assert table_names(folder) >= {"frozen", "few_shot", "diagnostics", "comparisons"}
    assert (folder / "few_shot.png").exists()
    assert len(pd.read_csv(folder / "cells.csv").query("table == 'frozen'")) == 8 * 3 * 3
    assert "tiny-imagenet 5-NN, published" in (folder / "frozen.md").read_text()
    assert actune.load("results/act-paper/pretrain/cifar10-act-s0")(torch.rand(1, 3, 8, 8)).shape == (1, 512)
    assert "train_knn_top1" in pd.read_csv("results/act-paper/pretrain/cifar10-act-s0/curves.csv")
    assert_is_ready_to_paste(folder)


def test_ubgean_paper_in_miniature(configure, server):
    configure(preset="ubgean-paper")
    params = Workspace().params
    served = miniatures.publish(server, *params.datasets)
    weights = torchvision.models.resnet50(zero_init_residual=True).state_dict()
    torch.save(weights, supervised := server.folder / "resnet50-0676ba61.pth")
    served["checksums"][supervised.name] = hashlib.md5(supervised.read_bytes()).hexdigest()
    simsiam = {"state_dict": {f"module.encoder.{name}": value for name, value in weights.items()}}
    torch.save(simsiam, server.folder / "checkpoint_0099.pth.tar")
    small = {"data": {"val_size": 2, "train_size": 4, "test_size": 2, "image_size": 16}}
    # Every dataset is prepared. One with a row from scratch and one without are enough to fine-tune ResNet-50 on.
    untrained = {"datasets": [name for name in params.datasets if name not in ("cifar10", "dtd")], "skip": ["pretrain"]}
    overrides = [override.model_dump() for override in params.overrides] + [small, untrained]
    changes = {"download": served, "seeds": [0], "views.size": 16, "overrides": overrides}
    configure(changes | {"finetune.epochs": 1, "finetune.bound_draws": 2}, "ubgean-paper")
    folder = build()
    cells = pd.read_csv(folder / "cells.csv")["table"].value_counts()
    assert (cells["finetune_scratch"], cells["finetune_pretrained"], cells["bound"]) == (2, 2 * 4, 10 * 6)
    assert "splits" in table_names(folder) and (folder / "finetuning_accuracy.png").exists()
    encoder = actune.load("results/ubgean-paper/pretrain/dtd-simsiam_imagenet-s0")
    assert torch.equal(encoder.backbone.conv1.weight, weights["conv1.weight"])
    assert not any(name.startswith("evaluate/") for name in Workspace().jobs)
    assert_is_ready_to_paste(folder)


def test_transfer_trains_once_on_the_source(configure, server):
    served = miniatures.publish(server, "cifar10")
    changes = {"datasets": ["cifar10", "fashion-mini"], "methods": ["act"], "pretrain.source": "fashion-mini"}
    configure(changes | {"download": served, "data.val_size": 2, "evaluate.shots": [1], "evaluate.draws": 3})
    rows = pd.read_csv(build() / "results.csv").query("dataset == 'cifar10' and metric == 'top1'")
    assert set(rows["source"]) == {"fashion-mini"} and len(rows) == 3 * (1 + 3) + 2
    assert "epoch" not in Path("logs/smoke/pretrain/cifar10-act-s0.log").read_text()
    copies = {path.read_bytes() for path in Path("results/smoke/pretrain").glob("*/model.safetensors")}
    assert len(copies) == 1


def test_every_source_of_views_and_of_g_gives_its_own_encoder(configure):
    recipes = {
        "cached": {"view_source": "cached"},
        "split": {"loss": {"g": "split"}},
        "dataset": {"loss": {"g": "dataset"}},
        "theory": {"encoder": {"architecture": "norm_constrained"}},
    }
    changes = {f"recipes.{name}": {"method": "act"} | recipe for name, recipe in recipes.items()}
    configure(changes | {"methods": ["act", *recipes], "finetune.objectives": []})
    build()
    assert len({path.read_bytes() for path in Path("results").glob("*/pretrain/*/model.safetensors")}) == 5


def test_tables_follow_the_plan_and_unrelated_changes_keep_results(configure, tmp_path):
    configure()
    build()
    before = run_ids(tmp_path)
    edit_params(
        tmp_path, {"methods": ["random"], "pretrain.epochs": 5, "cache.rounds": 2, "finetune.objectives": ["ubgean"]}
    )
    assert set(pd.read_csv(build() / "results.csv")["method"].dropna()) == {"random"}
    assert recomputed(tmp_path, before) == {"cache/fashion-mini-s0", "tables"}

    manifest = Path("data/prepared/fashion-mini/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(ActuneError, match="format version 99"):
        build()


def test_a_diverged_job_fails_in_mlflow_and_keeps_the_earlier_result(configure, tmp_path):
    from mlflow import MlflowClient

    configure()
    weights = build("pretrain/fashion-mini-act-s0") / "model.safetensors"
    earlier = weights.read_bytes()
    edit_params(tmp_path, {"pretrain.lr": 1e30})
    with pytest.raises(ActuneError, match="diverged"):
        build("pretrain/fashion-mini-act-s0")
    assert weights.read_bytes() == earlier
    assert len(MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").search_runs(["1"], "status = 'FAILED'")) == 1


def test_the_manuals_new_method_works(configure, tmp_path):
    fork = Fork(tmp_path)
    manual = (REPOSITORY / "docs/extending.md").read_text()
    loss, settings, entry, test = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[:4]
    (fork.package / "papers/losses/uniformity.py").write_text(loss)
    fork.append("papers/losses/settings.py", settings)
    fork.append("papers/losses/registry.py", entry)
    (tmp_path / "test_uniformity.py").write_text(test)
    assert "1 passed" in command(tmp_path, "pytest", "test_uniformity.py", env=fork.env)
    configure({"methods": ["uniformity"], "finetune.objectives": []})
    assert re.search(r"uniformity +\d+\.\d\d", fork.run("run", "tables"))


@pytest.mark.parametrize("job", ["cache/fashion-mini-s0", "pretrain/cifar10-random-s0"])
def test_an_empty_cache_and_a_borrowed_encoder_need_neither_torch_nor_a_gpu(configure, server, tmp_path, job):
    changes = {"datasets": ["fashion-mini", "cifar10"], "methods": ["random"], "pretrain.source": "fashion-mini"}
    changes |= {"download": miniatures.publish(server, "cifar10"), "data.val_size": 2}
    configure(changes | {"cache.rounds": 0, "evaluate.protocols": ["knn"]})
    build(job)
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked/torch.py").write_text("raise ImportError")
    assert "finished" in command(tmp_path, "actune", "run", job, "--force", env={"PYTHONPATH": "blocked"})
    assert not Workspace().jobs[job].can_use_gpu


def test_the_export_needs_no_gpu_even_where_the_other_jobs_do(configure, tmp_path):
    configure(ONE_CHAIN | {"select.datasets": ["fashion-mini"], "finetune.objectives": []})
    build("select/fashion-mini")
    edit_params(tmp_path, {"runtime.device": "cuda"})
    assert json.loads((build("export/fashion-mini") / "manifest.json").read_text())["runtime"]["device"] == "cpu"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that finds no GPU")
def test_a_job_names_its_device_and_warns_of_a_gpu_that_torch_cannot_use(configure, monkeypatch):
    configure()
    build("cache/fashion-mini-s0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    build(PRETRAIN)
    log = Path(f"logs/smoke/{PRETRAIN}.log").read_text()
    assert "a GPU that torch cannot use" in log and "training on the CPU, in float32" in log
    cache_log = Path("logs/smoke/cache/fashion-mini-s0.log").read_text()
    assert "cannot use" not in cache_log and "computing on the CPU" in cache_log


def test_a_silent_job_gives_signs_of_life(configure, monkeypatch):
    configure()
    log = Path("logs/smoke/download/fashion-mini.log")

    def silent_stage(*_, **__):
        deadline = time.monotonic() + 60
        while log.read_text().count("still running") < 2 and time.monotonic() < deadline:
            time.sleep(0.01)

    monkeypatch.setattr(joblog, "LONGEST_SILENCE", 0.05)
    monkeypatch.setattr(download, "run", silent_stage)
    build("download/fashion-mini")
    assert log.read_text().count("still running, after") >= 2


def test_a_terminal_gets_a_bar_with_the_time_remaining(configure):
    configure({"pretrain.epochs": 8})
    build("cache/fashion-mini-s0")
    ours, theirs = pty.openpty()
    arguments, env = [BIN / "actune", "run", "pretrain/fashion-mini-act-s0"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(arguments, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal ends on Linux
            while block := os.read(ours, 4096):
                shown += block
    assert re.search(r"training.*%.*0:00:\d\d.*left", shown.decode())
