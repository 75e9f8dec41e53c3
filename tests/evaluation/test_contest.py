import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from actune.evaluation.classifier import RIDGE, fit_classifier
from actune.evaluation.contest import Candidate, accuracy_interval, choose, cross_validate, lead, rank
from actune.evaluation.estimates import judged_on_test
from actune.evaluation.exploration import least_certain, most_typical
from actune.report.verdict import describe_outcome


def candidate(name, right, total):
    return Candidate(*name.split("/"), np.arange(total) < right)


def test_the_interval_is_wilsons():
    assert accuracy_interval(np.arange(10) < 8) == pytest.approx((80, 49.02, 94.33), abs=0.01)


def test_a_lead_needs_six_unanswered_wins():
    best = candidate("a/probe", 20, 20)
    assert [lead(best, candidate("b/probe", right, 20)) for right in (20, 15, 14)] == [0, 0, 1]


def test_with_few_images_a_lucky_finetuned_model_does_not_win():
    probe, lucky = Candidate("a", "probe", np.arange(40) % 5 > 0), candidate("a/ubgean", 10, 10)
    assert choose([probe, lucky], few=True) is probe and choose([probe, lucky], few=False) is lucky
    assert choose([Candidate("a", "probe", np.arange(40) > 7), lucky], few=True) is lucky


def test_cross_validation_never_scores_what_it_fitted():
    labels = torch.arange(40) % 2
    assert cross_validate(torch.eye(40), labels, 2).mean() <= 0.6  # features that only allow memorising
    assert cross_validate(torch.eye(2)[labels], labels, 2).all()


def test_with_few_labels_the_classifier_is_ridge_regression_up_to_a_scale():
    half = torch.nn.functional.normalize(torch.randn(15, 8), dim=1)
    directions, labels = torch.cat([half, -half]), torch.randint(3, (30,))
    weight, bias = fit_classifier(7 * directions + 5, labels, 3)
    ours = (7 * directions + 5) @ weight.T + bias
    theirs = torch.tensor(Ridge(RIDGE).fit(directions, np.eye(3)[labels]).predict(directions)).float()
    torch.testing.assert_close(ours / ours.norm(), theirs / theirs.norm(), atol=1e-4, rtol=0)


def test_unlabelled_images_improve_a_probe_on_few_labels():
    torch.manual_seed(0)
    labels = torch.arange(1500) % 4
    features = torch.randn(1500, 100) + 0.3 * torch.randn(4, 100)[labels]

    def score(unlabelled):
        weight, bias = fit_classifier(features[:20], labels[:20], 4, unlabelled)
        return ((features[500:] @ weight.T + bias).argmax(1) == labels[500:]).float().mean()

    assert score(features[20:500]) > score(None) + 0.03
    assert score(features[:0]) == score(None)


@pytest.mark.parametrize(
    ("act", "words"), [(100, "pretraining helped"), (82, "may be chance"), (50, "needs no self-supervised")]
)
def test_the_verdict_says_whether_pretraining_helped(act, words):
    candidates = [candidate("random/probe", 80, 100), candidate("act/probe", act, 100)]
    truth = np.arange(10) % 2
    guessed = np.eye(2)[np.where(np.arange(10) < 8, truth, 1 - truth)]
    on_test = judged_on_test(np.arange(10), guessed, truth, None, False)
    outcome = describe_outcome(rank(candidates, {"act": "random"}, few=False), on_test, refit_labels=None)
    assert words in outcome["verdict"] and "80% on 10 test images (95% interval 49% to 94%)" in outcome["verdict"]
    assert any("cannot tell" in detail for detail in outcome["details"]) == (act == 82)


def test_what_to_label_next():
    probabilities = np.array([[0.9, 0.1], [0.55, 0.45], [0.6, 0.4], [0.2, 0.8]])
    assert least_certain(probabilities, 3).tolist() == [1, 3, 2]
    clusters = np.repeat(np.eye(3), [9, 5, 2], axis=0) + np.random.default_rng(0).normal(0, 0.01, (16, 3))
    assert clusters[most_typical(clusters, 3)].argmax(1).tolist() == [0, 1, 2]
