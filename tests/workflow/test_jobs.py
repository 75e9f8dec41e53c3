"""Jobs, run in this process."""

import hashlib
import json
import os
import pty
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import torch
import torchvision

import actune
from actune.errors import ActuneError
from actune.workflow.workspace import Workspace

import miniatures
from helpers import BIN, REPOSITORY, build, command, edit_params, recomputed, run_ids


def table_names(folder):
    return {path.stem for path in folder.glob("*.tex")}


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
    shutil.rmtree("results")  # a gigabyte


def test_ubgean_paper_in_miniature(configure, server):
    configure(preset="ubgean-paper")
    params = Workspace().params
    download = miniatures.publish(server, *params.datasets)
    weights = torchvision.models.resnet50(zero_init_residual=True).state_dict()
    torch.save(weights, supervised := server.folder / "resnet50-0676ba61.pth")
    download["checksums"][supervised.name] = hashlib.md5(supervised.read_bytes()).hexdigest()
    simsiam = {"state_dict": {f"module.encoder.{name}": value for name, value in weights.items()}}
    torch.save(simsiam, server.folder / "checkpoint_0099.pth.tar")
    small = {"data": {"val_size": 2, "train_size": 4, "test_size": 2, "image_size": 16}}
    overrides = [override.model_dump() for override in params.overrides] + [small]
    changes = {"download": download, "seeds": [0], "views.size": 16, "overrides": overrides}
    configure(changes | {"finetune.epochs": 1, "finetune.bound_draws": 2}, "ubgean-paper")
    folder = build()
    cells = pd.read_csv(folder / "cells.csv")["table"].value_counts()
    assert (cells["finetune_scratch"], cells["finetune_pretrained"], cells["bound"]) == (4 * 2, 7 * 4, 36 * 6)
    assert "splits" in table_names(folder) and (folder / "finetuning_accuracy.png").exists()
    encoder = actune.load("results/ubgean-paper/pretrain/dtd-simsiam_imagenet-s0")
    assert torch.equal(encoder.backbone.conv1.weight, weights["conv1.weight"])
    shutil.rmtree("results")  # five gigabytes


def test_transfer_trains_once_on_the_source(configure, server):
    download = miniatures.publish(server, "cifar10")
    changes = {"datasets": ["cifar10", "fashion-mini"], "methods": ["act"], "pretrain.source": "fashion-mini"}
    configure(changes | {"download": download, "data.val_size": 2, "evaluate.shots": [1], "evaluate.draws": 3})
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
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(ActuneError, match="format version 2"):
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


@pytest.fixture
def own_source(tmp_path):
    """A copy of the package to edit, and a way to run it."""
    for folder in ("src", "data/fashion-mini"):
        shutil.copytree(REPOSITORY / folder, tmp_path / "fork" / folder)
    return tmp_path / "fork", lambda *words: command(tmp_path, "actune", *words, env={"PYTHONPATH": "fork/src"})


def test_a_stage_is_stale_after_an_edit_to_its_own_code_only(configure, own_source):
    configure({"finetune.objectives": ["ubgean"]})
    build()
    fork, run = own_source

    def stale_after_editing(file):
        with (fork / "src/actune" / file).open("a") as source:
            source.write("\n")
        return set(re.findall(r"(\S+) +stale: code changed", run("status")))

    assert stale_after_editing("losses/simclr.py") == set()
    assert stale_after_editing("report/page.html") == {"tables"}
    assert stale_after_editing("losses/act.py") == {"tables", "pretrain/fashion-mini-act-s0"}
    run("accept")
    assert re.findall(r"(\S+) +stale", run("status")) == ["tables"]


def test_the_manuals_new_method_works(configure, own_source):
    fork, run = own_source
    manual = (REPOSITORY / "docs/extending.md").read_text()
    loss, entry, test = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (fork / "src/actune/losses/uniformity.py").write_text(loss)
    table = fork / "src/actune/losses/table.py"
    table.write_text(table.read_text().replace("METHODS = {\n", "METHODS = {\n" + entry))
    (fork / "test_uniformity.py").write_text(test)
    assert "1 passed" in command(fork, "pytest", "test_uniformity.py", env={"PYTHONPATH": "src"})
    configure({"methods": ["uniformity"], "finetune.objectives": []})
    assert re.search(r"uniformity +\d+\.\d\d", run("run", "tables"))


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
