"""A student learns what its teacher knows, and its estimate rests on images that neither has learnt from."""

import json
import re
import shutil
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file

import actune
from actune.classifier.distil import distil, new_student
from actune.classifier.fit import Fit
from actune.classifier.settings import FeatureSettings, StudentSettings
from actune.classifier.student import Student
from actune.classifier.teacher import Plan, Teacher, plan_lessons, teacher_of
from actune.data.catalogue import Catalogue
from actune.data.imageset import UNLABELLED
from actune.data.splits import per_class_sample
from actune.errors import ActuneError
from actune.labelling.memory import Memory
from actune.papers.training import loop
from actune.serving.outputs import write_outputs

from backbones import save_timm_file, save_transformer
from helpers import REPOSITORY
from samples import CLASSES, picture, striped, wedge
from worlds import World

IMAGES = [picture(number, tint=number % 3) for number in range(120)]
LABELS = [CLASSES[number % 3] if number < 12 else None for number in range(120)]
FRESH = [picture(200 + number, (30, 40), tint=number % 3) for number in range(30)]
BRIEF = {"size": 32, "epochs": 1, "batch_size": 32, "lr": 3e-3, "warmup_steps": 0}


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    return save_transformer(folder / "transformer"), save_timm_file(folder)


@pytest.fixture(scope="module")
def teacher(networks):
    return actune.Classifier(backbones=[networks[1]]).fit(IMAGES, LABELS)


@pytest.mark.xdist_group("student")
def test_a_student_is_a_whole_model_that_timm_and_onnxruntime_run_alone(teacher, networks, tmp_path, monkeypatch):
    student = teacher.distil(IMAGES, LABELS, student=networks[1], **BRIEF)
    assert list(student.predict(FRESH)) == CLASSES * 10 and student.estimate_["method"] == "its teacher"
    assert student.novelty([wedge(0, True)]) > 1 > np.median(student.novelty(FRESH))
    assert [found[0].label for found in student.neighbours(FRESH[:3])] == CLASSES
    assert student.explain(FRESH[:1])[0].shape == (40, 30)

    student.save(folder := tmp_path / "results/images/student")
    probabilities = student.predict_proba(FRESH)
    np.testing.assert_allclose(actune.Classifier.load(folder).predict_proba(FRESH), probabilities, atol=1e-5)

    monkeypatch.chdir(tmp_path)
    FRESH[0].save("photo.jpg", "PNG")
    with_onnx, with_timm = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/student.md").read_text(), re.DOTALL)
    exec(with_onnx, names := {})
    assert names["label"] == CLASSES[0] and len(with_onnx.splitlines()) <= 10
    exec(with_timm.replace("mobilenetv4_conv_small", "test_resnet"), names)
    steps = json.loads((folder / "model.json").read_text())["preprocessing"]
    mean, std = (torch.tensor(steps[name])[:, None, None] for name in ("mean", "std"))
    logits = names["network"]((torch.from_numpy(names["images"]) - mean) / std)
    np.testing.assert_allclose(logits.softmax(1).detach()[0], probabilities[0], atol=1e-4)
    assert load_file(folder / "model.safetensors").keys() == timm.create_model("test_resnet").state_dict().keys()


@pytest.mark.xdist_group("student")
def test_what_cannot_be_distilled_is_refused(teacher, networks):
    with pytest.raises(ActuneError, match="one of timm's networks"):
        teacher.distil(IMAGES, student=networks[0])
    with pytest.raises(ActuneError, match="has not learnt this label"):
        teacher.distil(IMAGES, ["other", *LABELS[1:]], student=networks[1])
    with pytest.raises(ActuneError, match="tells classes apart"):
        actune.Classifier(backbones=[networks[1]]).fit(IMAGES[:30]).distil(IMAGES, student=networks[1])


def test_a_stored_student_and_the_pages_memory_open_as_they_did(tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests/fixtures/student.tar.xz", tmp_path, filter="data")
    write_outputs(tmp_path / "student", [tmp_path / "photos"], tmp_path / "now.csv", classify=True, details=True)
    now, then = (pd.read_csv(tmp_path / name).drop(columns="path") for name in ("now.csv", "predictions.csv"))
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-3, rtol=1e-3)
    memory = Memory(tmp_path / "label-images.json")
    assert memory.keys_of(["red", "blue"]) == {"red": "1", "blue": "3"} and memory.trend[-1].labels == 12


def test_a_student_gives_several_labels(networks):
    tints = [[], [0], [1], [2], [0, 1], [1, 2], [0, 2]] * 20
    images, labels = [striped(n, each) for n, each in enumerate(tints)], [[CLASSES[t] for t in each] for each in tints]
    teacher = actune.Classifier(backbones=[networks[1]]).fit(images[:126], labels[:42] + [None] * 84)
    student = teacher.distil(images[:126], student=networks[1], **BRIEF | {"epochs": 2})
    assert np.mean([set(a) == set(b) for a, b in zip(student.predict(images[126:]), labels[126:], strict=True)]) > 0.75
    assert len(student.thresholds_) == 3 and student.estimate_["mean_average_precision"] > 75


