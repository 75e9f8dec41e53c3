"""What the classifier says of itself: its estimate, probabilities, suspect labels and suggestions."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from actune.classifier import fit as fitting
from actune.classifier import near_duplicates
from actune.classifier.balanced import balanced_gain, balanced_interval
from actune.classifier.calibration import USUAL_SCALE, calibration_error, fit_scale, leaving_to_a_person
from actune.classifier.findings import load_findings, save_findings
from actune.classifier.settings import OnBackbones
from actune.classifier.suggesting import Suggester, is_by_chance
from actune.classifier.validation import Validation
from actune.data.features import Features

from worlds import World

NONE, CPU = np.zeros(0, int), torch.device("cpu")


def validation(world, labels, groups=None, **changes):
    return Validation(world.fitter, replace(world.catalogue, labels=labels, groups=groups, **changes), repeats=1)


def test_the_estimate_rests_on_all_labels_holds_the_truth_and_narrows():
    world, widths = World([100] * 3, signal=0.7), []
    for shots in (8, 40):
        estimate = validation(world, world.labels(shots)).judged().estimate()
        assert estimate.images == 3 * shots and estimate.low < world.score(world.labels(shots)) < estimate.high
        widths.append(estimate.high - estimate.low)
    assert widths[1] < 0.7 * widths[0]


@pytest.mark.parametrize(
    ("rows", "judged"), [([0, 50, 100], None), ([0, 1, 2, 3, 4, 5, 6, 50], None), ([0, 1, 2, 50, 51, 52, 100], 6)]
)
def test_a_class_with_one_label_is_learnt_but_not_judged(rows, judged):
    world = World([50] * 3)
    found = validation(world, world.labels(rows=rows))
    assert getattr(found.judged().estimate(), "images", None) == judged and found.calibration.scale > 0
    assert bool(found.examine(found.groups).estimate) == bool(judged)


def test_forty_patients_with_arbitrary_labels_score_as_chance_does(monkeypatch):
    world = World([240, 0], signal=0, nuisance=0, shots=6)
    patients = np.arange(len(world.truth)) // 6
    labels = np.where(patients < 40, patients % 2, -1)
    assert validation(world, labels, np.arange(len(labels))).judged().estimate().low > 80  # the mistake to be avoided
    for groups in (patients, None):
        estimate = validation(world, labels, groups).judged().estimate()
        assert estimate.low < 50 < estimate.high and estimate.high - estimate.low > 25

    monkeypatch.setattr(near_duplicates, "COMPARED_AT_ONCE", 200)  # as in a large dataset
    found = near_duplicates.find_near_duplicates(world.fitter.likeness.embed(world.train))
    sets = set(zip(found[:240], patients[:240], strict=True))
    assert len(sets) == len(set(found[:240])) < 48  # none mixes patients, and the blocks' borders cut few


def test_distinct_images_of_a_tight_class_are_no_near_duplicates():
    world = World([30] * 8, signal=3)
    assert len(np.unique(world.fitter.groups(world.catalogue.only(world.train))[world.train])) > 230


def test_labels_that_a_model_picked_are_learnt_but_never_judged():
    world = World([40] * 2)
    picked = np.arange(len(world.truth)) % 4 > 0
    some = world.labels(rows=np.r_[:20, 40:60])
    assert validation(world, some, picked=picked).judged().estimate().images == 10
    assert validation(world, world.labels(), picked=picked).judged().estimate().images == 20


def split_fit(picked, role="default", unlabelled=100, shared=0, **options):
    """200 training, 300 validation and 300 test images. A held-out image that was `picked` has the wrong label."""
    world = World([100] * 2, signal=2.5)
    rows = np.arange(len(world.truth))
    picked = picked(rows) & (rows >= 200)
    labels = np.where(picked, 1 - world.truth, world.truth)
    labels[100 - unlabelled // 2 : 100 + unlabelled // 2] = -1
    groups = np.where((rows >= 500) & (rows < 500 + shared), rows - 300, rows)
    about = world.catalogue.about._replace(root="photos", own_test=bool(shared))
    splits = np.repeat(["train", "val", "test"], [200, 300, 300])
    catalogue = replace(world.catalogue, about=about, labels=labels, splits=splits, groups=groups, picked=picked)
    return fitting.fit(catalogue, world.features, OnBackbones(), CPU, role=role, **options)


@pytest.mark.parametrize("role", ["default", "challenger"])
def test_held_out_images_that_a_model_picked_are_not_judged(role):
    fit = split_fit(lambda rows: rows % 5 == 0, role, refit="never")
    assert fit.findings.estimate.images == 240 and fit.findings.estimate.balanced_accuracy > 95
    assert min(row.value for row in fit.scores() if row.metric in ("top1", "val_top1") and row.protocol != "probe") > 95
    assert not fit.catalogue.picked[fit.compared.rows].any() and (fit.compared.rows < 500).all()
    assert len(split_fit(lambda rows: rows % 5 == 0, role, unlabelled=0, refit="never").judged.rows) == 240
    without_fair_ones = split_fit(lambda rows: rows >= 0, role, refit="never").judged
    assert (without_fair_ones.rows < 200).all()  # only cross-validation over the training labels is left


@pytest.mark.parametrize(("shared", "images", "method"), [(100, 200, "test folder"), (300, 400, "cross-validation")])
def test_a_test_folders_images_whose_group_was_learnt_from_are_not_judged(shared, images, method):
    estimate = split_fit(lambda rows: rows < 0, shared=shared).judged.estimate()
    assert (estimate.images, estimate.method) == (images, method)


def test_what_needs_no_labels_is_kept_and_gives_the_same_findings_through_their_file(tmp_path, monkeypatch):
    first = split_fit(lambda rows: rows < 0, kept=tmp_path / "kept")
    save_findings(first.findings, tmp_path)
    monkeypatch.setattr("actune.classifier.fitter.principal_components", None)
    again = fitting.fit(
        first.catalogue, first.fitter.target.features, OnBackbones(), CPU, kept=tmp_path / "kept"
    ).findings
    stored = load_findings(tmp_path)
    np.testing.assert_equal(asdict(stored), asdict(again))
    assert stored.estimate == first.findings.estimate and len(stored.validated.curve) == 3


def test_wrong_labels_lead_the_suspects_and_the_findings_show_acts_gain():
    world = World([100] * 4, signal=1.2)
    labels = world.labels(15)
    wrong = np.flatnonzero(labels >= 0)[::12]
    labels[wrong] = (labels[wrong] + 1) % 4
    found = validation(world, labels).examine(np.arange(len(labels)))
    assert set(found.suspects.rows[: len(wrong) + 2]) >= set(wrong)
    assert found.suspects.guesses[0] == world.truth[found.suspects.rows[0]]
    assert list(found.curve) == [12, 24, 48]
    assert fitting.Fit(world.labelled(world.labels(2)), world.fitter).findings.validated.gains["no_act"].value > 0


def test_the_scale_calibrates_and_few_images_leave_it_near_the_usual():
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(4000, 4))
    truth = (logits + generator.gumbel(size=logits.shape)).argmax(1)
    assert fit_scale(3 * logits[None], truth) == pytest.approx(1 / 3, rel=0.08)
    assert calibration_error(softmax(logits, 1), truth) < 0.03 < 0.15 < calibration_error(softmax(3 * logits, 1), truth)
    assert USUAL_SCALE <= fit_scale(5 * np.eye(4)[None], np.arange(4)) < 1.2 * USUAL_SCALE
    assert leaving_to_a_person(np.array([0.6, 0.9, 0.8, 0.7]), np.arange(4) > 0, 0.25) == (0.7, 100)


def test_copies_of_an_image_do_not_narrow_an_interval():
    correct, labels = np.arange(60) < 45, np.arange(60) % 2
    alone = balanced_interval(correct, labels)
    assert balanced_interval(correct.repeat(5), labels.repeat(5), np.arange(60).repeat(5)) == pytest.approx(
        alone, abs=0.5
    )
    gain = balanced_gain(correct, correct, labels, np.arange(60))
    assert gain.low < gain.value == 0 < gain.high


def test_the_first_suggestions_reach_a_small_class_and_every_fourth_is_by_chance():
    world = World([150, 150, 150, 15], signal=2.5)
    order, by_chance, guesses = Suggester(world.fitter, world.catalogue.only(NONE)).suggest(24)
    assert (guesses < 0).all() and len(set(order)) == 24 and set(world.truth[order[:12]]) == {0, 1, 2, 3}
    assert by_chance.tolist() == [False, False, False, True] * 6

    following, _, guesses = Suggester(world.fitter, world.catalogue.only(order[:20])).suggest(1000, order[20:])
    assert sorted([*following, *order]) == world.train.tolist()
    assert (guesses[following] == world.truth[following]).mean() > 0.9


def test_the_suggestions_reach_a_class_that_the_sample_misses(monkeypatch):
    monkeypatch.setattr("actune.classifier.suggesting.SAMPLED", 100)
    monkeypatch.setattr("actune.classifier.likeness.STRAYS", 50)
    world = World([1500, 1500, 8], nuisance=0, shots=300, sample=100)
    assert 2 not in world.truth[world.fitter.target.sample]
    assert 2 in world.truth[Suggester(world.fitter, world.catalogue.only(NONE)).suggest(24).rows]


def test_the_suggestions_end_among_many_images_that_look_the_same():
    world = World([200, 200])
    keys = world.catalogue.keys.copy()
    keys[50:400] = keys[np.flatnonzero(~is_by_chance(keys))[0]]
    catalogue = replace(world.catalogue, keys=keys).only(NONE)
    fit = fitting.fit(catalogue, Features(world.features.stores, catalogue), OnBackbones(), CPU)
    assert len(set(fit.suggester.suggest(100).rows)) == 100


def test_without_classes_nothing_is_suspect_or_estimated():
    world = World([20, 20])
    found = Validation(world.fitter, world.catalogue.only(NONE).relabelled(world.labels(rows=NONE), []))
    assert not len(found.suspects().rows) and found.judged().estimate() is None


def test_no_test_label_helps_the_default_to_be_chosen_and_no_test_image_helps_its_test_score():
    fit = split_fit(lambda rows: rows < 0)
    assert fit.judged.rows.max() >= 500 > fit.compared.rows.max()
    tested = split_fit(lambda rows: rows < 0, tests=True)
    assert tested.fitter.target.rows.max() < 500 and tested.findings.refit_labels == 700
