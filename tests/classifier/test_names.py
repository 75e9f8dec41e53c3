"""The classes' names as evidence, and the trial that decides on the backbone for them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import actune
from actune.classifier.fitter import DEFAULT, NO_NAMES
from actune.classifier.settings import OnBackbones
from actune.classifier.texts import in_words
from actune.classifier.trial import TRIED, encode_with_chosen
from actune.classifier.validation import Validation
from actune.data.catalogue import Catalogue
from actune.data.features import Shards, Store
from actune.errors import ActuneError

from backbones import COLOURS, CPU, colour_clip, main_features, opened, save_transformer, stored
from samples import picture
from worlds import World

ANIMALS, NONE = ["ant", "bee", "cat", "dog"], np.zeros(0, int)


def named(catalogue, names):
    return replace(catalogue, about=catalogue.about._replace(named=dict.fromkeys(names, "")))


def accuracy(world, catalogue, name=DEFAULT):
    return 100 * (world.fitter.predict(name, catalogue, world.test) == world.truth[world.test]).mean()


def test_true_names_help_one_label_a_class_and_wrong_ones_get_no_weight():
    world = World([100] * 4, signal=0.5).with_names(ANIMALS)
    true = world.labelled(world.labels(1))
    assert accuracy(world, true) > accuracy(world, true, NO_NAMES) + 5
    wrong = true.relabelled(true.labels, [*ANIMALS[1:], ANIMALS[0]])
    assert world.fitter.names_used(wrong).weight == 0 and accuracy(world, wrong) == accuracy(world, true, NO_NAMES)


def test_without_labels_the_images_improve_on_the_names_and_there_is_no_estimate():
    world = World([100] * 4).with_names(ANIMALS, noise=0.25)
    catalogue = named(world.labelled(world.labels(rows=NONE)), ANIMALS)
    templates = world.fitter.case(catalogue).templates[:-1].numpy()
    alone = (world.fitter.target.features.beside_texts(world.test) @ templates.T).argmax(1)
    assert accuracy(world, catalogue) > 100 * (alone == world.truth[world.test]).mean() + 5
    assert Validation(world.fitter, catalogue).judged().estimate() is None


def test_a_class_with_only_a_name_is_found_beside_classes_with_labels():
    world = World([100] * 4).with_names(ANIMALS)
    catalogue = named(world.labelled(world.labels(rows=np.r_[:5, 100:105, 200:205])), ["dog"])
    predicted, is_dog = world.fitter.predict(DEFAULT, catalogue, world.test), world.truth[world.test] == 3
    assert (predicted[is_dog] == 3).mean() > 0.9 and (predicted[~is_dog] == 3).mean() < 0.05
    assert Validation(world.fitter, catalogue).judged().estimate().images == 15


def test_a_named_class_that_no_image_shows_is_not_made_up():
    world = World([200, 0]).with_names(ANIMALS[:2], noise=0.1)
    catalogue = named(world.labelled(world.labels(rows=NONE)), ANIMALS[:2])
    assert (world.fitter.predict(DEFAULT, catalogue, world.train) == 0).mean() > 0.97


def test_each_fold_weighs_the_names_by_its_own_labels(monkeypatch):
    world, judged_by = World([30] * 4).with_names(ANIMALS), []
    monkeypatch.setattr("actune.classifier.learner.weigh_names", lambda case, _: judged_by.append(len(case.rows)) or 1)
    Validation(world.fitter, world.labelled(world.labels(5)), repeats=1).judged()
    assert judged_by == [16] * 5


@pytest.mark.parametrize(
    ("name", "words"), [("001.Black_footed_Albatross", "black footed albatross"), ("SeaLake", "sea lake"), ("7", "7")]
)
def test_a_name_is_spelt_as_a_person_would(name, words):
    assert in_words(name) == words


@pytest.mark.parametrize("for_names", [False, True])
@torch.no_grad()
def test_the_backbone_embeds_as_its_library_does_and_is_stored_without_its_text_tower(for_names):
    kept, images = stored(opened(colour_clip(), for_names=for_names)), torch.rand(2, 3, 16, 16)
    backbone, whole = kept.build(), transformers.AutoModel.from_pretrained(colour_clip())
    theirs = whole.get_image_features(backbone.normalise(images)).pooler_output
    torch.testing.assert_close(main_features(backbone, images), torch.nn.functional.normalize(theirs))
    assert (len(backbone.parts) == 1) == for_names and b"text_model" not in kept.file.read_bytes()


@pytest.fixture
def backbones(tmp_path):
    return [str(save_transformer(tmp_path / "tiny")), {"name": str(colour_clip()), "for_names": True}]


@pytest.mark.parametrize(
    ("classes", "labelled", "kept", "tried"),
    [
        (COLOURS, 3, [(False, False), (True, False)], 90),
        (COLOURS, 60, [(True, False)], 90),
        (["green", "blue", "red"], 60, [(False, True)], TRIED),
        (["0", "1", "2"], 60, [(False, True)], 0),
    ],
    ids=["helpful", "enough alone", "wrong", "no words"],
)
def test_the_trial_encodes_all_images_only_where_the_names_help(tmp_path, backbones, classes, labelled, kept, tried):
    images = np.stack([picture(number, (16, 16), number % 3) for number in range(90)])
    catalogue = Catalogue.of(images, np.arange(90) % 3, classes).only(np.arange(labelled))
    stores = encode_with_chosen(catalogue, OnBackbones(backbones=backbones), CPU, home := tmp_path / "stores")
    assert [(store.for_names, store.viewed) for store in stores] == kept
    for_names = [store for store in map(Store.open, home.iterdir()) if store.reads_names]
    assert sum((Shards(store, "clean", catalogue.keys).places >= 0).sum() for store in for_names) == tried


def test_the_classifier_needs_no_labels_if_its_classes_are_named_or_described(tmp_path, backbones):
    images, fresh = ([picture(start + n, tint=n % 3) for n in range(30)] for start in (0, 100))
    classes = {"hot": "red", "green": None, "blue": None}
    classifier = actune.Classifier(backbones=backbones, classes=classes).fit(images)
    assert classifier.predict(fresh).tolist() == list(classes) * 10 and classifier.estimate_ is None
    with pytest.raises(ActuneError, match="'blue' has no label, and no backbone reads names"):
        classifier.set_params(backbones=backbones[:1]).fit(images)
    with pytest.raises(ActuneError, match="'2' has no label, and its name says nothing"):
        actune.Classifier(backbones=backbones, classes=["2"]).fit(images[:2], ["red", "green"])
    with pytest.raises(ActuneError, match="needs a model like CLIP"):
        actune.Classifier(backbones=[backbones[0], {"name": backbones[0], "for_names": True}]).fit(images, COLOURS * 10)
