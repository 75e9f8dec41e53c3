"""Nothing is encoded twice."""

import numpy as np
import pytest

from actune.classifier import encode as procedure
from actune.classifier.encode import encode
from actune.data.features import Features

from backbones import CPU, EXACT, features_of, new_store, opened, save_transformer, unlabelled
from samples import picture

IMAGES = np.stack([picture(seed, (20, 20)) for seed in range(30)])
ALL, PASSES = unlabelled(IMAGES), 4  # of an image: clean, and three views
FEW = EXACT.model_copy(update={"view_images": 8})


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return opened(save_transformer(tmp_path_factory.mktemp("tiny")))


def contents(store):
    return {file: (file.stat().st_ino, file.read_bytes()) for file in store.folder.rglob("*.npy")}


def test_new_images_cost_only_their_own_encoding_and_old_shards_stay(tiny):
    order, store = np.random.default_rng(0).permutation(30), new_store(tiny)
    assert encode(unlabelled(IMAGES[:20]), [store], EXACT, CPU) == 20 * PASSES
    before, shuffled = contents(store), unlabelled(IMAGES[order])
    assert encode(shuffled, [store], EXACT, CPU) == 10 * PASSES and before.items() < contents(store).items()
    grown = Features([store], shuffled).with_views(np.arange(30))
    np.testing.assert_allclose(grown, features_of(ALL, tiny).with_views(order), atol=5e-3)


def test_views_go_to_a_bounded_sample_which_a_new_image_changes_by_itself_at_most(tiny):
    store = new_store(tiny)
    assert encode(unlabelled(IMAGES[1:]), [store], FEW, CPU) == 29 + 8 * (PASSES - 1)
    assert encode(ALL, [store], FEW, CPU) in (1, PASSES)


def test_every_labelled_image_gets_views(tiny):
    encode(ALL, [store := new_store(tiny)], FEW, CPU)
    rows, labels = np.setdiff1d(np.arange(30), ALL.sample(8))[:5], ALL.labels.copy()
    labels[rows] = 0
    assert encode(ALL.relabelled(labels, ["a"]), [store], FEW, CPU) == 5 * (PASSES - 1)
    assert set(np.flatnonzero(Features([store], ALL).has_views)) == {*rows, *ALL.sample(8)}


def test_shards_in_any_order_give_the_files_of_one_job(tiny):
    apart, together = new_store(tiny), new_store(tiny)
    passes = [encode(ALL, [apart], EXACT, CPU, only=(number, 3)) for number in (3, 1, 2)]
    assert all(passes) and sum(passes) == encode(ALL, [together], EXACT, CPU, shard_images=10) == 30 * PASSES
    first, second = (sorted(content for _, content in contents(store).values()) for store in (apart, together))
    assert first == second and len(first) == 3 * 2 * 2


def test_an_interrupted_encoding_resumes(tiny, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(procedure, "render_kind", interrupt)
        encode(ALL, [store := new_store(tiny)], EXACT, CPU)
    assert encode(ALL, [store], EXACT, CPU) == 30 * (PASSES - 1)
