"""The one training loop, for pretraining and fine-tuning alike."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from actune.devices import autocast, choose_dtype
from actune.errors import ActuneError
from actune.progress import log, progress
from actune.training.checkpoints import load_checkpoint, save_checkpoint
from actune.training.optimizers import learning_rate, make_optimizer
from actune.training.settings import FitSettings

History = list[dict[str, float]]  # a row per epoch
GPU_STEPS_BETWEEN_CHECKS = 50  # reading the loss makes the host wait for the device


@dataclass(frozen=True)
class Batch:
    indices: np.ndarray
    epoch: int
    step: int


class Objective(nn.Module):
    """From a batch to a loss and named scalars. Its state_dict holds all that it needs to resume."""

    examples: np.ndarray  # the indices of the images in an epoch

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        raise NotImplementedError

    def after_step(self, share_done: float) -> None:
        """Called after each update of the weights."""

    def after_epoch(self, epoch: int) -> dict[str, float]:
        """Further figures for the epoch's row."""
        return {}


def fit(
    objective: Objective,
    settings: FitSettings,
    seed: int,
    checkpoint: Path,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> History:
    """Trains `objective`, from `checkpoint` if that exists. All randomness derives from seed, epoch and step."""
    if len(objective.examples) < 2:
        raise ActuneError(f"Training needs at least 2 images, and there are {len(objective.examples)}.")
    device = next(objective.parameters()).device
    dtype = choose_dtype(settings.precision, device)
    optimizer = make_optimizer(objective.parameters(), settings)
    scaler = torch.GradScaler(device.type, enabled=dtype == torch.float16)
    parts = {"objective": objective, "optimizer": optimizer, "scaler": scaler}
    history: History = []
    if state := load_checkpoint(checkpoint):
        for name, part in parts.items():
            part.load_state_dict(state[name])  # type: ignore[attr-defined]
        history = state["history"]
        log.info("resuming after epoch %d", len(history))
        on_epoch(history)

    # An epoch leaves out the few images that do not fill a batch; the next leaves out others.
    batch_size = min(settings.batch_size, len(objective.examples))
    steps = len(objective.examples) // batch_size
    total = settings.epochs * steps
    with progress("training", total, len(history) * steps) as advance:
        for epoch in range(len(history), settings.epochs):
            objective.train()
            order = np.random.default_rng([seed, epoch]).permutation(objective.examples)
            sums: dict[str, Tensor] = {}
            for step, indices in enumerate(order[: steps * batch_size].reshape(steps, -1), epoch * steps):
                torch.default_generator.manual_seed(int(np.random.SeedSequence([seed, step]).generate_state(1)[0]))
                rate = optimizer.param_groups[0]["lr"] = learning_rate(settings, step, steps)
                with autocast(device, dtype):
                    loss, scalars = objective(Batch(indices, epoch, step))
                optimizer.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                objective.after_step((step + 1) / total)
                sums = {name: sums.get(name, 0) + value.detach() for name, value in {"loss": loss, **scalars}.items()}
                if device.type == "cpu" or step % GPU_STEPS_BETWEEN_CHECKS == 0:
                    _require_finite(sums, epoch, rate, checkpoint)
                advance(1)

            _require_finite(
                sums | dict(objective.named_parameters()) | dict(objective.named_buffers()), epoch, rate, checkpoint
            )
            row = {name: float(value) / steps for name, value in sums.items()} | objective.after_epoch(epoch)
            history.append({"epoch": epoch + 1, **row, "lr": rate})
            save_checkpoint({"history": history} | {n: p.state_dict() for n, p in parts.items()}, checkpoint)  # type: ignore[attr-defined]
            log.info("epoch %d/%d: %s", epoch + 1, settings.epochs, ", ".join(f"{n} {v:.4g}" for n, v in row.items()))
            on_epoch(history)
    return history


def _require_finite(values: dict[str, Tensor], epoch: int, rate: float, checkpoint: Path) -> None:
    if broken := [name for name, value in values.items() if not value.isfinite().all()]:
        kept = f"The last good checkpoint, of epoch {epoch}, is {checkpoint}." if epoch else "No epoch had finished."
        raise ActuneError(
            f"Training diverged in epoch {epoch + 1}, at learning rate {rate:.3g}: non-finite {', '.join(broken[:3])}. "
            f"Lower `lr`, lengthen the warm-up, or set `precision: float32`. {kept}"
        )
