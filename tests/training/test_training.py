import math

import numpy as np
import pytest
import torch
from torch import nn

from actune.data.imageset import ImageSet
from actune.data.settings import ViewSettings
from actune.data.views.feeds import clean_images
from actune.errors import ActuneError
from actune.models.settings import EncoderSettings
from actune.papers.evaluation.diagnostics import measure_bound
from actune.papers.evaluation.features import accuracy
from actune.papers.losses.registry import METHODS
from actune.papers.losses.ubgean import label_distance, view_distance
from actune.papers.pretrain import make_pretraining
from actune.papers.training.checkpoints import load_checkpoint
from actune.papers.training.initial import fit_batch_norm, whiten_first_layer
from actune.papers.training.loop import Batch, fit
from actune.papers.training.monitors import watch_collapse
from actune.papers.training.muon import orthogonalise
from actune.papers.training.optimizers import learning_rate
from actune.papers.training.settings import FinetuneSettings, PretrainSettings

from objectives import CPU, finetuning, pretraining
from samples import fashion, tiny_network


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.trains])
def test_every_method_lowers_its_loss(method, tmp_path):
    loss = {"centre_momentum": 1.0} if method == "dino" else None  # while its centre settles, its targets get harder
    history = fit(*pretraining(method, images=192, epochs=6, loss=loss), 0, tmp_path / "checkpoint.pt")
    assert history[-1]["loss"] < history[0]["loss"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: pretraining(loss={"slice_size": 16}),
        lambda: pretraining(loss={"g": "dataset", "refresh_steps": 3}),
        lambda: pretraining("byol"),
        lambda: pretraining(optimizer="muon"),
        lambda: pretraining("simsiam", precision="bfloat16"),
        lambda: finetuning("ubgean_semi", val=fashion(30, 100)),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(make, tmp_path):
    def interrupt(history):
        raise KeyboardInterrupt

    unbroken, settings = make()
    history = fit(unbroken, settings, 0, tmp_path / "unbroken.pt")
    with pytest.raises(KeyboardInterrupt):
        fit(*make(), 0, tmp_path / "broken.pt", interrupt)
    resumed, _ = make()
    assert fit(resumed, settings, 0, tmp_path / "broken.pt") == history
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("images", [2, 5, 33])
def test_a_dataset_below_the_batch_or_one_past_it_trains(images, tmp_path):
    for number, (objective, settings) in enumerate(
        [pretraining(images=images), finetuning("ubgean", fashion(images), batch_size=32)]
    ):
        before = next(objective.parameters()).clone()
        assert math.isfinite(fit(objective, settings, 0, tmp_path / f"{number}.pt")[-1]["loss"])
        assert not torch.equal(before, next(objective.parameters()))


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(tmp_path):
    objective, settings = pretraining()

    def poison(history):
        next(objective.parameters()).data.fill_(math.nan)

    with pytest.raises(ActuneError, match=r"diverged in epoch 2.*non-finite loss.*last good checkpoint"):
        fit(objective, settings, 0, tmp_path / "checkpoint.pt", poison)
    state = load_checkpoint(tmp_path / "checkpoint.pt")["objective"]
    assert all(value.isfinite().all() for value in state.values() if value is not None)


def test_collapse_is_flagged_while_training(caplog):
    assert not fit(*pretraining(), 0, monitors=[watch_collapse])[-1]["collapsing"]
    history = fit(*pretraining("haochen", loss={"weight": 0}, epochs=60, lr=0.03), 0, monitors=[watch_collapse])
    assert history[-1]["collapsing"] and "collapsing" in caplog.text


def test_a_monitor_adds_figures_and_leaves_the_weights_alone():
    (plain, settings), (watched, _) = pretraining(), pretraining()
    fit(plain, settings, 0)
    history = fit(watched, settings, 0, monitors=[lambda _, epoch, figures: {"mine": epoch + figures["loss"]}])
    assert [row["mine"] - row["loss"] for row in history] == pytest.approx([1, 2, 3])
    torch.testing.assert_close(watched.state_dict(), plain.state_dict(), atol=0, rtol=0)


def test_byols_teacher_follows_on_a_cosine():
    objective, _ = pretraining("byol")
    teacher, student = next(objective.teacher.parameters()), next(objective.student.parameters())
    for share_done, pull in [(0, 0.01), (0.5, 0.005), (1, 0)]:
        teacher.data.fill_(0), student.data.fill_(1)
        objective.after_step(share_done)
        assert teacher.mean().item() == pytest.approx(pull, abs=1e-7)


def test_the_papers_schedules():
    act = [learning_rate(PretrainSettings(), step, 195) for step in (0, 499, 950 * 195 - 1, 950 * 195, 975 * 195)]
    assert act == pytest.approx([6e-6, 3e-3, 3e-3, 6e-4, 1.2e-4])
    ubgean = [learning_rate(FinetuneSettings(lr=1), step, 10) for step in (24, 50, 525, 999)]
    assert ubgean == pytest.approx([0.5, 1, 0.5, 0], abs=1e-5)


def test_the_random_baseline_gets_the_datas_batch_norm_statistics():
    network, images = tiny_network(), fashion(128).images
    fit_batch_norm(network, nn.Identity(), images, 0)
    batch = clean_images(images, np.arange(128), CPU)
    torch.testing.assert_close(network.eval()(batch), network.train()(batch), atol=0.01, rtol=0)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = left.T @ orthogonalise(left * torch.tensor([20.0, 10, 5, 3, 2, 1]) @ right) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert values.diag().min() > 0.6 and values.diag().max() < 1.3


def test_the_whitened_first_layer_gives_uncorrelated_outputs_and_stays():
    network, images = tiny_network(), fashion(100).images
    whiten_first_layer(network, images, 0)
    first = network.backbone[0]
    outputs = nn.functional.conv2d(network.backbone.normalise(clean_images(images, np.arange(100), CPU)), first.weight)
    rows = outputs.transpose(0, 1).flatten(1)
    expected = torch.kron(torch.tensor([[1.0, -1], [-1, 1]]), torch.eye(2))
    torch.testing.assert_close(rows @ rows.T / rows.shape[1], expected, atol=0.01, rtol=0)
    assert not first.weight.requires_grad


def test_early_epochs_train_on_smaller_views(tmp_path):
    settings = PretrainSettings(
        encoder=EncoderSettings(architecture="small", width=4), epochs=3, batch_size=32, dim=8, early_size=16
    )
    objective = make_pretraining(fashion(32).images, "act", settings, ViewSettings(), 0, CPU)
    network, sides = objective.network, []
    network.backbone.register_forward_pre_hook(lambda _, inputs: sides.append(inputs[0].shape[-1]))
    fit(objective, settings, 0, tmp_path / "checkpoint.pt")
    network.eval()(torch.rand(1, 3, 16, 16))
    assert sides == [16, 16, 28, 28]


def test_ubgeans_terms_by_hand():
    clean, view = torch.tensor([[3 / 7, 4 / 7]]), torch.tensor([[[4 / 7, 3 / 7]]])
    assert label_distance(clean, torch.tensor([0])).item() == pytest.approx(1 - 3 / 5)
    assert view_distance(view, clean).item() == pytest.approx(1 - 24 / 25, abs=1e-6)


@pytest.mark.parametrize("name", ["empirical", "ubgean", "augmented"])
def test_objectives_and_their_gradients_follow_the_formulas(name):
    objective, _ = finetuning(name, views=2)
    objective.eval()
    rows, network = np.arange(6), objective.network
    total = 0
    for row, views in zip(rows, objective.feed(rows, 0).unbind(1), strict=True):
        label = objective.data.labels[row]
        p = network(clean_images(objective.data.images, rows[row : row + 1], CPU))[0].softmax(0)
        qs = network(views).softmax(1)
        label_term = 1 - p[label] / p.norm()
        consistency = sum(1 - q @ p / q.norm() / p.norm() for q in qs) / 2
        formulas = {"empirical": label_term, "ubgean": label_term + 0.3 * consistency}
        total = total + formulas.get(name, -qs[:, label].log().mean()) / 6
    loss, _ = objective(Batch(rows, 0, 0))
    torch.testing.assert_close(loss, total)
    gradients = [torch.autograd.grad(value, network.fc.weight)[0] for value in (loss, total)]
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-3)


