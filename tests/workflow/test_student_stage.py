"""The stage `student`, on tiny networks."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

import actune
from actune.errors import ActuneError
from actune.serving.quantising import INT8, logits_of
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.for_images import create_for_images
from actune.workflow.scaffold.own_images import folder_settings

from backbones import save_timm_file, save_transformer
from helpers import build, command, edit_params, mlflow, recomputed, run_ids
from samples import CLASSES, picture, write_photos

STUDENT = Path("results/images/student")
BRIEF = {"size": 32, "epochs": 1, "batch_size": 32, "lr": 3e-3, "warmup_steps": 0}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    def make(count=120, labelled=21, minutes=None):
        write_photos(tmp_path, count, labelled)
        folder = folder_settings(tmp_path / "photos", [tmp_path / "labels.csv"], None)
        backbone, student = save_transformer(tmp_path / "tiny"), save_timm_file(tmp_path)
        create_for_images(tmp_path / "work", folder, None, [str(backbone)], minutes, str(student))
        monkeypatch.chdir(tmp_path / "work")
        edit_params(Path(), {"runtime.threads": 1, "adapt.images.features.looks": []})
        return tmp_path / "work"

    return make


def set_student(**settings):
    edit_params(Path(), {f"adapt.images.student.{name}": value for name, value in (BRIEF | settings).items()})


def test_the_student_stands_beside_its_teacher_in_the_files_the_report_and_mlflow(workspace):
    root = workspace(minutes=60)
    assert Workspace().params.adapt["images"].student.epochs == 40
    set_student()
    page = (build() / "report.html").read_text()
    assert "Teacher and student" in page and "less what their disagreements cost" in page and "as int8" in page
    assert {path.name for path in Path("results/images/model").iterdir()} <= {path.name for path in STUDENT.iterdir()}
    assert json.loads(Path("results/images/select/images/contest.json").read_text())["winner"] == "adapt"
    assert {"consistency", "label_term"} <= mlflow(root).get_run(run_ids(root)["student/images"]).data.metrics.keys()

    squares = np.stack([picture(500 + number, (32, 32), tint=number % 3) for number in range(12)])
    exact, rounded = (logits_of(STUDENT / name, squares) for name in ("model.onnx", INT8))
    assert [actune.load(STUDENT).classes[best] for best in rounded.argmax(1)] == CLASSES * 4
    assert 0 < abs(exact - rounded).max() < 0.05 * abs(exact).max()
    assert (STUDENT / INT8).stat().st_size < 0.6 * (STUDENT / "model.onnx").stat().st_size

    before = run_ids(root)
    set_student(seed=1)
    build()
    assert recomputed(root, before) == {"student/images", "select/images", "tables"}


def test_with_many_labels_a_student_that_is_better_is_the_model(workspace, monkeypatch):
    workspace(count=330, labelled=330)
    set_student()
    monkeypatch.setattr("actune.classifier.fitter.Fitter.groups", lambda _, catalogue: np.arange(len(catalogue)))
    monkeypatch.setattr("actune.workflow.stages.select.choose", lambda candidates, _: candidates[-1])
    assert "the student, which is better than its teacher" in (build() / "report.html").read_text()
    description = json.loads(Path("results/images/model/model.json").read_text())
    assert (description["estimate"]["method"], description["estimate"]["images"]) == ("held-out labels", 66)
    assert "backbones" not in description and actune.load("results/images/model").novelty


@pytest.mark.slow
def test_two_processes_train_a_student_as_one_does(workspace):
    root, weights = workspace(), []
    for processes in (1, 2):
        set_student(processes=processes, optimizer="sgd", batch_size=256)
        command(root, "actune", "run", "student/images")
        weights.append(load_file(STUDENT / "model.safetensors"))
    start = load_file(root.parent / "test_resnet.safetensors")
    names = [name for name in start if "conv" in name]
    moved, apart = (sum((weights[0][n] - other[n]).square().sum() for n in names) for other in (start, weights[1]))
    assert apart < 1e-2 * moved


def test_only_the_selected_dataset_has_a_student(configure):
    configure({"adapt.fashion-mini.student": {}, "select.datasets": []})
    with pytest.raises(ActuneError, match="List it there"):
        Workspace()
