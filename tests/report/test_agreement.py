"""Reads the report's figures back from its HTML, and checks them against each other."""

import html
import json
import re
import time
from contextlib import chdir
from datetime import date
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from pages import chromium
from PIL import Image

from actune.serving.onnx_export import export_onnx
from actune.workflow.scaffold.for_images import create_for_images
from actune.workflow.scaffold.own_images import folder_settings

from backbones import save_timm_file
from helpers import build, edit_params, mlflow, run_ids
from samples import picture, striped

pytestmark = pytest.mark.xdist_group("reports")
TABLES, MODEL = Path("results/images/tables"), Path("results/images/model")
ROUNDING = 0.55  # of a figure in whole points, against one with a decimal
COPIED = [0, 1, 100, 101]  # two images with a label, and two without


def vague(number, classes):
    """Its colour says something about its class, so that the classifier is good and far from perfect."""
    colour = np.random.default_rng(number % classes).integers(60, 200, 3)
    return Image.fromarray((0.55 * colour + 0.45 * np.asarray(picture(number, (32, 32)))).astype(np.uint8))


def one_label(count, labelled, classes, folder=""):
    names = [f"a class with the long name {number}" for number in range(classes)]
    return {f"{folder}{n}.png": (vague(n, classes), names[n % classes] if n < labelled else "") for n in range(count)}


def near_copy(image):
    (copy := image.copy()).putpixel((0, 0), (0, 0, 0))
    return copy


def with_copies(images):
    return images | {f"copy{number}.png": (near_copy(images[f"{number}.png"][0]), "") for number in COPIED}


def several_labels():
    tints = [[0], [1], [2], [0, 1], [1, 2], [0, 2]] * 12
    labels = [";".join("rgb"[tint] for tint in each) for each in tints]
    labels[:4] = labels[4:8]  # so that some are wrong
    return {f"{n}.png": (striped(n, tints[n]), labels[n] if n < 48 else "") for n in range(len(tints))}


def with_test_folder(classes, labelled):
    images = one_label(120, labelled, classes, "train/")
    names = [label for _, label in images.values()][:classes]
    return images | {f"test/{n}.png": (vague(n, classes), names[n % classes]) for n in range(1200, 1260)}


def with_a_copy_in_the_test_folder():
    image, label = (images := with_test_folder(6, 36))["train/0.png"]
    return images | {"test/copy.png": (near_copy(image), label)}


CASES = {
    "one label": lambda: with_copies(one_label(120, 48, 12)),
    "several": several_labels,
    "one class": lambda: {
        name: each for name, each in with_test_folder(3, 120).items() if "test" in name or each[1].endswith("0")
    },
    "test folder": with_a_copy_in_the_test_folder,
    "100 classes": lambda: one_label(300, 300, 100),
    "no labels": lambda: one_label(20, 0, 2),
}


