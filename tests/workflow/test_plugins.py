"""Plug-ins: from an installed wheel, under both engines, in several processes, and when they are edited or wrong."""

import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from actune.errors import ActuneError
from actune.plugins import load_plugins
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text

from helpers import DVC, REPOSITORY, SNAKEMAKE, build, command, edit_params, recomputed, run_ids

PLUGIN = """\
import numpy as np
from torch.nn import functional as F

import actune


@actune.register_loss("mine", views=2)
def mine(embeddings, weight: float = 1.0):
    return (embeddings[0] - embeddings[1]).square().mean() - weight * embeddings.std(1).log().mean()


@actune.register_objective("smoothed")
def smoothed(clean, views, labels, smoothing: float = 0.1):
    return F.cross_entropy(views[0], labels, label_smoothing=smoothing)


@actune.register_dataset("shades")
def shades():
    labels = np.arange(200) % 2
    images = (np.random.default_rng(0).integers(0, 100, (200, 8, 8, 3)) + 150 * labels[:, None, None, None])
    return {"train": (images[:180], labels[:180]), "test": (images[180:], labels[180:])}
"""
SETTINGS = {"plugins": ["mine.py"], "datasets": ["shades"], "methods": ["mine"], "finetune.objectives": ["smoothed"]}
PRETRAIN, FINETUNE = "pretrain/shades-mine-s0", "finetune/shades-mine-smoothed-s0"


@pytest.fixture(autouse=True)
def unloaded():
    yield
    load_plugins([])


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def stale_jobs():
    return {name for name, reason in Workspace().status().items() if reason and not reason.startswith("waits")}


def test_a_wheel_runs_the_manuals_plugins_and_sweep(tmp_path):
    site, root, manual = tmp_path / "site", tmp_path / "work", (REPOSITORY / "docs/research.md").read_text()
    command(REPOSITORY, sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site, "zip")
    env = {"PYTHONPATH": str(site)}
    command(tmp_path, "actune", "init", root, "--preset", "smoke", env=env)
    code, settings = (re.search(rf"```{kind}\n(.*?)```", manual, re.DOTALL)[1] for kind in ("python", "yaml"))
    (root / "mine.py").write_text(code)
    edit_params(root, YAML(typ="safe", pure=True).load(settings) | {"finetune.objectives": []})
    assert "Sweep contrast: validation accuracy" in command(root, *SNAKEMAKE, env=env)

    tables = root / "results/smoke/tables"
    assert (tables / "sweep_contrast.png").read_bytes()[1:4] == b"PNG"
    assert (tables / "sweep_contrast.pdf").read_bytes()[1:4] == b"PDF"
    rows = pd.read_csv(tables / "results.csv").query("sweep == 'contrast' and metric == 'alignment'")
    assert rows.groupby(["pretrain.loss.temperature", "views.extra.noise.sigma"])["value"].mean().nunique() == 4
    command(root, "snakemake", "--report", "report.zip", env=env)
    shutil.unpack_archive(root / "report.zip", tmp_path / "report")
    assert {"sweep_contrast.pdf", "frozen.md"} <= {path.name for path in (tmp_path / "report").rglob("*")}


def test_an_edit_makes_only_its_own_jobs_stale(configure):
    (file := Path("mine.py")).write_text(PLUGIN)
    configure(SETTINGS | {"methods": ["random", "mine"], "finetune.options.smoothed.smoothing": 0.2})
    assert pd.read_csv(build() / "results.csv").query("protocol == 'knn'")["value"].min() > 70  # of two classes
    edit(file, "import actune", "import actune  # a comment")
    assert stale_jobs() == set()
    edit(file, "views[0]", "clean")
    assert stale_jobs() == {FINETUNE, FINETUNE.replace("mine", "random")}
    file.write_text(PLUGIN.replace("- weight", "- 2 * weight"))
    assert stale_jobs() == {PRETRAIN}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("embeddings[1]", "embeddings[7]", r"mine.py, line 9: IndexError: .*\n +return \(embeddings"),
        ("def smoothed(", "def smoothed((", "mine.py, line 13: SyntaxError"),
        ('"mine", views=2', '"act", views=2', "mine.py, line 7: The method 'act' is registered twice"),
        (".square().mean() -", ".square() -", "The loss mine should give a tensor with one number"),
    ],
)
def test_an_error_names_its_cause(configure, old, new, message):
    Path("mine.py").write_text(PLUGIN.replace(old, new))
    configure(SETTINGS)
    with pytest.raises(ActuneError, match=message):
        build(PRETRAIN)


@pytest.mark.slow
def test_dvc_sees_an_edit_and_several_processes_load_the_plugin(tmp_path):
    create_workspace(tmp_path, preset_text("smoke"))
    (tmp_path / "mine.py").write_text(PLUGIN)
    edit_params(tmp_path, SETTINGS | {"pretrain.processes": 2})
    command(tmp_path, "actune", "status")
    assert "running in 2 processes" in command(tmp_path, *DVC)
    before = run_ids(tmp_path)
    edit(tmp_path / "mine.py", "views[0]", "clean")
    command(tmp_path, *DVC)
    assert recomputed(tmp_path, before) == {FINETUNE, "tables"}
