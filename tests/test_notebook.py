"""The Python interface for researchers."""

import re

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

import actune
from actune.data.views.pixels import apply_matrices, resampling_matrix

from helpers import REPOSITORY
from samples import fashion

TRAIN, TEST = fashion(256), fashion(100, 256)
PAIRS = (TRAIN.images, TRAIN.labels), (TEST.images, TEST.labels)


def test_the_manuals_lines_train_and_score():
    code = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/research.md").read_text(), re.DOTALL)[-1]
    names = dict(zip(["images", "labels", "test_images", "test_labels"], [*PAIRS[0], *PAIRS[1]], strict=True))
    exec(code, names)
    scores = names["scores"].set_index("protocol")["value"]
    assert list(scores.index) == ["linear", "knn", "template"] and scores.min() > 35
    assert len(names["encoder"].history) == 10 and actune.__version__[0].isdigit()


def test_ones_own_loss_trains_ones_own_module():
    module = nn.Sequential(nn.Flatten(), nn.Linear(3 * 28 * 28, 16))
    before = module[1].weight.detach().clone()
    encoder = actune.pretrain(
        TRAIN.images,
        lambda views: (views[0] - views[1]).square().mean(),
        encoder=module,
        epochs=4,
        batch_size=64,
        warmup_steps=0,
    )
    assert encoder.history["loss"].iloc[-1] < encoder.history["loss"].iloc[0] / 2
    assert not torch.equal(module[1].weight, before) and encoder(torch.rand(2, 3, 28, 28)).shape == (2, 16)


def test_a_vision_transformer_of_timms_trains_from_scratch():
    encoder = {"architecture": "timm/vit_tiny_patch16_224", "options": {"patch_size": 7, "depth": 1}}
    trained = actune.pretrain(TRAIN.images, encoder=encoder, epochs=1, views=2, batch_size=128)
    assert trained(torch.rand(2, 3, 28, 28)).shape == (2, 192)


def test_k_and_the_weighted_vote_agree_with_scikit_learn():
    torch.manual_seed(0)
    encoder = actune.pretrain(TRAIN.images, "random", encoder={"architecture": "small", "width": 4})
    scores = actune.probe(encoder, *PAIRS, protocols=["knn", "weighted_knn"], k=9, weighted_k=30, top5=True)
    scores = scores.set_index(["protocol", "metric"])["value"]
    train, test = (encoder(torch.from_numpy(each.images).permute(0, 3, 1, 2) / 255).detach() for each in (TRAIN, TEST))
    theirs = {
        "knn": KNeighborsClassifier(9),
        "weighted_knn": KNeighborsClassifier(30, metric="cosine", weights=lambda distance: np.exp(-distance / 0.1)),
    }
    for name, classifier in theirs.items():
        assert scores[name, "top1"] == pytest.approx(100 * classifier.fit(train, TRAIN.labels).score(test, TEST.labels))
    likeliest = np.argsort(-theirs["weighted_knn"].predict_proba(test), kind="stable")[:, :5]
    assert scores["weighted_knn", "top5"] == pytest.approx((likeliest == TEST.labels[:, None]).sum())


def test_with_indices_a_view_does_not_depend_on_its_batch():
    images, draw = torch.from_numpy(TRAIN.images[:8]), {"views": 2, "seed": 0, "epoch": 3, "crop_area": (0.5, 1.0)}
    whole = actune.make_views(images, **draw)
    torch.testing.assert_close(actune.make_views(images[4:], indices=torch.arange(4, 8), **draw), whole[:, 4:])
    assert not torch.allclose(actune.make_views(images[4:], **draw), whole[:, 4:])
    with pytest.raises(ValueError, match="one for each image"):
        actune.make_views(images, indices=[0], **draw)


@pytest.mark.parametrize("side", [8, 40])
def test_the_bicubic_crop_is_pillows(side):
    image = torch.rand(1, 1, 28, 28)
    matrix = resampling_matrix(torch.tensor([3.0]), torch.tensor([20.0]), 28, side, cubic=True)
    theirs = Image.fromarray(image[0, 0].numpy()).crop((3, 3, 23, 23)).resize((side, side), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(apply_matrices(image, matrix, matrix)[0, 0], theirs, atol=1e-5)


def test_ubgeans_loss_leaves_unlabelled_images_to_the_consistency_term():
    logits = torch.tensor([[[50.0, 0], [50, 0]], [[50, 0], [0, 50]]])
    assert actune.make_loss("ubgean", beta=0.5)(logits, torch.tensor([0, -1])).item() == pytest.approx(0.25)
    assert actune.make_loss("ubgean", beta=0.5)(logits, torch.tensor([0, 1])).item() == pytest.approx(0.75)
