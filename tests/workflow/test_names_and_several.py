"""From a folder to a served model, with classes that have only names, and with several classes an image."""

import csv
import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit

import actune
from actune.data.folders.page_table import read_page_table
from actune.data.several import classes_in
from actune.serving.outputs import write_outputs
from actune.workflow.results.workspace import Workspace

from backbones import COLOURS, colour_clip, save_transformer
from helpers import REPOSITORY, build, command, edit_params
from samples import picture, striped

MODEL = Path("results/images/model")
TINTS = [(0,), (1,), (2,), (0, 1), (1, 2), ()]


def write_stripes(root, start, count, labelled):
    root.mkdir()
    with root.with_suffix(".csv").open("w", newline="") as stream:
        (writer := csv.writer(stream)).writerow(["file", *COLOURS])
        for number in range(count):
            striped(start + number, tints := TINTS[number % 6]).save(root / f"{number:02}.png")
            writer.writerows([[f"{number:02}.png", *(int(tint in tints) for tint in range(3))]] * (number < labelled))


def tiny_defaults(home):
    backbones = [str(save_transformer(home / "tiny")), {"name": str(colour_clip()), "for_names": True}]
    return {"adapt.images.backbones": backbones, "runtime.threads": 1}


def test_names_alone_give_a_model_and_labels_then_give_an_estimate(tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    for number in range(60):
        picture(number, tint=number % 3).save(tmp_path / f"photos/{number}.png")
    classes = ["--class", "hot: 100%=red", "--class", "green", "--class", "blue"]
    printed = command(tmp_path, "actune", "init", "work", "--images", "photos", "--backbone", colour_clip(), *classes)
    assert "0  hot: 100%" in printed and "tries" not in printed
    monkeypatch.chdir(tmp_path / "work")
    edit_params(Path(), tiny_defaults(tmp_path))
    summary = (build() / "summary.txt").read_text()
    assert "There is no estimate of how good it is until you label" in summary and "taken on trust" in summary
    model, fresh = actune.Classifier.load(MODEL), [picture(100 + number, tint=number % 3) for number in range(12)]
    assert model.predict(fresh).tolist() == ["hot: 100%", "green", "blue"] * 4 and model.estimate_ is None
    assert b"text_model" not in (MODEL / "model.safetensors").read_bytes() + (MODEL / "model.onnx").read_bytes()
    assert "blue" in Path("results/images/tables/label_next.csv").read_text()

    rows = "".join(f"{number}.png,{COLOURS[number % 3]}\n" for number in range(15) if number % 3)
    (tmp_path / "labels.csv").write_text(f"file,label\n{rows}")
    edit_params(Path(), {"folders.images.labels": [str(tmp_path / "labels.csv")]})
    summary = (build() / "summary.txt").read_text()
    assert "cross-validation over 10 labels" in summary and "knows 1 of the classes by name alone" in summary
    assert "The classes&#39; names" in Path("results/images/tables/report.html").read_text()
    assert actune.Classifier.load(MODEL).score(fresh, ["hot: 100%", "green", "blue"] * 4) == 1
    assert not any(Workspace().status().values())


def test_several_labels_reach_the_report_predict_evaluate_onnx_and_mlflow(tmp_path, monkeypatch):
    write_stripes(tmp_path / "photos", 0, 60, labelled=36)
    write_stripes(tmp_path / "fresh", 100, 18, labelled=18)
    backbone = ["--backbone", save_transformer(tmp_path / "tiny")]
    printed = command(tmp_path, "actune", "init", "work", "--images", "photos", "--labels", "photos.csv", *backbone)
    assert "12 have several, and 6 are known to have none" in printed
    monkeypatch.chdir(tmp_path / "work")
    edit_params(Path(), {"runtime.threads": 1})
    page = (build() / "report.html").read_text()
    assert all(words in page for words in ("mean average precision is", "macro F1 is", "threshold", "each paper added"))
    assert "balanced accuracy" not in page
    description = json.loads((MODEL / "model.json").read_text())
    assert description["estimate"]["mean_average_precision"] > 90

    command(Path(), "actune", "predict", MODEL, "../fresh", "--out", "predicted.csv", "--details")
    predicted = pd.read_csv("predicted.csv", keep_default_na=False)
    truth = [";".join(sorted(COLOURS[tint] for tint in tints)) for tints in TINTS * 3]
    assert (predicted["label"] == truth).mean() > 0.8 and "" in set(predicted["label"])
    probabilities = predicted[[f"p({name})" for name in description["classes"]]]

    printed = command(Path(), "actune", "evaluate", MODEL, "../fresh", "--labels", "../fresh.csv", "--json")
    scores = json.loads(printed[printed.index("{") :])
    assert min(scores["mean_average_precision"], scores["macro_f1"]) > 90 and scores["images"] == 18
    assert scores["accuracy"] == pytest.approx(100 * (predicted["label"] == truth).mean())

    images = np.stack([actune.read_image(path) for path in predicted["path"]]).transpose(0, 3, 1, 2) / np.float32(255)
    session = onnxruntime.InferenceSession(MODEL / "model.onnx")
    np.testing.assert_allclose(expit(session.run(["logits"], {"images": images})[0]), probabilities, atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["thresholds"]) == description["thresholds"]
    served = mlflow.pyfunc.load_model(MODEL).predict(list(map(Path, predicted["path"])))
    assert served["label"].tolist() == predicted["label"].tolist()
    np.testing.assert_allclose(served[probabilities.columns], probabilities, atol=1e-5)


def test_the_classifier_takes_lists_and_gives_lists(tmp_path):
    images, fresh = ([striped(start + number, TINTS[number % 6]) for number in range(48)] for start in (0, 100))
    labels = [{COLOURS[tint] for tint in tints} for tints in TINTS * 8]
    classifier = actune.Classifier(backbones=tiny_defaults(tmp_path)["adapt.images.backbones"])
    classifier.fit(images, labels[:30] + [None] * 18)
    assert classifier.predict(fresh)[3] == ["green", "red"] and classifier.score(fresh, labels) > 0.8
    assert classifier.estimate_["macro_f1"] > 80 and len(classifier.thresholds_) == 3


def test_a_stored_model_with_names_and_several_labels_and_its_page_table_open_as_they_did(tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests/fixtures/several-labels.tar.xz", tmp_path, filter="data")
    write_outputs(tmp_path / "model", [tmp_path / "photos"], tmp_path / "now.csv", classify=True, details=True)
    now, then = (pd.read_csv(tmp_path / name).drop(columns="path") for name in ("now.csv", "predictions.csv"))
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-3)
    assert now["label"].str.contains(";").any() and actune.load(tmp_path / "model").branches.passed is not None
    labels = [classes_in(each.label) for each in read_page_table(tmp_path / "page.csv").decisions.values()]
    assert labels == [("green", "red"), (), ("[blue]",)]
