"""Images with any number of classes: the fit, its probabilities and thresholds, and its account of itself."""

from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score

from actune.classifier.calibration import calibrate_each
from actune.classifier.estimates import HeldOutPredictions
from actune.classifier.findings import load_findings, save_findings
from actune.classifier.fit import Fit
from actune.classifier.fitter import DEFAULT, PROBE

from worlds import World

TAGS = ["a", "b", "c"]
MARKS = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0]], bool)  # of each of a world's classes


def tagged(world, rows, marks=MARKS):
    return world.catalogue.with_classes({row: np.array(TAGS)[marks[world.truth[row]]] for row in rows}, TAGS, True)


def test_the_scores_are_scikit_learns_even_with_ties():
    generator = np.random.default_rng(0)
    truth = generator.random((60, 4)) < [0.1, 0.3, 0.5, 0.9]
    probabilities, thresholds = (0.3 * truth + 0.7 * generator.random(truth.shape)).round(1), np.full(4, 0.45)
    estimate = HeldOutPredictions(
        np.arange(60), probabilities[None], truth, np.arange(60), "test images", thresholds
    ).estimate()
    assert estimate.mean_average_precision == pytest.approx(100 * average_precision_score(truth, probabilities))
    assert estimate.macro_f1 == pytest.approx(100 * f1_score(truth, probabilities >= thresholds, average="macro"))
    assert estimate.low < estimate.score < estimate.high and estimate.f1_low < estimate.macro_f1 < estimate.f1_high


def test_each_class_is_calibrated_and_its_threshold_is_near_the_best():
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(4000, 2)) - [0, 4]
    truth = generator.random(logits.shape) < expit(logits)
    calibration = calibrate_each(given := (logits * [3, 1.5] + [1, -2])[None], truth)
    probabilities = calibration.probabilities(given[0])
    assert np.abs(probabilities - expit(logits)).mean() < 0.02
    for own, marks, threshold in zip(probabilities.T, truth.T, calibration.thresholds, strict=True):
        best = max(f1_score(marks, own >= other) for other in np.linspace(0.05, 0.9, 18))
        assert f1_score(marks, own >= threshold) > best - 0.02
    assert calibration.thresholds[1] < calibration.thresholds[0] - 0.05


def test_both_papers_help_and_the_estimate_holds_the_test_score(tmp_path):
    world = World([80] * 5, signal=1)
    catalogue, truth = tagged(world, world.train[::16]), MARKS[world.truth[world.test]]
    scores = {
        name: 100 * average_precision_score(truth, world.fitter.logits(catalogue, world.test, name))
        for name in [*world.fitter.variants, PROBE]
    }
    assert scores[DEFAULT] > 90 and min(scores["no_consistency"], scores["no_act"]) > scores["neither"] > scores[PROBE]
    findings = Fit(catalogue, world.fitter).findings
    assert findings.estimate.low < scores[DEFAULT] < findings.estimate.high
    save_findings(findings, tmp_path)
    np.testing.assert_equal(asdict(load_findings(tmp_path)), asdict(findings))


def test_a_missing_class_leads_the_suspects():
    world = World([40] * 5, signal=2.5)
    given = {row: np.array(TAGS)[MARKS[world.truth[row]]] for row in world.train[::4]} | {40: ["a"]}
    catalogue = world.catalogue.with_classes(given, TAGS, True)
    suspects = Fit(catalogue, world.fitter).validation.suspects()
    assert suspects.rows[0] == 40 and catalogue.spell(suspects.guesses[0]).classes == ("a", "b")


def test_a_class_with_one_image_and_one_that_every_image_has_are_learnt():
    world = World([40] * 5, signal=2.5)
    marks = MARKS | [True, False, False]
    fit = Fit(tagged(world, np.r_[:4, 40:44, 120], marks), world.fitter)
    assert fit.judged.by_class_score()[2] is None and fit.findings.estimate.images == 9
    probabilities = fit.fitter.apply(fit.head, world.test).sigmoid().numpy()
    assert (probabilities[:, 0] >= fit.head.thresholds[0]).all()
    assert average_precision_score(world.truth[world.test] == 3, probabilities[:, 2]) > 0.9