class Page:
    def __init__(self, root, images):
        self.root, self.images, self.source = root, images, (root / TABLES / "report.html").read_text()
        self.text = html.unescape(re.sub(r"<[^>]+>", "", self.source))
        self.estimate = json.loads((root / MODEL / "model.json").read_text())["estimate"]

    def numbers(self, pattern):
        """Each # in the pattern stands for a number."""
        return [float(each) for each in re.search(pattern.replace("#", r"([-+]?\d+(?:\.\d+)?)"), self.text).groups()]

    def table(self, name):
        rows = re.findall("<tr>(.*?)</tr>", re.search(f'id="{name}".*?</table>', self.source, re.S)[0], re.S)
        header, *body = (
            [re.sub("<.*?>", "", cell) for cell in re.findall("<t[hd].*?>(.*?)</t", row, re.S)] for row in rows
        )
        return pd.DataFrame(body, columns=header).set_index(header[0])

    def figures(self, name):
        return self.table(name).apply(pd.to_numeric, errors="coerce")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    backbone, made = str(save_timm_file(tmp_path_factory.mktemp("backbone"))), {}

    def of(case):
        if case not in made:
            home, images = tmp_path_factory.mktemp("report"), CASES[case]()
            for name, (image, _) in images.items():
                (file := home / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
                image.save(file)
            labels = pd.DataFrame([(name, label) for name, (_, label) in images.items() if label])
            tables = [home / "labels.csv"] if len(labels) else []
            for table in tables:
                labels.to_csv(table, header=["file", "label"], index=False)
            create_for_images(
                root := home / "work", folder_settings(home / "photos", tables, None), None, [backbone], None
            )
            edit_params(root, {"runtime.threads": 1, "adapt.images.features.looks": []})
            with chdir(root):
                build()
            made[case] = Page(root, images)
        return made[case]

    return of


@pytest.mark.parametrize("case", ["one label", "several", "test folder", "100 classes"])
def test_the_headline_the_classes_the_curve_and_the_gains_agree(report, case):
    page = report(case)
    score, images, low, high = page.numbers(r"The model's [a-z ]+ is #% [a-z -]+ # [a-z ]+ \(95% interval #% to #%\)")
    assert 5 < score < 99, "the classifier must make mistakes, or every figure would agree by itself"
    assert [score, low, high, images] == [round(each) for each in [*page.estimate.values()][:3]] + [
        page.estimate["images"]
    ]

    classes, controls = page.figures("per_class"), page.figures("adapted").iloc[:, 0]
    assert classes["average precision, %" if case == "several" else "recall, %"].mean() == pytest.approx(score, abs=1)
    assert case == "several" or classes.iloc[:, 0].sum() == images
    assert controls["ACT and UBGEAN"] == pytest.approx(score, abs=ROUNDING)
    gains = controls["ACT and UBGEAN"] - controls[["without UBGEAN&#39;s consistency term", "without ACT"]]
    assert page.figures("gains").iloc[:, 0].tolist() == pytest.approx(gains.tolist(), abs=0.151)

    before, now, change, least, most = page.numbers(
        r"from #% with .* to #% with .* of # points \(95% interval # to #\)"
    )
    assert change == pytest.approx(now - before) and change == pytest.approx((least + most) / 2, abs=0.16)
    validated = (
        page.numbers("Cross-validation of the classifier over .* gives #%")[0] if case == "test folder" else score
    )
    assert now == pytest.approx(validated, abs=ROUNDING)


@pytest.mark.parametrize("case", ["one label", "test folder"])
def test_the_matrix_gives_the_headline_and_each_classs_figures(report, case):
    page = report(case)
    matrix, classes = page.figures("confusion").fillna(0).to_numpy(), page.figures("per_class")
    right, repeats = matrix.diagonal(), page.numbers("counted # times")[0] if case == "one label" else 1
    recalls = 100 * pd.Series(right) / matrix.sum(1)
    assert (matrix.sum(1) == repeats * classes.iloc[:, 0]).all()
    assert np.nanmean(recalls) == pytest.approx(page.estimate["balanced_accuracy"])
    np.testing.assert_allclose(classes["recall, %"], recalls, atol=0.5)
    np.testing.assert_allclose(classes["precision, %"].fillna(0), 100 * right / matrix.sum(0).clip(1), atol=0.5)
    assert page.figures("left_to_a_person").iloc[0, -1] == pytest.approx(100 * right.sum() / matrix.sum(), abs=0.5)


def test_many_classes_have_their_most_confused_pairs_with_pictures(report):
    page = report("100 classes")
    pairs, classes = page.table("confused_pairs"), page.figures("per_class")
    shares = pairs["share of that label, %"].astype(float).groupby(level=0).sum()
    assert len(pairs) == 20 and (shares + classes["recall, %"][shares.index] <= 101).all()
    assert pairs["times"].astype(int).is_monotonic_decreasing and classes["recall, %"].dropna().is_monotonic_increasing
    assert f"<figcaption>{pairs.index[0]}, taken for {pairs['taken for'].iloc[0]}<" in page.source
    assert 'id="confusion"' not in page.source


def test_a_detectors_figures_are_those_of_its_model_and_its_images(report):
    page = report("one class")
    stated = json.loads((page.root / MODEL / "model.json").read_text())["detector"]
    learnt, rate = page.numbers("learnt from # images .* false alarm for #%")
    assert [learnt, rate] == pytest.approx([stated["images"], 100 * stated["false_alarms"]], abs=0.06)
    tested = [page.numbers(f"Of the # test images of {kind}")[0] for kind in ("that class", "other classes")]
    assert tested == [20, 40] and page.numbers("# have a label. The test set has #") == [learnt + 60, 60]


@pytest.mark.parametrize("case", CASES)
def test_it_opens_with_the_verdict_and_the_next_steps_in_plain_words(report, case):
    page = report(case)
    opening = page.text[page.text.rindex("actune: images") : page.text.index("About the model")]
    assert f"The run had {len(page.images)} images in {page.root.parent / 'photos'}" in opening
    made_on = date.fromisoformat(re.search(r"made on (\S+)\.", opening)[1])
    assert 0 <= (date.today() - made_on).days <= 1  # midnight may have passed
    assert "What to do next" in opening and not re.search("ACT|UBGEAN|frozen|backbone", opening)
    assert "val images" not in page.text and ('id="splits"' in page.source) == (case in ("test folder", "one class"))
    assert not [file for file in (page.root / TABLES).glob("*.md") if "over seeds" in file.read_text()]
    if case == "no labels":
        assert "no classifier yet" in opening and "only gives features" in page.text and "encoder" not in page.text


def test_the_markdown_copy_has_nothing_that_differs_between_equal_runs(report):
    page = report("one label")
    markdown = (page.root / TABLES / "results.md").read_text()
    for varying in (r"\d{4}-\d\d-\d\d", "ms an image"):
        assert re.search(varying, page.text) and not re.search(varying, markdown)


def test_near_duplicates_are_shown_and_all_listed(report):
    page = report("one label")
    listed = pd.read_csv(page.root / TABLES / "near_duplicates.csv", index_col="path")["group"]
    assert page.numbers("# images, in # groups, look so alike") == [len(listed), listed.nunique()]
    assert all(listed[f"{number}.png"] == listed[f"copy{number}.png"] for number in COPIED)
    assert "Group 1: a class with the long name" in page.source and listed.index[0] in page.source
    listed = pd.read_csv(report("test folder").root / TABLES / "near_duplicates.csv", index_col="path")["group"]
    assert listed["test/copy.png"] == listed["train/0.png"]


def test_a_phone_shows_the_whole_matrix(report):
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        tab.goto((report("one label").root / TABLES / "report.html").as_uri())
        for part in ("html", "#confusion", "#per_class", "#gains"):
            assert tab.locator(part).evaluate("element => element.scrollWidth <= element.clientWidth"), part


def test_an_images_cost_leaves_out_the_time_that_other_work_takes(report, monkeypatch, tmp_path):
    model, run = report("no labels").root / MODEL, onnxruntime.InferenceSession.run

    def kept_waiting(*arguments):
        time.sleep(1)
        return run(*arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", kept_waiting)
    assert 0 < export_onnx(model, torch.rand(2, 3, 32, 32), tmp_path / "model.onnx").seconds < 0.5


def test_mlflow_names_the_model_with_its_score_its_settings_and_its_report(report):
    page = report("one label")
    client, run_id = mlflow(page.root), run_ids(page.root)["export/images"]
    experiment = client.get_experiment_by_name("images")
    [model] = client.search_logged_models([experiment.experiment_id])
    assert model.name.startswith("images-model-20") and model.source_run_id == run_id and "head.beta" in model.params
    assert {each.key: each.value for each in model.metrics}["export/estimate"] == page.estimate["balanced_accuracy"]
    note = experiment.tags["mlflow.note.content"]
    assert note.startswith(f"It scores {page.estimate['balanced_accuracy']:.0f}%")
    assert f"runs/{run_id}/artifacts/report.html" in note.splitlines()[0]
    assert "report.html" in [each.path for each in client.list_artifacts(run_id)]

    client.set_experiment_tag(experiment.experiment_id, "mlflow.note.content", "Our own words")
    edit_params(page.root, {"tables.digits": 1})
    with chdir(page.root):
        build()
    assert client.get_experiment_by_name("images").tags["mlflow.note.content"] == "Our own words"
