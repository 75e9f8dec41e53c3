import json
import math
from pathlib import Path

import pytest
import torch

import actune
from actune.errors import ActuneError
from actune.papers.losses.registry import METHODS
from actune.papers.losses.whitening import whiten_slices

# One input, and what the authors' and lightly's implementations make of it.
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
LOSSES = [name for name, method in METHODS.items() if method.trains]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("views", [2, 4])
@pytest.mark.parametrize("name", REFERENCE["expected"])
def test_value_and_gradient_match_the_reference(name, views, dtype):
    embeddings = torch.tensor(REFERENCE["embeddings"], dtype=dtype)[:views].requires_grad_()
    loss = actune.make_loss(name)(embeddings)
    loss.backward()
    expected = REFERENCE["expected"][name][f"first_{views}_views"]
    assert loss.item() == pytest.approx(expected["loss"], rel=1e-5)
    assert embeddings.grad.norm().item() == pytest.approx(expected["gradient_norm"], rel=1e-5)


def test_vicreg_is_the_same_when_the_embedding_is_wider_than_the_batch():
    embeddings = torch.randn(2, 5, 9, dtype=torch.float64)
    expected = sum((view.T.cov() - view.var(0).diag()).square().sum() / 9 for view in embeddings)
    torch.testing.assert_close(actune.make_loss("vicreg", invariance=0, variance=0)(embeddings), expected)


def at_angles(*views):
    return torch.tensor([[[3 * math.cos(math.radians(a)), 3 * math.sin(math.radians(a))] for a in v] for v in views])


@pytest.mark.parametrize(("name", "expected"), [("simsiam", -0.125), ("byol", 1.75)])
def test_siamese_losses_by_hand(name, expected):
    # The first view's predictions stand at 60 and 90 degrees to the second's targets; the second's at 0 and 180
    # to the first's. The mean cosine is (0.5 + 0 + 1 - 1) / 4.
    predictions, targets = at_angles([0, 0], [10, 10]).requires_grad_(), at_angles([10, 190], [60, 90]).requires_grad_()
    loss = actune.make_loss(name)(predictions, targets)
    loss.backward()
    assert loss.item() == pytest.approx(expected, abs=1e-6)
    assert targets.grad is None and predictions.grad.norm() > 0


def test_split_gives_the_population_gradient_and_batch_does_not():
    dim, batch, trials = 3, 4, 4000
    population = torch.randn(1, 40, dim, dtype=torch.float64) + 0.4 * torch.randn(2, 40, dim, dtype=torch.float64)
    weight = (torch.eye(dim) + 0.3 * torch.randn(dim, dim)).double().requires_grad_()

    # The population risk is written out here, apart from the code under test.
    a, b = (dim**0.5 * view / view.norm(dim=1, keepdim=True) for view in population @ weight)
    risk = (a - b).square().sum(1).mean() + 0.5 * (a.T @ b / len(a) - torch.eye(dim)).square().sum()
    (truth,) = torch.autograd.grad(risk, weight)

    def largest_error_in_standard_errors(g):
        loss = actune.make_loss("act_plain", weight=1.0, g=g)
        batches = torch.randint(40, (trials, batch))
        samples = torch.stack([torch.autograd.grad(loss(population[:, rows] @ weight), weight)[0] for rows in batches])
        return ((samples.mean(0) - truth) / samples.std(0) * trials**0.5).abs().max()

    assert largest_error_in_standard_errors("split") < 3.5
    assert largest_error_in_standard_errors("batch") > 7


def test_g_from_the_dataset_is_held_and_saved():
    embeddings, other = torch.randn(2, 2, 32, 4)
    loss = actune.make_loss("act_plain", g="dataset")
    with pytest.raises(ActuneError, match="refresh"):
        loss(embeddings)
    loss.refresh(embeddings.split([12, 20], dim=1))
    torch.testing.assert_close(loss(embeddings), actune.make_loss("act_plain")(embeddings))
    restored = actune.make_loss("act_plain", g="dataset")
    restored.load_state_dict(loss.state_dict())
    assert restored(other) == loss(other) != actune.make_loss("act_plain")(other)


def test_each_slice_is_white_and_views_share_their_slices():
    embeddings = (torch.randn(1, 50, 4) @ torch.randn(4, 4)).double().repeat(2, 1, 1)
    whitened, singular = whiten_slices(embeddings, 16)
    assert singular == 0 and torch.equal(whitened[0], whitened[1])
    for part in whitened[0].split([16, 16, 18]):
        torch.testing.assert_close(part.T.cov(), torch.eye(4).double())


@pytest.mark.parametrize("name", ["act", "wmse"])
def test_slices_are_drawn_at_random_and_alike_for_all_views(name):
    loss, embeddings = actune.make_loss(name, slice_size=8), torch.randn(2, 32, 4)
    assert loss(embeddings) != loss(embeddings)
    same_views = embeddings[:1].repeat(2, 1, 1)
    value = loss(same_views)
    assert loss.terms.get("alignment", value) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_losses_stay_in_float32_and_survive_degenerate_batches(name):
    loss, half = actune.make_loss(name), torch.randn(2, 32, 8).bfloat16()
    with torch.autocast("cpu"):
        mixed = loss(half)
    exact = actune.make_loss(name)(half.float())  # a new one, since a call moves DINO's centre
    assert mixed.dtype == torch.float32 and mixed.item() == pytest.approx(exact.item(), rel=1e-5)
    for embeddings in (torch.randn(2, 3, 8), torch.ones(2, 32, 8)):
        assert torch.autograd.grad(loss(embeddings.requires_grad_()), embeddings)[0].isfinite().all()


def test_bad_names_settings_and_shapes_are_explained():
    with pytest.raises(ActuneError, match="Did you mean 'simclr'"):
        actune.make_loss("simclear")
    with pytest.raises(ActuneError, match="Did you mean 'temperature'"):
        actune.make_loss("simclr", temp=0.1)
    with pytest.raises(ActuneError, match="at least 2 views"):
        actune.make_loss("act")(torch.randn(32, 8))
