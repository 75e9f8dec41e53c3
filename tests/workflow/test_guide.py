"""From a folder to a deployed classifier, by the manual's commands."""

import json
import re
import shlex
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

import actune
from actune.errors import ActuneError
from actune.serving.outputs import write_outputs

from helpers import REPOSITORY, command, edit_params, recomputed, run_ids
from samples import CLASSES, picture, write_photos

pytestmark = pytest.mark.xdist_group("own images")


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def guided(tmp_path_factory):
    """Follows the first block of commands in the guide, with the backbone that needs no download."""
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
        if arguments[0] == "init":
            arguments += ["--backbone", "act"]
        if program == "cd":
            here /= arguments[0]
            edit_params(here, {"pretrain.epochs": 1, "data.image_size": 32, "runtime.threads": 1})
        else:
            printed += command(here, program, *arguments, env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(here / "none")})
    assert snapshot(here.parent / "photos") == before
    return here, printed


def test_the_guide_ends_in_a_verdict_and_a_report(guided):
    root, printed = guided
    assert "much weaker" in printed and re.search(
        r"The model's accuracy is 100% by cross-validation over 21 labels \(95% inter", printed
    )
    page = (root / "results/images/tables/report.html").read_text()
    sections = ["accuracy is", "do next", "32 × 32", "labels help?", "by class", "Confusion matrix", "least certain"]
    sections += ["each paper added", "mapped by their features", "<details>", "On pretrained backbones"]
    assert sorted(sections, key=page.index) == sections
    assert "<b>green" not in page and "&lt;b&gt;green &amp; $5_%|" in page
    assert r"green \& \$5\_\%" in (root / "results/images/tables/per_class.tex").read_text()


def test_onnx_mlflow_load_and_predict_agree(guided, monkeypatch):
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
    for output in logits:
        assert [description["classes"][best] for best in output.argmax(1)] == CLASSES * 2
        assert output.softmax(1).amax(1).tolist() == pytest.approx(predicted["probability"].tolist(), abs=1e-4)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{root}/mlflow.db")
    logged = json.loads((model / "manifest.json").read_text())["mlflow"]
    for address in (str(model), logged["model_uri"]):
        answer = mlflow.pyfunc.load_model(address).predict(predicted[["path"]].map(Path))
        assert answer["label"].tolist() == CLASSES * 2
        assert answer["probability"].tolist() == pytest.approx(predicted["probability"].tolist(), abs=1e-4)


def test_an_unreadable_file_is_reported_and_loses_no_other(guided, tmp_path):
    root, _ = guided
    model, photos = root / "results/images/model", root.parent / "photos"
    (tmp_path / "bad.jpg").touch()
    printed = command(tmp_path, "actune", "embed", model, photos, "bad.jpg", photos, "--out", "f.npz", ok=False)
    stored = np.load(tmp_path / "f.npz")
    assert "Cannot read bad.jpg" in printed and stored["features"].shape == (90, actune.load(model).width)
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
