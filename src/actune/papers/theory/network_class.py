"""Trains the norm-constrained network of the theory inside its class and, with a head, outside it."""

from collections.abc import Iterator

import numpy as np
import torch

from actune.data.views.feeds import clean_images
from actune.data.whole_pictures import Squares
from actune.models.settings import EncoderSettings
from actune.papers.theory.bench import ERROR, Bench, Measured
from actune.papers.training.objectives.pretraining import Pretraining

WIDTH, DIM = 4, 32  # the encoder has eight features for each of its width
WEIGHT = 0.5  # chosen on held-out training images, where the usual 0.05 had 11 points more error
SLOPE_IMAGES = 64
SLOPE = "steepest slope of f"


def measure(bench: Bench, lipschitz: float) -> Iterator[Measured]:
    encoder = EncoderSettings(architecture="norm_constrained", width=WIDTH, lipschitz=lipschitz)
    recipe = {
        "encoder": encoder,
        "dim": DIM,
        "loss": {"weight": WEIGHT},
        "whiten_first_layer": False,
        "early_size": None,
    }
    for series, layers in {"no head": 0, "with a head": 2}.items():
        trained = bench.train("act_plain", head_layers=layers, **recipe)
        yield Measured(ERROR, series, bench.errors(trained, "act_plain", bench.source, [])[None])
        yield Measured(SLOPE, series, steepest_slope(trained, bench.source["test"].images))


def steepest_slope(trained: Pretraining, images: Squares) -> float:
    """Measures the slope in the maximum norm at some `images`: the largest sum of one output's absolute gradients."""
    network = trained.network
    inputs = network.resize(
        clean_images(images, np.arange(min(SLOPE_IMAGES, len(images))), network.device)
    ).requires_grad_()
    outputs = trained.student(inputs).sum(0)
    gradients = (torch.autograd.grad(output, inputs, retain_graph=True)[0] for output in outputs)
    return max(float(gradient.flatten(1).abs().sum(1).max()) for gradient in gradients)
