"""From a folder to a deployed classifier."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file

import actune
from actune.errors import ActuneError
from actune.evaluation.contest import Candidate
from actune.procedures import contest as contest_procedure
from actune.serving.outputs import write_outputs
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold import autoconfig
from actune.workflow.scaffold.own_images import folder_settings, params_for, run_audit

from helpers import REPOSITORY, build, command, edit_params, recomputed, run_ids
from samples import picture

CLASSES = ["=red()", "<b>green & $5_%|", "007"]
pytestmark = pytest.mark.xdist_group("own images")


def write_photos(root, count=45, labelled=21):
    (root / "photos").mkdir()
    names = [f"@{number} $(x) <i>.jpg" for number in range(count)]
    for number, name in enumerate(names):
        picture(number, (50 + number, 40), tint=number % 3).save(root / "photos" / name)
    with (root / "labels.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(
            [("path", "label"), *((name, CLASSES[n % 3]) for n, name in enumerate(names[:labelled]))]
        )


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def guided(tmp_path_factory):
    """Follows the first block of commands in the guide, offline."""
    here = tmp_path_factory.mktemp("guide")
    write_photos(here)
    (here / "new-photos").mkdir()
    for number in range(6):
        picture(100 + number, (70, 90), tint=number % 3).save(here / f"new-photos/{number}.png")
    before, printed = snapshot(here / "photos"), ""
    for line in re.search(r"```sh\n(.*?)```", (REPOSITORY / "docs/own-images.md").read_text(), re.DOTALL)[
        1
    ].splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "cd":
            here /= arguments[0]
            small = {"pretrain.epochs": 1, "finetune.epochs": 1, "data.image_size": 32, "runtime.threads": 1}
            edit_params(here, small | {"finetune.objectives": ["ubgean_semi"]})
        else:
            printed += command(here, program, *arguments, env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(here / "none")})
    assert snapshot(here.parent / "photos") == before
    return here, printed


def test_the_guide_ends_in_a_verdict_and_a_report(guided):
    root, printed = guided
    assert "out of reach" in printed and re.search(r"Use .* it scores \d+% on 3 test images \(95% interval", printed)
    page = (root / "results/images/tables/report.html").read_text()
    sections = [
        "Use ",
        "before the refit",
        "The candidates",
        "by class",
        "Confusion matrix",
        "mapped by their features",
    ]
    assert sorted(sections, key=page.index) == sections
    assert "<b>green" not in page and "&lt;b&gt;green &amp; $5_%|" in page
    assert r"green \& \$5\_\%" in (root / "results/images/tables/per_class.tex").read_text()


def test_onnx_mlflow_torchvision_timm_and_predict_agree(guided, monkeypatch):
    root, _ = guided
    monkeypatch.chdir(root)
    model, predicted = Path("results/images/model"), pd.read_csv("predictions.csv", dtype={"label": str})
    assert predicted.columns.tolist() == ["path", "label", "probability"]
    assert predicted["label"].tolist() == ["'=red()", *CLASSES[1:]] * 2

    description = json.loads((model / "model.json").read_text())
    steps = description["preprocessing"]
    pixels = [Image.open(path).resize((steps["size"],) * 2, Image.Resampling.BILINEAR) for path in predicted["path"]]
    images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2) / 255
    session = onnxruntime.InferenceSession((model / "model.onnx").read_bytes())
    logits = [torch.from_numpy(session.run(None, {"images": images.numpy()})[0]), actune.load(model)(images)]
    for plain in (torchvision.models.resnet18(num_classes=3), timm.create_model("resnet18", num_classes=3)):
        plain.load_state_dict(load_file(model / "model.safetensors"))
        logits.append(plain.eval()(torchvision.transforms.Normalize(steps["mean"], steps["std"])(images)))
    for output in logits:
        assert [description["classes"][best] for best in output.argmax(1)] == CLASSES * 2
        assert output.softmax(1).amax(1).tolist() == pytest.approx(predicted["probability"].tolist(), abs=1e-4)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{root}/mlflow.db")
    logged = json.loads((model / "manifest.json").read_text())["mlflow"]
    for address in (str(model), logged["model_uri"], f"runs:/{logged['run_id']}/model"):
        answer = mlflow.pyfunc.load_model(address).predict(predicted[["path"]])
        assert answer["label"].tolist() == CLASSES * 2
        assert answer["probability"].tolist() == pytest.approx(predicted["probability"].tolist(), abs=1e-4)


def test_an_unreadable_file_is_reported_and_loses_no_other(guided, tmp_path):
    root, _ = guided
    model, photos = root / "results/images/model", root.parent / "photos"
    (tmp_path / "bad.jpg").touch()
    printed = command(tmp_path, "actune", "embed", model, photos, "bad.jpg", photos, "--out", "f.npz", ok=False)
    stored = np.load(tmp_path / "f.npz")
    assert "Cannot read bad.jpg" in printed and stored["features"].shape == (90, 512)
    assert write_outputs(model, [photos], tmp_path / "f.csv", classify=False) == (45, 0)
    table = pd.read_csv(tmp_path / "f.csv", index_col="path")
    np.testing.assert_allclose(table.loc[stored["paths"]], stored["features"], atol=1e-4)
    with pytest.raises(ActuneError, match="was not written"):
        write_outputs(model, [tmp_path / "bad.jpg"], tmp_path / "f.csv", classify=True)
    assert len(pd.read_csv(tmp_path / "f.csv")) == 45


def test_dvc_accepts_the_run_and_sees_a_change_in_the_folder(guided):
    root, _ = guided
    before = run_ids(root)
    command(root, "dvc", "repro")
    assert not recomputed(root, before)
    picture(999).save(added := root.parent / "photos/added.png")
    command(root, "dvc", "repro", "download")
    added.unlink()
    assert recomputed(root, before) == {"download/images"}


@pytest.fixture
def small_contest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path)

    def configure(labels):
        folder = folder_settings(Path("photos"), labels, None)
        Path("params.yaml").write_text(params_for(folder, run_audit(folder), "smoke"))
        edit_params(tmp_path, {"finetune.objectives": ["augmented"], "folders.images.skip_unreadable": True})

    return configure


def test_labels_fed_back_do_not_repeat_pretraining(small_contest, tmp_path, caplog):
    small_contest(Path("labels.csv"))
    Path("photos/bad.jpg").touch()
    tables = build()
    assert "unreadable files skipped: 1" in (tables / "report.html").read_text()
    before, suggestions = run_ids(tmp_path), pd.read_csv(tables / "label_next.csv", dtype=str)
    assert len(suggestions) == 24 and suggestions["path"].str.startswith("'@").all()

    suggestions.loc[:9, "label"] = suggestions["model's guess"]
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
    assert recomputed(tmp_path, before) <= {"download/images", "prepare/images", "tables"}


def test_a_finetuned_winner_is_refitted_on_all_labels(small_contest, monkeypatch):
    def rigged(*_):
        return [Candidate("act", "probe", np.zeros(9, bool)), Candidate("act", "augmented", np.ones(9, bool))], {}

    small_contest(Path("labels.csv"))
    edit_params(Path(), {"methods": ["act"]})
    monkeypatch.setattr(contest_procedure, "_judge", rigged)
    weights = {}
    for refit in ("never", "auto"):
        edit_params(Path(), {"select.refit": refit})
        weights[refit] = (build("select/images") / "model.safetensors").read_bytes()
    assert weights["auto"] != weights["never"]
    assert weights["never"] == Path("results/smoke/finetune/images-act-augmented-s0/model.safetensors").read_bytes()
    assert "refitted on all 21 labels" in Path("results/smoke/select/images/contest.json").read_text()


def test_with_enough_validation_images_the_most_accurate_wins(configure):
    configure({"data.val_size": 100, "finetune.objectives": ["empirical"], "select.datasets": ["fashion-mini"]})
    contest = json.loads((build("select/fashion-mini") / "contest.json").read_text())
    assert len(contest["candidates"]) == 4 and {c["images"] for c in contest["candidates"]} == {100}
    assert contest["winner"] == max(contest["candidates"], key=lambda c: c["accuracy"])["name"]
    assert not any("refit" in detail for detail in contest["details"])


def test_without_labels_the_encoder_is_exported(small_contest):
    small_contest(None)
    tables, model = build(), Path("results/smoke/model")
    assert "There are no labels" in (tables / "report.html").read_text() and len(pd.read_csv(tables / "label_next.csv"))
    assert (model / "model.safetensors").read_bytes() == Path(
        "results/smoke/pretrain/images-act-s0/model.safetensors"
    ).read_bytes()
    assert onnxruntime.InferenceSession(model / "model.onnx").get_outputs()[0].name == "features"
    with pytest.raises(ActuneError, match="Use `actune embed`"):
        write_outputs(model, [Path("photos")], Path("out.csv"), classify=True)


def test_init_plans_all_four_starts_and_act_continues_from_public_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path)
    monkeypatch.setattr(autoconfig, "fetch_weights", lambda *_: None)
    folder = folder_settings(Path("photos"), Path("labels.csv"), ["label_column=2"])
    Path("params.yaml").write_text(params_for(folder, run_audit(folder), None))
    contest = Workspace().jobs["select/images"]
    assert contest.settings["controls"] == {"act": "random", "imagenet_act": "imagenet"}
    assert len(contest.inputs) == 1 + 4 * 4 + 1 and Workspace().params.data.image_size == 64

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
    folder = folder_settings(tmp_path / "photos", tmp_path / "labels.csv", ["label_column=2"])
    [problem] = run_audit(folder.model_copy(update={"labels": [*folder.labels, str(empty)]})).problems
    assert problem.path == str(empty) and problem.reason.startswith("no row has")
