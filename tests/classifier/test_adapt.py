"""ACT and UBGEAN on features that are made up, so that the right answer is known."""

import numpy as np
import pytest
import torch

from actune.classifier.balanced import balanced_interval
from actune.classifier.fitter import DEFAULT, PROBE
from actune.data.views.kinds import KINDS
from actune.errors import ActuneError
from actune.papers.losses.linear_ubgean import Problems, ubgean_gradient
from actune.papers.losses.ubgean import label_distance, view_distance

from worlds import World


@pytest.mark.parametrize("shots", [1, 2, 5])
def test_act_sees_through_what_the_views_change_even_with_one_label_a_class(shots, monkeypatch):
    world = World([100] * 4)
    assert world.score(world.labels(shots)) > 90
    monkeypatch.setattr("actune.classifier.last_layer.MOST_ROUNDS", 1)  # further ones would hide each paper's share
    scores = {name: world.score(world.labels(shots), name) for name in [*world.fitter.variants, PROBE]}
    assert scores[DEFAULT] > 90 and scores["act_templates"] > scores[PROBE]
    assert min(scores["no_consistency"], scores["no_act"]) > scores["neither"] > scores[PROBE]  # each paper's share


@pytest.mark.parametrize("spared", [None, *KINDS[:2]], ids=["crops", "turns", "colours"])
def test_views_that_change_the_class_do_no_harm(spared):
    world = World([100] * 2, nuisance=0.3, harmful=[kind for kind in KINDS if kind != spared])
    labels = world.labels(5)
    assert world.score(labels) >= max(95, world.score(labels, PROBE))


def test_a_rare_class_is_found_unless_the_user_wants_the_labels_shares():
    recalls = {}
    for shares in ("even", "labels", {"0": 1, "1": 50}):
        world = World([490, 10], signal=0.6, nuisance=0.3, class_shares=shares)
        recalls[str(shares)] = world.predict(world.labels(rows=world.train))[1::2].mean()
    even, as_labelled, favoured = recalls.values()
    assert as_labelled < even < favoured and even > 0.6


def test_more_labels_of_the_common_class_do_not_lower_the_balanced_accuracy():
    world = World([300, 300], signal=0.5)
    assert world.score(world.labels(rows=np.r_[:196, 300:304])) >= world.score(world.labels(rows=np.r_[:4, 300:304]))


def test_a_class_that_makes_up_most_images_is_not_cut_in_two():
    world = World([440, 60], nuisance=0.3)
    assert world.score(world.labels(4)) > 97


def test_a_class_that_the_sample_misses_is_learnt_from_all_images():
    world = World([1500, 1500, 30], signal=2.5, nuisance=0.3, sample=100)
    labels = world.labels(2)
    assert (world.truth[world.fitter.target.sample] == 2).sum() <= 3
    assert (world.truth[world.fitter.look_alikes(world.labelled(labels))] == 2).sum() >= 20
    assert world.score(labels) > 97


def test_further_rounds_of_guesses_correct_a_poor_start(monkeypatch):
    world = World([200] * 4, signal=0.8, nuisance=0.3, beta=0)
    with_rounds = world.score(labels := world.labels(1))
    monkeypatch.setattr("actune.classifier.last_layer.MOST_ROUNDS", 1)
    assert with_rounds > world.score(labels) + 3


def test_the_closed_form_is_the_gradient_of_ubgeans_two_terms():
    weight = torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
    labelled, pool, centre = torch.randn(4, 6, 5).double(), torch.randn(4, 9, 5).double(), torch.randn(5).double()
    labels, weights = torch.arange(6) % 3, torch.rand(6).double()
    guesses = ((pool[:, :7] - centre) @ weight.T).softmax(-1)
    loss = (label_distance(((labelled - centre) @ weight.T).softmax(-1), labels) * weights).mean()
    (loss + 0.7 * view_distance(guesses[1:], guesses[0]).mean()).backward()
    # As the second of two classifiers. It does not know a fourth class, and does not see two images of the pool.
    targets = (torch.nn.functional.one_hot(labels, 4).T * weights / 6).repeat(2, 1, 1)
    pool_weights, absent = torch.tensor([[1.0] * 9, [0.1] * 7 + [0] * 2]).double(), torch.zeros(2, 4).double()
    absent[1, 3] = -torch.inf
    both = torch.randn(2, 4, 5).double()
    both[1, :3] = weight.detach()
    problems = Problems(labelled, targets, pool, pool_weights, torch.stack([0 * centre, centre]), absent)
    torch.testing.assert_close(ubgean_gradient(both, problems)[1, :3], weight.grad)


def test_cases_that_are_fitted_together_give_what_they_give_alone():
    world = World([40] * 3)
    asked = [(world.labels(4), np.zeros(0, int)), (world.labels(rows=np.r_[:3, 80:85]), np.arange(10, 60))]
    questions = [(world.fitter.case(world.labelled(labels), unseen), world.test) for labels, unseen in asked]
    for question, found in zip(questions, world.fitter.logits_of_each(questions, DEFAULT), strict=True):
        np.testing.assert_allclose(found, world.fitter.logits_of_each([question], DEFAULT)[0], atol=2e-3)


def test_the_501st_label_changes_next_to_nothing():
    world, order = World([200] * 4, signal=0.8), np.random.default_rng(0).permutation(800)
    before, after = (world.predict(world.labels(rows=order[:count])) for count in (500, 501))
    assert (before == after).mean() > 0.99


def test_the_test_images_shape_nothing():
    world, other = World([50] * 2), World([50] * 2)
    for file in other.folder.glob("*/" + "?" * 16 + ".npy"):
        np.load(file, mmap_mode="r+")[other.test] = 0
    assert not other.features.with_views(other.test).any()
    heads = [each.fitter.fit(each.labelled(each.labels(3))).state_dict() for each in (world, other)]
    torch.testing.assert_close(*heads, atol=0, rtol=0)


@pytest.mark.parametrize(("shares", "cause"), [({"0": 1}, "no share for the class '1'"), ({"0": 1, "l": 1}, "'l'")])
def test_shares_must_name_the_classes(shares, cause):
    world = World([5, 5], class_shares=shares)
    with pytest.raises(ActuneError, match=cause):
        world.predict(world.labels(2))


def test_balanced_accuracy_and_its_interval():
    labels = np.repeat([0, 1], [490, 10])
    score, low, high = balanced_interval(labels == 0, labels)
    assert score == 50 and low < 40 and high > 60
    correct, even = np.arange(100) < 80, np.arange(100) % 2
    assert balanced_interval(correct, even) == pytest.approx((80, 71.12, 86.66), abs=0.01)  # Wilson's
