"""From a folder to a model that looks for small flaws, and to its maps."""

import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from actune.errors import ActuneError
from actune.serving.explanations import write_explanations
from actune.serving.outputs import write_outputs
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.for_images import create_for_images
from actune.workflow.scaffold.own_images import folder_settings

from backbones import save_transformer
from helpers import REPOSITORY, build, command, edit_params
from samples import plate

MODEL = Path("results/images/model")


def write_plates(folder, seeds, flawed):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        plate(seed, flawed)[0].save(folder / f"{seed}.png")


def enter_workspace(home, monkeypatch):
    folder = folder_settings(home / "plates", [], None)
    create_for_images(home / "work", folder, None, [str(save_transformer(home / "tiny"))], None)
    monkeypatch.chdir(home / "work")
    edit_params(Path(), {"runtime.threads": 1})


def test_good_training_images_give_a_detector_that_the_test_folder_judges(tmp_path, monkeypatch):
    write_plates(tmp_path / "plates/train/good", range(59), False)
    write_plates(tmp_path / "plates/test/good", range(100, 110), False)
    write_plates(tmp_path / "plates/test/stain", range(200, 206), True)
    enter_workspace(tmp_path, monkeypatch)
    edit_params(Path(), {"select.refit": "never"})  # which draws splits, though a detector has nothing to hold out
    summary = (build() / "summary.txt").read_text()
    assert "from 59 images of the class 'good'" in summary and "false alarm for 5.0%" in summary
    assert "6 test images of other classes, it calls 100.0% unusual" in summary
    assert not any(Workspace().status().values())

    write_outputs(MODEL, [tmp_path / "plates/test"], Path("found.csv"), classify=True, details=True)
    found = pd.read_csv("found.csv")
    assert ((found["label"] == "unusual") == (found["novelty"] > 1)).all() and found["novelty"][10:].min() > 1
    served = mlflow.pyfunc.load_model(MODEL).predict(list(map(Path, found["path"])))
    assert served["label"].tolist() == found["label"].tolist()
    printed = command(Path(), "actune", "evaluate", MODEL, "../plates/test", "--json")
    assert json.loads(printed[printed.index("{") :])["classes"]["unusual"]["recall"] == 100


def test_the_labels_choose_the_patches_and_the_report_and_explain_show_them(tmp_path, monkeypatch):
    write_plates(tmp_path / "plates/good", range(100, 140), False)
    write_plates(tmp_path / "plates/flawed", range(200, 240), True)
    write_plates(tmp_path / "plates/good", [40], True)
    enter_workspace(tmp_path, monkeypatch)
    edit_params(Path(), {"adapt.images.features.looks": ["detail"]})
    page = (build() / "report.html").read_text()
    assert all(words in page for words in ("its least usual patches", "Why flawed?", "takes images at their own size"))

    write_plates(tmp_path / "new/a", [50, 51], True)
    write_plates(tmp_path / "new/<b> #1", [50], False)
    (tmp_path / "new/broken.png").write_text("no picture")
    printed = command(Path(), "actune", "explain", MODEL, "../new", "--out", "maps", ok=False)
    assert "Wrote 3 images" in printed and "Unreadable and left out: 1" in printed
    assert sorted(file.name for file in Path("maps").glob("*.png")) == ["50-2.png", "50.png", "51.png"]
    (image, place), heat = plate(51, True), np.load("maps/51.npy")
    assert (
        heat.shape == image.size[::-1]
        and np.abs(np.unravel_index(heat.argmax(), heat.shape) - np.array(place)).max() <= 7
    )
    index = Path("maps/index.html").read_text()
    assert index.count("data:image/jpeg") == 9 and "&lt;b&gt; #1" in index

    assert write_explanations(MODEL, [tmp_path / "new/a"], Path("maps")) == (2, 0)
    before = (tmp_path / "new/a/50.png").read_bytes()
    for paths in ([tmp_path / "new/a"], [tmp_path / "new/<b> #1"]):
        with pytest.raises(ActuneError, match="folder"):
            write_explanations(MODEL, paths, tmp_path / "new/a")
    assert (tmp_path / "new/a/50.png").read_bytes() == before


@pytest.mark.parametrize("name", ["classifier", "detector"])
def test_stored_models_with_looks_open_as_they_did(tmp_path, name):
    shutil.unpack_archive(REPOSITORY / "tests/fixtures/looks.tar.xz", tmp_path, filter="data")
    write_outputs(tmp_path / name, [tmp_path / "plates"], tmp_path / "now.csv", classify=True, details=True)
    now, then = (pd.read_csv(tmp_path / file).drop(columns="path") for file in ("now.csv", f"{name}.csv"))
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-3, rtol=1e-3)
    write_explanations(tmp_path / name, [tmp_path / "plates"], tmp_path / "maps")
    assert (tmp_path / "maps/index.html").read_text().count("<figure>") == 3 * len(now)