@pytest.mark.parametrize(("name", "reads_them"), [("ubgean", False), ("ubgean_semi", True)])
def test_only_ubgean_semi_learns_from_unlabelled_images(name, reads_them):
    data = fashion(60)
    data.labels[10:] = -1
    objective, _ = finetuning(name, data)
    assert objective.examples.tolist() == list(range(10))
    before = objective(Batch(objective.examples, 0, 0))[0]
    data.images[10:] = 0
    assert (objective(Batch(objective.examples, 0, 0))[0] != before) == reads_them


def test_the_chosen_epoch_is_the_best_on_validation():
    objective, _ = finetuning("empirical", val=fashion(50))
    commonest, rarest = np.bincount(objective.val.labels).argsort()[[-1, 0]]
    for epoch, favoured in enumerate([rarest, commonest, rarest]):
        objective.network.fc.bias.data = 100.0 * torch.eye(10)[favoured]
        objective.after_epoch(epoch)
    assert objective.chosen_epoch == 2
    assert accuracy(objective.chosen, objective.val) > accuracy(objective.network, objective.val)


class Arrow(nn.Module):
    """A classifier whose probabilities point at the angle that an image's first pixel gives, in degrees."""

    width, input_size, device, fc = 2, 1, torch.device("cpu"), staticmethod(lambda logits: logits)

    def features(self, images):
        angle = torch.deg2rad(255 * images[:, 0, 0, 0])
        return torch.stack([angle.cos(), angle.sin()], 1).log()

    forward = features


def test_the_bounds_terms_by_hand():
    """The label is at 0 degrees, the clean image at 20, and its two draws of views at 50 and 80."""
    data = ImageSet(np.full((3, 1, 1, 3), 20, np.uint8), np.zeros(3, np.int64), ["a", "b"])

    def views(indices, draw):
        return torch.full((1, len(indices), 3, 1, 1), (50, 80)[draw] / 255)

    def apart(*degrees):
        return 1 - np.cos(np.radians(degrees))

    def chord(*degrees):
        return np.mean(2 * np.sin(np.radians(degrees) / 2))

    expected = {
        "clean_to_label": apart(20).mean(),
        "view_to_clean": apart(30, 60).mean(),
        "view_to_label": apart(50, 80).mean(),
        "view_to_clean_spread": apart(30, 60).std(ddof=1),
        "ubgean_terms": apart(20).mean() + apart(30, 60).mean(),
        "chord_risk": chord(50, 80),
        "chord_bound": chord(20) + chord(30, 60),
    }
    assert measure_bound(Arrow(), data, np.arange(3), views, draws=2) == pytest.approx(expected, rel=1e-4)
    assert expected["view_to_label"] > expected["ubgean_terms"]  # why the bound is checked in chord distance
