"""An exported model in use: scored, asked for details, served, and made again from a notebook."""

import base64
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import requests
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import actune
from actune.classifier import encode
from actune.errors import ActuneError
from actune.workflow.scaffold.for_images import create_for_images
from actune.workflow.scaffold.own_images import folder_settings

from backbones import save_timm_file
from helpers import BIN, REPOSITORY, command, edit_params, free_port, listening, started, wait_until
from samples import CLASSES, picture, write_photos

pytestmark = pytest.mark.xdist_group("using")
FEATURES = {"precision": "float32"}
FRESH = [picture(100 + number, (70, 90), tint=number % 3) for number in range(12)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("using")
    write_photos(home)
    folder = folder_settings(home / "photos", [home / "labels.csv"], None)
    create_for_images(home / "work", folder, None, [str(save_timm_file(home))], None)
    edit_params(home / "work", {"runtime.threads": 1, "adapt.images.features": FEATURES})
    command(home / "work", "actune", "run", "export/images")
    for number, image in enumerate(FRESH):
        (place := home / "fresh" / CLASSES[number % 3]).mkdir(parents=True, exist_ok=True)
        image.save(place / f"{number}.png")
    return home


@pytest.fixture
def model(home):
    return home / "work/results/images/model"


def test_evaluate_scores_each_class_and_names_what_it_cannot_use(home, model, tmp_path):
    shutil.copytree(home / "fresh", tmp_path / "new")
    (tmp_path / "new/other").mkdir()
    picture(7, tint=2).save(tmp_path / "new/other/blue.png")
    (tmp_path / "new/007/broken.png").touch()
    done = subprocess.run(
        [BIN / "actune", "evaluate", model, tmp_path / "new", "--json"], capture_output=True, text=True
    )
    scores = json.loads(done.stdout)
    assert done.returncode == 1 and "broken.png" in done.stderr and "unknown class 'other'" in done.stderr
    assert (scores["images"], scores["balanced_accuracy"], round(scores["accuracy"])) == (13, 75, 92)
    assert scores["classes"]["007"] == {"count": 4, "recall": 100, "precision": 80}
    printed = command(home, "actune", "evaluate", model, "photos", "--labels", "labels.csv")
    assert "100.0% on 21 images" in printed and "24 images have no label" in printed


def test_evaluate_says_why_a_lone_folder_gives_no_labels(home, model, tmp_path):
    shutil.copytree(home / "fresh/007", tmp_path / "007")
    done = subprocess.run([BIN / "actune", "evaluate", model, tmp_path], capture_output=True, text=True)
    assert done.returncode and "A lone folder is not taken for a class." in done.stderr


def test_details_flag_a_stranger_and_onnx_agrees(home, model, tmp_path):
    stripes = Image.fromarray(np.uint8(255 * (np.indices((94, 94)).sum(0) // 4 % 2))).convert("RGB")
    stripes.save(tmp_path / "stripes.png")
    command(tmp_path, "actune", "predict", model, home / "fresh", "stripes.png", "--details", "--out", "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert table.columns.tolist() == [
        "path",
        "label",
        "probability",
        "novel",
        *(f"p({name})" for name in sorted(CLASSES)),
        "novelty",
    ]
    assert table["novel"].equals(table.pop("novelty") > 1)
    assert table["novel"].iloc[-1] and table["novel"][:-1].sum() <= 3
    np.testing.assert_allclose(table.iloc[:, 4:].sum(axis=1), 1, atol=1e-4)

    pixels = [Image.open(tmp_path / path).resize((94, 94), Image.Resampling.BILINEAR) for path in table["path"]]
    session = onnxruntime.InferenceSession(model / "model.onnx")
    logits, novelty = session.run(None, {"images": np.stack(pixels).transpose(0, 3, 1, 2) / np.float32(255)})
    assert logits.shape == (13, 3) and (novelty > 1).tolist() == table["novel"].tolist()


def test_the_classifier_is_the_pipelines_whatever_the_order_and_kind_of_its_images(home, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [home / f"photos/@{number} $(x) <i>.jpg" for number in range(45)]
    images = [[path, Image.open(path), actune.read_image(path)][number % 3] for number, path in enumerate(paths)]
    labels = [CLASSES[number % 3] if number < 21 else None for number in range(45)]
    classifier = clone(actune.Classifier(backbones=[home / "test_resnet.safetensors"], features=FEATURES))
    classifier.fit([*images, paths[0]], [*labels, None])
    exported = actune.Classifier.load(model)
    np.testing.assert_allclose(classifier.predict_proba(FRESH), exported.predict_proba(FRESH), atol=2e-3)
    assert classifier.estimate_ == pytest.approx(exported.estimate_) and exported.estimate_["images"] == 21

    monkeypatch.setattr(encode, "features_of", None)  # nothing may be encoded again
    classifier.fit(images, [number % 3 if label else None for number, label in enumerate(labels)], np.arange(45) // 2)
    assert pickle.loads(pickle.dumps(classifier)).predict(np.stack(FRESH)).tolist() == [0, 1, 2] * 4
    classifier.save("saved")
    assert actune.Classifier.load("saved").score(FRESH, [0, 1, 2] * 4) == 1 and Path("saved/model.onnx").exists()
    assert classifier.transform(FRESH).shape == (12, actune.load("saved").width)
    with pytest.raises(ActuneError, match="a job's result"):
        classifier.save(model)


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (FRESH, ["a", "b"], "12 images and 2 labels"),
        (FRESH[:2], ["a", None], "detector needs 2 images"),
        (FRESH[:2], ["a", 1], "all text, or all numbers"),
        ("photos", ["a"], "should be a list"),
        ([FRESH[0], np.zeros((3, 8, 8), np.float32)], ["a", "b"], "image 1: it should be a path"),
        ([FRESH[0], "missing.png"], ["a", "b"], "missing.png"),
    ],
)
def test_the_classifier_names_bad_input(home, images, labels, cause):
    with pytest.raises(ValueError, match=cause):
        actune.Classifier(backbones=home / "test_resnet.safetensors").fit(images, labels)


def test_the_classifier_names_a_wrong_setting_and_a_missing_fit():
    with pytest.raises(ValueError, match="Did you mean 'backbones'"):
        actune.Classifier(backbone="x")
    with pytest.raises(NotFittedError):
        actune.Classifier().predict(FRESH)


def test_pyfunc_takes_paths_bytes_base64_and_arrays(home, model):
    paths = [home / "fresh" / name / f"{number}.png" for number, name in enumerate(CLASSES)]
    files, loaded = [path.read_bytes() for path in paths], mlflow.pyfunc.load_model(str(model))
    assert loaded.metadata.signature.inputs.input_names() == ["image"]
    for given in (
        paths,
        {"path": paths},
        pd.DataFrame({"note": 1, "path": paths}),
        pd.DataFrame({"image": files}),
        [base64.encodebytes(file).decode() for file in files],
        np.stack(FRESH[:3]),
    ):
        assert loaded.predict(given)["label"].tolist() == CLASSES


def test_pyfunc_takes_one_array_for_one_image(model):
    loaded, pixels = mlflow.pyfunc.load_model(str(model)), np.asarray(FRESH[2])
    for given in (pixels, pixels.tolist(), {"image": pixels.tolist()}, [pixels], [pixels.tolist()]):
        assert loaded.predict(given)["label"].tolist() == ["007"]
    assert len(loaded.predict(pixels[..., 0])) == 1 and len(loaded.predict(np.stack(FRESH)[..., 0])) == 12


@pytest.mark.parametrize("release", ["release-1", "release-2", "today"])
def test_a_path_as_text_is_read_only_in_the_allowed_folder(release, request, tmp_path, monkeypatch):
    if release == "today":
        folder = request.getfixturevalue("model")
    else:
        shutil.unpack_archive(REPOSITORY / f"tests/fixtures/{release}.tar.xz", tmp_path, filter="data")
        folder = tmp_path / "own/results/smoke/model"
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow adds the model's code, whose loader is to be used
    monkeypatch.delitem(sys.modules, "actune_model_loader", raising=False)
    (allowed := tmp_path / "allowed").mkdir()
    FRESH[0].save(photo := allowed / "photo.png")
    FRESH[0].save(private := tmp_path / "private.png")
    (allowed / "link.png").symlink_to(private)
    loaded = mlflow.pyfunc.load_model(str(folder))
    expected = actune.Classifier.load(folder).predict_proba([photo]).max()

    def refuses(path):
        for given in ([str(path)], pd.DataFrame({"path": [str(path)]}), np.array([str(path)]), [{"image": str(path)}]):
            with pytest.raises(ActuneError, match="reads no file for a client"):
                loaded.predict(given)

    refuses(photo)
    monkeypatch.setenv("ACTUNE_SERVE_FILES_FROM", str(allowed))
    for path in (private, allowed / "link.png", allowed / "../private.png"):
        refuses(path)
    answer = loaded.predict([str(photo), private, base64.b64encode(private.read_bytes()).decode()])
    assert answer["probability"].tolist() == pytest.approx([expected] * 3, abs=1e-4)


def test_the_manuals_curl_line_is_answered_and_files_are_read_only_where_allowed(home, model):
    port, photo = free_port(), home / "fresh/007/2.png"
    manual = (REPOSITORY / "docs/using-a-model.md").read_text()
    serve, curl = re.search(r"```sh\n(mlflow models serve.*)\n(.*curl.*)\n", manual.replace("5001", str(port))).groups()
    env = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "ACTUNE_SERVE_FILES_FROM": str(photo.parent)}
    with started(home / "work", *serve.split(), env=env) as server:
        wait_until(lambda: listening(port), server)
        shutil.copy(photo, home / "photo.jpg")
        answer = subprocess.run(curl, shell=True, cwd=home, capture_output=True, check=True)
        assert json.loads(answer.stdout)["predictions"][0]["label"] == "007"

        def ask(image):
            return requests.post(f"http://127.0.0.1:{port}/invocations", json={"inputs": [image]})

        assert ask(np.asarray(FRESH[2]).tolist()).json()["predictions"][0]["label"] == "007" and ask(str(photo)).ok
        alone = requests.post(f"http://127.0.0.1:{port}/invocations", json={"inputs": np.asarray(FRESH[2]).tolist()})
        assert [row["label"] for row in alone.json()["predictions"]] == ["007"]
        for elsewhere in (home / "photo.jpg", photo.parent / "../../photo.jpg", home / "missing.jpg"):
            assert not (refusal := ask(str(elsewhere))).ok and "reads no file for a client" in refusal.text


def test_the_model_runs_from_its_own_code_and_lists_what_that_imports(model, home):
    script = f"""
import sys
sys.path = [place for place in sys.path if not place.endswith("/src")]
import mlflow
from pathlib import Path
answer = mlflow.pyfunc.load_model({str(model)!r}).predict([Path({str(home / "fresh/007/2.png")!r})])
print(answer.label[0], sys.modules["actune"].__file__)
"""
    assert re.search(r"007 \S+/code.zip/", command(home, sys.executable, "-c", script))
    requirements = (model / "requirements.txt").read_text()
    assert "actune" not in requirements and "+" not in requirements and "timm==" in (model / "conda.yaml").read_text()


def test_a_dead_model_uri_is_named_with_its_remedy(home, tmp_path):
    root = shutil.copytree(home / "work", tmp_path / "work")
    assert "model_uri" not in command(root, "actune", "status")
    (root / "mlflow.db").unlink()
    assert "`actune run export/images --force` logs it again" in command(root, "actune", "status")
