"""ACT and UBGEAN on features that are made up, so that the right answer is known."""

import numpy as np
import pytest
import torch

from actune.data.featureset import Encoded, FeatureSet, Part
from actune.data.imageset import UNLABELLED
from actune.data.splits import per_class_sample
from actune.data.views.kinds import KINDS
from actune.errors import ActuneError
from actune.evaluation.balanced import balanced_accuracy, balanced_interval
from actune.evaluation.contest import Candidate, accuracy_interval, keep_or_replace
from actune.procedures.adapt.study import DEFAULT, PROBE, VARIANTS, Study, Unlabelled
from actune.procedures.settings import HeadSettings

WIDTH, TESTED = 48, 600
PARTS = [Part(WIDTH // 2), Part(WIDTH // 2, last=True, main=True)]


class World:
    """The class sets a few directions. Louder ones are nuisances, which each view draws anew.

    The views of the kinds that are `harmful` show a random class.
    """

    def __init__(self, counts, signal=1.5, nuisance=2.0, harmful=(), **head):
        generator = np.random.default_rng(0)
        self.classes = list(map(str, range(len(counts))))
        train = np.repeat(range(len(counts)), counts)
        self.truth = np.concatenate([train, np.arange(TESTED) % len(counts)])
        self.train, self.test = np.split(np.arange(len(self.truth)), [len(train)])
        shape = (1 + len(KINDS), len(self.truth), WIDTH)
        values = 0.3 * generator.normal(size=shape[1:]) + 0.1 * generator.normal(size=shape)
        values[..., 8:24] += nuisance * generator.normal(size=(*shape[:2], 16))
        for view, kind in zip(values, [None, *KINDS], strict=True):
            view[np.arange(len(view)), generator.permutation(self.truth) if kind in harmful else self.truth] += signal
        values = (values @ np.linalg.qr(generator.normal(size=(WIDTH, WIDTH)))[0]).astype(np.float16)
        encoded = Encoded("made up", PARTS, values[0], values[1:].swapaxes(0, 1))
        keys = generator.integers(256, size=(len(self.truth), 16), dtype=np.uint8)
        features = FeatureSet(keys, np.arange(len(self.truth)), [encoded])
        self.study = Study(Unlabelled(features, self.train), HeadSettings(**head), torch.device("cpu"))

    def labels(self, shots=None, rows=None):
        rows = per_class_sample(self.truth[self.train], shots, 0) if rows is None else rows
        labels = np.full(len(self.truth), UNLABELLED)
        labels[rows] = self.truth[rows]
        return labels

    def predict(self, labels, name=DEFAULT):
        return self.study.predict(name, labels, self.classes, self.test)

    def score(self, labels, name=DEFAULT):
        return balanced_accuracy(self.predict(labels, name) == self.truth[self.test], self.truth[self.test])


@pytest.mark.parametrize("shots", [1, 2, 5])
def test_act_sees_through_what_the_views_change_even_with_one_label_a_class(shots):
    world = World([100] * 4)
    scores = {name: world.score(world.labels(shots), name) for name in [*VARIANTS, PROBE]}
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


def test_the_501st_label_changes_next_to_nothing():
    world, order = World([200] * 4, signal=0.8), np.random.default_rng(0).permutation(800)
    before, after = (world.predict(world.labels(rows=order[:count])) for count in (500, 501))
    assert (before == after).mean() > 0.99


def test_the_test_images_shape_nothing():
    world, other = World([50] * 2), World([50] * 2)
    encoded = other.study.target.features.backbones[0]
    encoded.clean[other.test], encoded.views[other.test] = 0, 0
    heads = [each.study.fit(each.labels(3), each.classes).state_dict() for each in (world, other)]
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
    assert balanced_interval(correct, even) == pytest.approx(accuracy_interval(correct))


def test_the_frozen_model_stays_unless_another_is_better():
    labels = np.repeat([0, 1], [16, 4])

    def candidate(name, common, rare):
        return Candidate(name, "", np.r_[np.arange(16) < common, np.arange(4) < rare])

    frozen = candidate("adapt", 12, 3)
    assert keep_or_replace([frozen, candidate("tune", 12, 3)], [], labels) is frozen
    assert keep_or_replace([frozen, candidate("tune", 16, 1)], [], labels) is frozen
    assert keep_or_replace([frozen, candidate("tune", 13, 3)], [], labels).name == "tune"
    assert keep_or_replace([frozen], [candidate("from scratch", 13, 3)], labels) is frozen
