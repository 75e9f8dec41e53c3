"""Checks the GPU path against the CPU, benchmarks it, and trains ResNet-18 with ACT for some minutes.

It needs no Snakemake, DVC or MLflow. The same command with the same --out goes on where it stopped.
"""

import argparse
import json
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from actune.data.imageset import open_split
from actune.data.settings import DataSettings, ViewSettings
from actune.devices import tune_process
from actune.errors import ActuneError
from actune.models.network import Network
from actune.models.settings import EncoderSettings
from actune.training.loop import fit
from actune.training.pretraining import make_pretraining
from actune.training.settings import PretrainSettings
from benchmarks import cifar, training
from benchmarks.measuring import CORES, compare, hardware, heading, isolated, rates_in_turns, show

# Of the loss, and of the gradient's length. ReLUs that rounding flips move the gradient more than the loss.
TOLERANCES = {"float32": (1e-3, 5e-2), "auto": (5e-2, 5e-1)}


def first_step(settings: PretrainSettings, device: str) -> tuple[float, torch.Tensor]:
    torch.backends.cudnn.allow_tf32 = False
    trainer = training.make_trainer("act", settings, device, images=2 * settings.batch_size)
    trainer.step()
    loss = float(trainer.sums["loss"])
    gradient = torch.cat([parameter.grad.flatten().cpu() for parameter in trainer.objective.parameters()])  # type: ignore[union-attr]
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("error")
        trainer.step()  # raises if anything in it makes the host wait
    return loss, gradient


def check(settings: PretrainSettings, device: str) -> None:
    heading(f"{device} against the CPU", "Loss differs by", "Gradient differs by")
    loss, gradient = isolated(first_step, settings, "cpu")
    for precision, (loss_tolerance, gradient_tolerance) in TOLERANCES.items():
        its_loss, its_gradient = isolated(first_step, settings.model_copy(update={"precision": precision}), device)
        gaps = abs(its_loss / loss - 1), float((its_gradient - gradient).norm() / gradient.norm())
        show(f"precision: {precision}", *(f"{gap:.1e}" for gap in gaps))
        if not (gaps[0] < loss_tolerance and gaps[1] < gradient_tolerance):
            sys.exit(f"Error: {device} and the CPU disagree.")


def benchmark(settings: PretrainSettings, device: str, modes: list[str]) -> tuple[str, float]:
    """The fastest way to compile, and its rate."""
    heading("Views trained on a second", "actune", "Peer", "Its rate", "Ratio")
    rates = {}
    for mode in modes:
        ours = partial(training.ours, "act", settings.model_copy(update={"compile": mode}), device)
        rates[mode], baseline = rates_in_turns(
            ours, partial(training.conventional_act, settings, device), device=device
        )
        compare(f"compile: {mode}", rates[mode], "conventional", baseline)
    return max(rates.items(), key=lambda item: item[1])


def train(settings: PretrainSettings, dataset: Path, out: Path, device: str, minutes: float) -> None:
    tune_process(CORES)
    torch.manual_seed(0)
    images, test = open_split(dataset, "train"), open_split(dataset, "test")
    network = Network(settings.encoder, 32).place(torch.device(device))
    objective = make_pretraining(network, "act", settings, images.images, ViewSettings(), 0)
    timer = threading.Timer(60 * minutes, os.kill, (os.getpid(), signal.SIGINT))
    timer.daemon = True
    with suppress(KeyboardInterrupt):
        timer.start()
        fit(objective, settings, 0, out / "checkpoint.pt")
        timer.cancel()
    timer.cancel()
    print(f"\n5-NN test accuracy: {cifar.knn_score(network, images, test):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True, help="of training, in this call")
    parser.add_argument("--epochs", type=int, help="of the whole run, set by its first call; by default, what fits")
    parser.add_argument("--data", type=Path, help=cifar.HELP)
    parser.add_argument("--out", type=Path, default=Path(".actune/gpu"))
    parser.add_argument(
        "--compile", nargs="+", choices=["none", "kernels", "graphs"], default=["none", "kernels", "graphs"]
    )
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with a tiny encoder")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    device, settings = "cuda", PretrainSettings()
    if arguments.rehearse:
        device, settings = "cpu", PretrainSettings(encoder=EncoderSettings(architecture="small", width=4), views=2)
        arguments.out /= "rehearsal"
    elif not torch.cuda.is_available():
        sys.exit("Error: torch finds no GPU. --rehearse runs the same steps on the CPU.")

    print(hardware())
    dataset, plan = cifar.prepare(arguments.data, DataSettings(), arguments.out / "data"), arguments.out / "plan.json"
    if not plan.exists():
        check(settings, device)
        mode, rate = benchmark(settings, device, arguments.compile)
        fitting = int(0.8 * 60 * arguments.minutes * rate / settings.views / len(open_split(dataset, "train")))
        plan.write_text(json.dumps({"epochs": arguments.epochs or max(1, fitting), "compile": mode}))
    train(settings.model_copy(update=json.loads(plan.read_text())), dataset, arguments.out, device, arguments.minutes)


if __name__ == "__main__":
    try:
        main()
    except ActuneError as error:
        sys.exit(f"Error: {error}")
