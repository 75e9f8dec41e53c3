"""Sweeps, validation scores, continued runs, experiments and the estimate."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import torch

import actune
from actune.workflow.estimating import trials
from actune.workflow.estimating.summary import estimate_lines
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text

import miniatures
from backbones import save_transformer
from helpers import (
    DVC,
    FINETUNE,
    ONE_CHAIN,
    PRETRAIN,
    build,
    command,
    edit_params,
    mlflow,
    recomputed,
    run_ids,
)


def stages_of_variants():
    return sorted(job.stage for job in Workspace().jobs.values() if job.cell and job.label)


def test_points_and_sweeps_share_the_jobs_that_they_have_in_common(configure):
    configure(ONE_CHAIN | {"sweeps.rates": {"finetune.lr": [1e-3, 3e-3, 1e-2]}})
    assert stages_of_variants() == ["finetune"] * 2
    configure(ONE_CHAIN | {"sweeps": {"a": {"finetune.lr": [1e-3]}, "b": {"finetune.lr": [1e-3, 1e-2]}}})
    assert stages_of_variants() == ["finetune"] * 2
    configure(ONE_CHAIN | {"sweeps.views": {"views.flip": [0.0, 0.5], "finetune.lr": [1e-3, 3e-3]}})
    assert stages_of_variants() == ["cache", "evaluate", *["finetune"] * 3, "pretrain"]
    configure(ONE_CHAIN | {"sweeps.rounds": {"cache.rounds": [1, 2]}})  # which fresh views do not read
    assert stages_of_variants() == ["cache", "evaluate"]


def test_a_swept_point_equals_a_run_with_its_settings_and_is_chosen_on_validation(configure, tmp_path):
    configure(ONE_CHAIN | {"sweeps.weight": {"pretrain.loss.weight": [5e-3, 0.5]}})
    tables = build()
    rows = pd.read_csv(tables / "results.csv")
    point = rows[(rows["pretrain.loss.weight"] == 0.5) & (rows["protocol"] == "knn")].set_index("metric")
    cells = pd.read_csv(tables / "cells.csv").set_index(["table", "row", "column"])["mean"]
    assert cells["sweep_weight", "act / 0.5", "5-NN"] == point["value"]["val_top1"]
    run = mlflow(tmp_path).get_run(run_ids(tmp_path)[point["job"].iloc[0]])
    assert run.data.params["pretrain.loss.weight"] == "0.5" and "knn/val_top1" in run.data.metrics

    configure(ONE_CHAIN | {"recipes.act.loss.weight": 0.5})
    metrics = json.loads((build() / "metrics.json").read_text())["fashion-mini"]["act"]
    assert [metrics["val_knn"], metrics["knn"]] == point["value"][["val_top1", "top1"]].tolist()
    assert "val_ubgean" in metrics and "5-NN" in (tables / "validation.md").read_text()


def test_a_sweep_without_validation_images_warns(configure):
    configure(
        {"methods": ["random"], "finetune.objectives": [], "data.val_size": 0, "sweeps.k": {"evaluate.k": [1, 3]}}
    )
    summary = (build() / "summary.txt").read_text()
    assert "Sweep k: test accuracy" in summary and "too high by luck" in summary


def test_a_sweep_on_backbones_encodes_once_and_is_cross_validated(configure):
    save_transformer(Path("transformer"))
    changes = {"methods": [], "adapt.fashion-mini.backbones": ["./transformer"], "data.train_size": 60}
    configure(changes | {"sweeps.beta": {"adapt.fashion-mini.head.beta": [0.0, 1.0]}})
    assert stages_of_variants() == ["adapt"]
    assert len(pd.read_csv(build() / "cells.csv").query("table == 'sweep_beta'")) == 2


def test_published_figures_stand_only_beside_a_whole_dataset(configure, server):
    changes = {"datasets": ["cifar10"], "methods": ["act"], "finetune.objectives": [], "data": {}}
    configure(changes | {"download": miniatures.publish(server, "cifar10")})
    assert "92.11" in (build() / "frozen.md").read_text()
    edit_params(Path(), {"evaluate.k": 3})
    text = (build() / "frozen.md").read_text()
    assert "3-NN" in text and "NN, published" not in text
    edit_params(Path(), {"data.train_size": 10})
    text = (build() / "frozen.md").read_text()
    assert "92.11" not in text and "all labels" not in text


def test_a_continued_run_equals_an_unbroken_one_and_watching_makes_nothing_stale(configure, tmp_path):
    recipes = {"recipes.more": {"method": "act", "continues": "act"}, "recipes.long": {"method": "act", "epochs": 4}}
    steady = {"pretrain.schedule": "constant", "pretrain.warmup_steps": 0, "pretrain.snapshot_every": 2}
    configure(recipes | steady | {"methods": ["more", "long", "act"]})
    more, long = (build(f"pretrain/fashion-mini-{name}-s0") for name in ("more", "long"))
    for file in ("model.safetensors", "head.safetensors", "curves.csv"):
        assert (more / file).read_bytes() == (long / file).read_bytes()
    images, short = torch.rand(2, 3, 28, 28), Path("results/smoke", PRETRAIN)
    assert torch.equal(actune.load(long / "snapshots/epoch-2")(images), actune.load(short)(images))
    assert "val_knn_top1" in mlflow(tmp_path).get_run(run_ids(tmp_path)[PRETRAIN]).data.metrics
    assert "val_knn_top1" in Path(f"logs/smoke/{PRETRAIN}.log").read_text()
    edit_params(tmp_path, {"pretrain.knn_every": 0, "pretrain.snapshot_every": 1})
    assert Workspace().status()[PRETRAIN] is None


@pytest.mark.slow
def test_dvc_versions_a_sweep_and_temporary_experiments_keep_their_runs_and_logs(tmp_path):
    create_workspace(tmp_path, preset_text("smoke"))
    edit_params(tmp_path, ONE_CHAIN | {"sweeps.rates": {"finetune.lr": [1e-3, 3e-3]}})
    command(tmp_path, *DVC)
    before = run_ids(tmp_path)
    edit_params(tmp_path, {"sweeps.rates": {"finetune.lr": [1e-3, 3e-3, 1e-2]}})
    command(tmp_path, *DVC)
    assert sorted(name.split("/")[0] for name in recomputed(tmp_path, before)) == ["finetune", "sweep", "tables"]
    command(tmp_path, "git", "add", "--all")
    command(tmp_path, "git", "commit", "--message", "Record the run")

    command(tmp_path, "dvc", "exp", "run", "--temp", "-S", "finetune.beta=0.7")
    client = mlflow(tmp_path)
    [run] = client.search_runs(["1"], f"params.`finetune.beta` = '0.7' and run_name = '{FINETUNE}'")
    assert [artifact.path for artifact in client.list_artifacts(run.info.run_id)] == ["manifest.json"]
    assert (tmp_path / f"logs/smoke/{FINETUNE}.log").read_text().count("finished") == 2
    assert "val_ubgean" in command(tmp_path, "dvc", "exp", "show", "--csv")


def test_the_estimate_counts_what_is_not_current_and_changes_nothing(configure, monkeypatch):
    monkeypatch.setattr(trials, "SECONDS_A_TRIAL", 0.01)
    configure(ONE_CHAIN | {"finetune.objectives": [], "pretrain.epochs": 50})
    printed = "\n".join(estimate_lines())
    assert f"Training sees {50 * 3 * 64 * 2:,} views" in printed and not Path("data").exists()
    assert re.search(r"cache +1 +\d+ s +\S+ +940.8 kB", printed)  # 200 images, 2 views of 28 pixels
    edit_params(Path(), {"pretrain.epochs": 1})
    build()
    assert "Every job is current" in next(estimate_lines())
    edit_params(Path(), {"finetune.objectives": ["ubgean"]})
    assert re.findall(r"^  ([\w/-]+) +\d", "\n".join(estimate_lines()), re.MULTILINE) == [FINETUNE[:-3], "tables"]
