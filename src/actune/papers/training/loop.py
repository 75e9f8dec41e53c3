"""The one training loop serves pretraining and fine-tuning alike."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from actune.devices import autocast, choose_dtype, describe_device, keep_freed_memory
from actune.errors import ActuneError
from actune.models.model import Model
from actune.papers.training import distributed
from actune.papers.training.checkpoints import load_checkpoint, save_checkpoint
from actune.papers.training.compiling import Compiler
from actune.papers.training.continuing import Finished, moments_of, restore
from actune.papers.training.guards import deferred_stop, explained_lack_of_memory, not_finite
from actune.papers.training.monitors import Monitor
from actune.papers.training.objectives.base import Batch, Objective
from actune.papers.training.optimizers import learning_rate, make_optimizer, parameter_groups
from actune.papers.training.recomputing import recomputing_pass
from actune.papers.training.settings import FitSettings
from actune.progress import log, progress

History = list[dict[str, float]]  # a row per epoch
GPU_STEPS_BETWEEN_CHECKS = 50  # reading the loss makes the host wait for the device
SECONDS_BETWEEN_CHECKPOINTS = 600  # within a long epoch
SECONDS_BETWEEN_LARGE_CHECKPOINTS = 30  # at least, since an epoch may take little longer than saving one
LARGE_PARAMETERS = 5_000_000
FIRST_LOSS_SCALE = 2**16


class Trainer:
    """Holds an objective with its optimiser and its progress. All randomness derives from seed, epoch and step."""

    def __init__(self, objective: Objective, settings: FitSettings, seed: int) -> None:
        self.objective, self.settings, self.seed = objective, settings, seed
        # An epoch leaves out the few images that do not fill a batch; the next leaves out others.
        self.batch_size = min(settings.batch_size, len(objective.examples))
        if self.batch_size < max(2, distributed.size()):
            raise ActuneError(
                f"Training needs at least 2 images, and one for each of its `processes`; a batch has {self.batch_size}."
            )
        self.batches = min(settings.accumulate, len(objective.examples) // self.batch_size)  # of one step
        self.steps_per_epoch = len(objective.examples) // (self.batches * self.batch_size)
        self.total = settings.epochs * self.steps_per_epoch
        self.device = next(objective.parameters()).device
        self.dtype = choose_dtype(settings.precision, self.device)
        networks = [module for module in objective.modules() if isinstance(module, Model)]
        for network in networks:
            network.training_pass = recomputing_pass if settings.activation_checkpointing else plain_pass
        if settings.activation_checkpointing:
            keep_freed_memory(2**22)
        self.compiler = Compiler(settings.compile)
        objective.use_compiler(self.compiler)
        self.forward = distributed.together(objective, [network.backbone for network in networks])
        self.optimizer = make_optimizer(parameter_groups(objective, settings), settings, self.compiler)
        self.scaler = torch.GradScaler(self.device.type, FIRST_LOSS_SCALE, enabled=self.dtype == torch.float16)
        self.steps_done = 0
        self.sums: dict[str, Tensor] = {}  # over this epoch's batches
        self.history: History = []
        self.earlier_epochs = 0  # of a run that this one continues
        self._order: np.ndarray | None = None

    def go_on_from(self, finished: Finished) -> None:
        """Continues a finished run with a schedule of its own. Its epochs, and so its views, follow that run's."""
        if not restore(finished, self.objective, self.optimizer, self.settings.optimizer):
            log.warning(
                "the run that this one continues kept no state of %s, which starts anew", self.settings.optimizer
            )
        self.history, self.earlier_epochs = list(finished.history), len(finished.history)

    def finished(self) -> Finished:
        weights = {name: value for name, value in self.objective.state_dict().items() if isinstance(value, Tensor)}
        return Finished(self.history, weights, moments_of(self.optimizer, self.settings.optimizer))

    def step(self) -> None:
        """Makes one update. Nothing here makes the host wait for the device."""
        step = self.steps_done
        overall = step + self.earlier_epochs * self.steps_per_epoch
        epoch, position = divmod(overall, self.steps_per_epoch)
        if self._order is None or not position:
            self._order = np.random.default_rng([self.seed, epoch]).permutation(self.objective.examples)
            self.objective.train()
        batches = [
            Batch(
                self._order[(position * self.batches + number) * self.batch_size :][: self.batch_size],
                epoch,
                overall * self.batches + number,
            )
            for number in range(self.batches)
        ]
        for group in self.optimizer.param_groups:
            group["lr"] = group.get("rate", 1) * learning_rate(self.settings, step, self.steps_per_epoch)
        self.compiler.run_step(lambda: self._update(batches))
        self.steps_done += 1
        self.objective.after_step(self.steps_done / self.total)

    def _update(self, batches: list[Batch]) -> None:
        self.optimizer.zero_grad()
        sums = self.sums
        for batch in batches:
            torch.default_generator.manual_seed(
                int(np.random.SeedSequence([self.seed, batch.step]).generate_state(1)[0])
            )
            with distributed.sharing_gradients(self.forward, now=batch is batches[-1]):
                with autocast(self.device, self.dtype):
                    loss, scalars = self.forward(batch)
                self.scaler.scale(loss / len(batches) if len(batches) > 1 else loss).backward()
            sums = {name: sums.get(name, 0) + value.detach() for name, value in {"loss": loss, **scalars}.items()}
        if self.settings.clip_gradient:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.objective.parameters(), self.settings.clip_gradient)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.sums = sums

    @property
    def rate(self) -> float:
        """Gives the last step's learning rate, before any group's own factor."""
        return learning_rate(self.settings, max(0, self.steps_done - 1), self.steps_per_epoch)

    def end_epoch(self, monitors: Sequence[Monitor] = ()) -> None:
        epoch = len(self.history)
        row = {name: float(value) / (self.steps_per_epoch * self.batches) for name, value in self.sums.items()}
        row |= self.objective.after_epoch(epoch)
        for monitor in monitors:
            row |= monitor(self.objective, epoch + 1, row)
        if self.scaler.is_enabled():
            row["loss_scale"] = scale = self.scaler.get_scale()
            if scale < (self.history[-1].get("loss_scale", 0) if self.history else FIRST_LOSS_SCALE):
                log.warning("float16 gradients overflowed: those steps were skipped, and the loss scale is %g", scale)
        epochs = self.earlier_epochs + self.settings.epochs
        log.info("epoch %d/%d: %s", epoch + 1, epochs, ", ".join(f"{n} {v:.4g}" for n, v in row.items()))
        self.history.append({"epoch": epoch + 1, **row, "lr": self.rate})
        self.sums = {}

    def require_finite(self, checkpoint: Path | None, weights_too: bool) -> None:
        state = [*self.objective.named_parameters(), *self.objective.named_buffers()] if weights_too else []
        broken = not_finite(self.sums | dict(state))
        if weights_too and self.scaler.get_scale() < 2**-10:  # every step is being skipped
            broken.append("float16 gradients")
        if broken:
            saved = checkpoint and checkpoint.exists()
            kept = f"The last good checkpoint is {checkpoint}." if saved else "No checkpoint was saved."
            raise ActuneError(
                f"Training diverged in epoch {len(self.history) + 1}, at learning rate "
                f"{self.rate:.3g}: non-finite {', '.join(broken[:3])}. "
                f"Lower `lr`, lengthen the warm-up, or set `precision: float32`. {kept}"
            )

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in ("objective", "optimizer", "scaler")}
        return parts | {"steps_done": self.steps_done, "sums": self.sums, "history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # A job may resume on another kind of device, and only some have a fused optimiser or a loss scale.
        for saved, group in zip(state["optimizer"]["param_groups"], self.optimizer.param_groups, strict=True):
            saved["fused"] = group.get("fused")
        for name in ("objective", "optimizer", "scaler"):
            if state[name]:
                getattr(self, name).load_state_dict(state[name])
        self.steps_done, self.history = state["steps_done"], state["history"]
        self.sums = {name: value.to(self.device) for name, value in state["sums"].items()}


def plain_pass(backbone: torch.nn.Module, images: Tensor) -> Tensor:
    return backbone(images)


def fit(
    objective: Objective,
    settings: FitSettings,
    seed: int,
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
    monitors: Sequence[Monitor] = (),
    *,
    continues: Finished | None = None,
    on_end: Callable[[Finished], None] | None = None,
) -> History:
    """Trains `objective`, from `checkpoint` if that exists. SIGTERM or Ctrl-C saves it and raises KeyboardInterrupt."""
    trainer = Trainer(objective, settings, seed)
    log.info("training on %s, in %s", describe_device(trainer.device), str(trainer.dtype).removeprefix("torch."))
    if continues:
        trainer.go_on_from(continues)
    if state := checkpoint and load_checkpoint(checkpoint):
        trainer.load_state_dict(state)
        log.info("resuming after epoch %d, at step %d of %d", len(trainer.history), trainer.steps_done, trainer.total)
        on_epoch(trainer.history)
    del state

    saved_at, on_cpu = time.monotonic(), trainer.device.type == "cpu"
    large = sum(parameter.numel() for parameter in objective.parameters()) > LARGE_PARAMETERS
    pause_between_epochs = SECONDS_BETWEEN_LARGE_CHECKPOINTS if large else 0
    with (
        deferred_stop() as stop,
        explained_lack_of_memory(),
        progress("training", trainer.total, trainer.steps_done) as advance,
    ):
        while trainer.steps_done < trainer.total:
            trainer.step()
            advance(1)
            stopping = distributed.anyone(stop.is_set())
            ends_epoch = trainer.steps_done % trainer.steps_per_epoch == 0
            pause = pause_between_epochs if ends_epoch else SECONDS_BETWEEN_CHECKPOINTS
            saving = stopping or trainer.steps_done == trainer.total or time.monotonic() - saved_at >= pause
            if saving or ends_epoch or on_cpu or trainer.steps_done % GPU_STEPS_BETWEEN_CHECKS == 0:
                trainer.require_finite(checkpoint, weights_too=saving or ends_epoch)
            if ends_epoch:
                trainer.end_epoch(monitors)
            if saving:
                if checkpoint and distributed.rank() == 0:
                    save_checkpoint(trainer.state_dict(), checkpoint)
                saved_at = time.monotonic()
            if stopping:
                distributed.anyone(True)  # nobody leaves before the checkpoint is written
                if checkpoint:
                    log.warning("stopped and saved at step %d; the same command resumes", trainer.steps_done)
                raise KeyboardInterrupt
            if ends_epoch:
                on_epoch(trainer.history)
        if distributed.anyone(stop.is_set()):
            raise KeyboardInterrupt
    if on_end:
        on_end(trainer.finished())
    return trainer.history
