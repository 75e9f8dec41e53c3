"""A contest among encoders that are pretrained on the user's folder."""

import json
import shutil
from pathlib import Path

import onnxruntime
import pandas as pd
import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file

import actune
from actune.errors import ActuneError
from actune.serving.outputs import write_outputs
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.for_images import params_for
from actune.workflow.scaffold.own_images import folder_settings, run_audit

from helpers import REPOSITORY, build, command, edit_params, recomputed, run_ids
from samples import CLASSES, write_photos


@pytest.fixture
def small_contest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path)

    def configure(labels):
        folder = folder_settings(Path("photos"), [labels] if labels else [], None)
        Path("params.yaml").write_text(params_for(folder, "smoke")[0])
        edit_params(tmp_path, {"finetune.objectives": ["augmented"], "folders.images.skip_unreadable": True})

    return configure


def test_labels_fed_back_do_not_repeat_pretraining(small_contest, tmp_path, caplog):
    small_contest(Path("labels.csv"))
    Path("photos/bad.jpg").touch()
    tables = build()
    assert "left out unreadable files of images (1)" in (tables / "report.html").read_text()
    before, suggestions = run_ids(tmp_path), pd.read_csv(tables / "label_next.csv", dtype=str)
    assert len(suggestions) == 24 and suggestions["path"].str.startswith("'@").all()

    assert suggestions["model's guess"][:8].isna().tolist() == [False, False, False, True] * 2  # those came by chance
    suggestions.loc[:9, "label"] = suggestions["model's guess"].fillna("007")
    suggestions.to_csv(tables / "label_next.csv", index=False)  # in place, against the advice
    (tables / "notes.txt").write_text("mine")
    build()
    rescued, notes = sorted(Path("rescued").iterdir())
    assert notes.read_text() == "mine"
    edit_params(tmp_path, {"folders.images.labels": ["labels.csv", str(rescued)]})
    assert len(pd.read_csv(build() / "label_next.csv")) == 14
    stages = {job.split("/")[0] for job in recomputed(tmp_path, before)}
    assert "finetune" in stages and not stages & {"pretrain", "cache"}
    assert actune.load("results/smoke/model").classes == sorted(CLASSES)

    before = run_ids(tmp_path)
    next(Path("photos").glob("@44 *")).rename("photos/renamed.jpg")
    build()
    assert not {job.split("/")[0] for job in recomputed(tmp_path, before)} & {"pretrain", "finetune", "select"}


def test_an_encoder_that_was_pretrained_here_is_a_student_that_torchvision_and_timm_load(small_contest):
    small_contest(Path("labels.csv"))
    resnet = {"architecture": "resnet18", "stem": "imagenet"}
    edit_params(Path(), {"methods": ["random"], "pretrain.encoder": resnet})
    student = {"name": "random", "size": 32, "epochs": 1, "batch_size": 450, "beta": 0}
    edit_params(Path(), {"adapt.images": {"backbones": ["random"], "student": student}})
    model, images = build("student/images"), torch.rand(3, 3, 32, 32)
    steps = json.loads((model / "model.json").read_text())["preprocessing"]
    for plain in (torchvision.models.resnet18(num_classes=3), timm.create_model("resnet18", num_classes=3)):
        plain.load_state_dict(load_file(model / "model.safetensors"))
        logits = plain.eval()(torchvision.transforms.Normalize(steps["mean"], steps["std"])(images))
        torch.testing.assert_close(logits, actune.load(model)(images), atol=1e-3, rtol=1e-3)


def test_with_enough_validation_images_no_candidate_is_clearly_ahead_of_the_winner(configure):
    configure({"data.val_size": 100, "finetune.objectives": ["empirical"], "select.datasets": ["fashion-mini"]})
    contest = json.loads((build("select/fashion-mini") / "contest.json").read_text())
    judged_by = {each["name"]: each["images"] for each in contest["candidates"]}
    assert judged_by.keys() == {"act/frozen", "random/frozen"}
    assert judged_by["act/frozen"] == judged_by["random/frozen"] > 100  # cross-validated over the training images too
    winner, *others = contest["candidates"]
    assert winner["name"] == contest["winner"] and all(c["accuracy"][0] < winner["accuracy"][2] for c in others)
    assert not any("refit" in detail for detail in contest["details"])


def test_without_labels_the_encoder_is_exported(small_contest):
    small_contest(None)
    tables, model = build(), Path("results/smoke/model")
    assert "have no labels" in (tables / "report.html").read_text() and len(pd.read_csv(tables / "label_next.csv"))
    assert (model / "model.safetensors").read_bytes() == Path(
        "results/smoke/pretrain/images-act-s0/model.safetensors"
    ).read_bytes()
    assert onnxruntime.InferenceSession(model / "model.onnx").get_outputs()[0].name == "features"
    with pytest.raises(ActuneError, match="Use `actune embed`"):
        write_outputs(model, [Path("photos")], Path("out.csv"), classify=True)


def test_release_1s_contest_is_planned_and_act_continues_from_public_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path)
    shutil.copy(REPOSITORY / "tests/fixtures/release-1-own-images.yaml", "params.yaml")
    edit_params(tmp_path, {"folders.images": {"images": "photos", "labels": "labels.csv"}, "data.image_size": 64})
    contest = Workspace().jobs["select/images"]
    assert contest.settings["controls"] == {"act": "random", "imagenet_act": "imagenet"}
    assert len(contest.inputs) == 1 + 4 + 1

    public = torchvision.models.resnet18().state_dict()
    save_file(public, "public.safetensors")
    edit_params(tmp_path, {"recipes.imagenet_act.encoder.weights": "public.safetensors", "pretrain.epochs": 1})
    moved = actune.load(build("pretrain/images-imagenet_act-s0")).backbone.conv1.weight - public["conv1.weight"]
    assert 0 < moved.abs().max() < 1e-3


def test_init_never_writes_among_the_images(tmp_path):
    write_photos(tmp_path)
    assert "never changes" in command(tmp_path, "actune", "init", "photos/work", "--images", "photos", ok=False)
    shutil.rmtree(tmp_path / "photos")
    assert "is not a folder" in command(tmp_path, "actune", "init", "work", "--images", "photos", ok=False)
    assert not (tmp_path / "work").exists()


def test_init_does_not_call_a_workspace_ready_that_cannot_train(tmp_path):
    write_photos(tmp_path)
    (tmp_path / "photos" / "broken.jpg").write_text("no image")
    printed = command(tmp_path, "actune", "init", "work", "--images", "photos", "--preset", "smoke")
    assert "broken.jpg" in printed and "cannot train until" in printed and "is ready" not in printed


def test_the_audit_names_the_table_at_fault_once(tmp_path):
    write_photos(tmp_path)
    (empty := tmp_path / "more.csv").write_text("")
    folder = folder_settings(tmp_path / "photos", [tmp_path / "labels.csv"], ["label_column=2"])
    [problem] = run_audit(folder.model_copy(update={"labels": [*folder.labels, str(empty)]})).problems
    assert problem.path == str(empty) and problem.reason == "it is empty."