def test_where_the_layout_tells_the_classes_apart_no_view_is_turned_and_it_learns_faster(networks, monkeypatch):
    images, labels = [wedge(n, n % 2) for n in range(100)], ["right", "left"] * 50
    teacher = actune.Classifier(backbones=[networks[0]]).fit(images[:80], labels[:24] + [None] * 56)
    monkeypatch.setattr("actune.classifier.distil.fit", training := Mock(wraps=loop.fit))
    student = teacher.distil(images[:80], student=networks[1], **BRIEF | {"epochs": 2, "lr": 3e-4})
    assert student.score(images[80:], labels[80:]) >= 0.9 and training.call_args.args[1].lr == pytest.approx(3e-3)


@pytest.mark.xdist_group("student")
def test_a_student_starts_from_a_probe_and_keeps_its_batch_norm_statistics(teacher, networks):
    student = teacher.distil(IMAGES, student=networks[1], **BRIEF | {"lr": 1e-12, "batch_size": 128})
    assert student.score(FRESH, CLASSES * 10) > 0.9
    statistics = {name: value for name, value in load_file(networks[1]).items() if "running" in name}
    trained = student._model.backbone.network.state_dict()
    assert statistics and all(value.equal(trained[name]) for name, value in statistics.items())


def test_only_the_second_view_changes_colours(networks, monkeypatch):
    pixels, rows = np.full((12, 32, 32, 3), (200, 40, 90), np.uint8), np.arange(12)
    pixels[:, 0, 0, 0] -= rows.astype(np.uint8)
    lessons = Teacher(Plan(rows, rows[:0], rows), np.full((12, 3), 1 / 3), None, np.zeros(3), None, ["colours"])
    monkeypatch.setattr("actune.classifier.distil.fit", training := Mock())
    network = new_student(settings := StudentSettings(name=str(networks[1]), **BRIEF), networks[1])
    distil(network, Catalogue.of(pixels, rows % 3, CLASSES), lessons, settings, FeatureSettings().augmentation)
    mild, strong = training.call_args.args[0].views(rows, 1).mean((-2, -1)).std(1).amax(-1)
    assert mild < strong / 100


def test_it_resumes_to_the_same_weights(networks, tmp_path):
    catalogue, rows = Catalogue.of(np.stack(IMAGES), np.arange(120) % 3, CLASSES), np.arange(120)
    lessons = Teacher(Plan(rows, rows[:0], rows), np.full((120, 3), 1 / 3), None, np.zeros(3), None, ["crops", "turns"])
    settings = StudentSettings(name=str(networks[1]), **BRIEF | {"epochs": 2, "batch_size": 128})

    def weights(**options):
        network = new_student(settings, networks[1])
        distil(network, catalogue, lessons, settings, FeatureSettings().augmentation, **options)
        return network.state_dict()

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        weights(checkpoint=tmp_path / "checkpoint.pt", on_epoch=interrupt)
    assert (tmp_path / "checkpoint.pt").exists()
    torch.testing.assert_close(weights(checkpoint=tmp_path / "checkpoint.pt"), weights(), atol=0, rtol=0)


@pytest.mark.parametrize("labels", [30, 600])
def test_the_held_images_share_no_group_with_what_is_learnt(labels):
    rows, pixels = np.arange(900), np.random.default_rng(0).integers(256, size=(900, 2, 2, 3), dtype=np.uint8)
    catalogue = Catalogue.of(pixels, np.where(rows < labels, rows % 3, UNLABELLED), CLASSES)
    learnt, held, groups = plan_lessons(catalogue, rows, rows // 4, may_hold_labels=True)
    assert len(held) > 80 and not set(groups[learnt]) & set(groups[held])
    assert set(held < labels) == {labels == 600} and len(learnt) + len(held) == 900

    one_class_in_one_group = np.where((rows < labels) & (rows % 3 == 0), 0, rows)
    assert (plan_lessons(catalogue, rows, one_class_in_one_group, may_hold_labels=True).held >= labels).all()


def test_labels_that_judge_a_student_do_not_reach_it_through_its_teacher(monkeypatch):
    world = World([200] * 3, signal=0.5)
    first = teacher_of(Fit(world.labelled(labels := world.labels(120)), world.fitter, repeats=1))
    held = first.plan.held
    labels[held] = np.roll(labels[held], len(held) // 2)
    monkeypatch.setattr("actune.classifier.teacher.plan_lessons", lambda *_, **__: first.plan)
    second = teacher_of(Fit(world.labelled(labels), world.fitter, repeats=1))
    assert len(held) > 50 and (labels[held] != world.truth[held]).mean() > 0.5
    np.testing.assert_array_equal(first.probabilities.argmax(1), second.probabilities.argmax(1))


@pytest.mark.parametrize("noise", [0, 2])
def test_the_interval_holds_a_students_score_however_far_it_falls_behind(noise):
    """This student repeats its teacher on what it has learnt from, and errs on other images."""
    world, held = World([300] * 3, signal=0.8), []
    for seed in range(10):
        labelled = world.labelled(world.labels(rows=per_class_sample(world.truth[world.train], 10, seed)))
        student = Student(None, labelled, teacher := teacher_of(Fit(labelled, world.fitter, repeats=1)))
        logits = world.fitter.logits(labelled, rows := np.arange(len(world.truth)))
        errors = noise * logits.std() * np.random.default_rng(seed).normal(size=logits.shape)
        student.logits = (logits + errors * ~np.isin(rows, teacher.plan.learnt)[:, None]).__getitem__
        score = 100 * np.mean(student.logits(world.test).argmax(1) == world.truth[world.test])
        held.append(student.estimate.low <= score <= student.estimate.high)
        assert (student.estimate.score < teacher.estimate.score - 15) == bool(noise)
    assert sum(held) >= 8
