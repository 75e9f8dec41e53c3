"""DINO, views of several sizes, and what a transformer's training needs."""

import numpy as np
import pytest
import torch

import actune
from actune.data.settings import ViewSettings
from actune.data.whole_pictures import WholePictures
from actune.errors import ActuneError
from actune.papers.losses.registry import METHODS
from actune.papers.pretrain import make_pretraining
from actune.papers.training.loop import Trainer
from actune.papers.training.objectives.base import Objective
from actune.papers.training.settings import FitSettings, PretrainSettings
from actune.plugins import load_plugins

from helpers import build
from samples import picture

PICTURES = [picture(seed, (30 + seed, 28)) for seed in range(24)]
VIT = {"architecture": "timm/test_vit", "options": {"patch_size": 4, "depth": 2, "dynamic_img_size": True}}
PLUG_IN = """
import torch
from lightly.loss import DINOLoss

import actune


@actune.register_loss("theirs", views=2, teacher_momentum=0.9, prototypes=16, extra_views=[{"count": 3, "size": 0.5}])
class Theirs(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.loss = DINOLoss(16)

    def forward(self, scores, targets):
        assert (len(scores), len(targets), targets.requires_grad) == (5, 2, False)
        return self.loss(list(targets), list(scores))
"""


def dino(**changes):
    small = {"encoder": VIT, "hidden_dim": 16, "dim": 8, "prototypes": 12, "batch_size": 4, "epochs": 2}
    small |= {"extra_views": [{"count": 3, "size": 8}, {"size": 12, "greyscale": 1.0}]}
    settings = PretrainSettings.model_validate(METHODS["dino"].recipe | small | changes)
    images = WholePictures(PICTURES.__getitem__, range(len(PICTURES)), 16)
    return Trainer(make_pretraining(images, "dino", settings, ViewSettings(), 0, torch.device("cpu")), settings, 0)


def test_dinos_loss_and_gradient_are_lightlys_as_its_centre_moves():
    from lightly.loss import DINOLoss

    ours, theirs = actune.make_loss("dino").double(), DINOLoss(32, 0.04, 0.04).double()
    for _ in range(3):
        student, teacher = torch.randn(6, 10, 32).double().requires_grad_(), torch.randn(2, 10, 32).double()
        losses = ours(student, teacher), theirs(list(teacher), list(student))
        torch.testing.assert_close(*losses)
        torch.testing.assert_close(*(torch.autograd.grad(loss, student) for loss in losses))


def test_views_differ_in_size_and_recipe():
    full, small, grey = dino().objective.feed.by_size(np.arange(24), 0)
    assert [tuple(each.shape) for each in (full, small, grey)] == [
        (2, 24, 3, 16, 16),
        (3, 24, 3, 8, 8),
        (1, 24, 3, 12, 12),
    ]
    assert grey.std(2).max() < 1e-6 < small.std(2).max() and not torch.allclose(small[0], small[1])
    white = torch.full((1, 8, 8, 3), 204, dtype=torch.uint8)
    assert actune.make_views(white, views=1, seed=0, epoch=0, jitter=0.0, solarise=1.0).max() == pytest.approx(
        0.2, abs=1e-3
    )


def test_dino_on_whole_pictures_resumes_to_the_same_weights():
    unbroken, broken, resumed = (dino(accumulate=2, layer_decay=0.5) for _ in range(3))
    start = unbroken.objective.teachers_prototypes.weight.clone()
    for trainer, steps in ((unbroken, 4), (broken, 2)):
        for _ in range(steps):
            trainer.step()
    resumed.load_state_dict(broken.state_dict())
    resumed.step()
    resumed.step()
    torch.testing.assert_close(resumed.objective.state_dict(), unbroken.objective.state_dict(), rtol=0, atol=0)
    assert not torch.equal(unbroken.objective.teachers_prototypes.weight, start) and unbroken.steps_per_epoch == 3


def test_rates_fall_with_depth_and_biases_keep_their_size():
    trainer = dino(layer_decay=0.5)
    groups = {weight: group for group in trainer.optimizer.param_groups for weight in group["params"]}
    weights = dict(trainer.objective.network.backbone.network.named_parameters())
    names = ["pos_embed", "patch_embed.proj.weight", "blocks.0.attn.qkv.weight", "blocks.1.norm1.weight", "norm.bias"]
    found = [(groups[weights[name]]["rate"], groups[weights[name]]["weight_decay"]) for name in names]
    assert found == [(0.125, 0), (0.125, 0.04), (0.25, 0.04), (0.5, 0), (1, 0)]
    assert groups[trainer.objective.prototypes.weight]["rate"] == 1


class Mean(Objective):
    def __init__(self):
        super().__init__()
        self.examples, self.weight = np.arange(8), torch.nn.Parameter(torch.zeros(()))

    def forward(self, batch):
        return self.weight * batch.indices.mean(), {}


@pytest.mark.parametrize(("clip", "moved"), [(None, -3.5), (2.0, -2)])
def test_accumulated_batches_make_one_update_which_is_then_clipped(clip, moved):
    plain = {"optimizer": "sgd", "lr": 1.0, "weight_decay": 0.0, "schedule": "constant", "warmup_steps": 0}
    trainer = Trainer(Mean(), FitSettings(batch_size=2, accumulate=4, clip_gradient=clip, **plain), 0)
    trainer.step()
    assert trainer.objective.weight.item() == pytest.approx(moved) and trainer.steps_per_epoch == 1


def test_a_transformer_of_one_size_says_what_it_needs():
    with pytest.raises(ActuneError, match="dynamic_img_size"):
        dino(encoder=VIT | {"options": {"patch_size": 4, "dynamic_img_size": False}})


def test_dino_and_a_plug_in_with_a_teacher_train_with_multi_crop_in_the_smoke_test(configure, tmp_path):
    (tmp_path / "teacher.py").write_text(PLUG_IN)
    configure(
        {"methods": ["dino", "theirs"], "plugins": ["teacher.py"], "finetune.objectives": [], "pretrain.prototypes": 16}
    )
    try:
        table = (build() / "frozen.md").read_text()
    finally:
        load_plugins([])
    assert "| dino" in table and "| theirs" in table
