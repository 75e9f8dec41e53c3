"""Defines the settings of each loss, which are its class's arguments."""

from typing import Annotated, Literal

from pydantic import Field

from actune.errors import ActuneError
from actune.schema import Added, Count, NonNegative, Positive, Probability, Settings

SliceSize = Annotated[int, Field(ge=2)]


class LossSettings(Settings):
    @property
    def reads_pairs(self) -> bool:
        """Says whether the loss needs the pair cache."""
        return False

    def check(self, dim: int, batch_size: int) -> None:
        """Raises an error if the loss cannot work on such batches of embeddings."""


class ActPlainSettings(LossSettings):
    weight: NonNegative = 5e-2  # of the regulariser
    g: Literal["batch", "split", "dataset"] = "batch"  # where the adversary's G is estimated
    refresh_steps: Count = 10  # between estimates, with `g: dataset`

    @property
    def reads_pairs(self) -> bool:
        return self.g == "dataset"

    def check(self, dim: int, batch_size: int) -> None:
        if self.g == "split" and batch_size < 4:
            raise ActuneError("loss.g 'split' needs a batch_size of at least 4.")


class ActSettings(ActPlainSettings):
    weight: NonNegative = 5e-3
    slice_size: SliceSize = 128  # images that are whitened together

    def check(self, dim: int, batch_size: int) -> None:
        _check_slices(self.slice_size, dim, batch_size)
        super().check(dim, batch_size)


class WhiteningMseSettings(LossSettings):
    slice_size: SliceSize = 128
    shuffles: Annotated[Count, Added(meant=1)] = 1  # into slices; the loss is their mean

    def check(self, dim: int, batch_size: int) -> None:
        _check_slices(self.slice_size, dim, batch_size)


class SimClrSettings(LossSettings):
    temperature: Positive = 0.5


class BarlowTwinsSettings(LossSettings):
    weight: NonNegative = 5e-3  # of the terms off the diagonal


class VicRegSettings(LossSettings):
    invariance: NonNegative = 25
    variance: NonNegative = 25
    covariance: NonNegative = 1


class HaoChenSettings(LossSettings):
    weight: NonNegative = 1  # of the regulariser


class DinoSettings(LossSettings):
    temperature: Positive = 0.1
    teacher_temperature: Positive = 0.04
    centre_momentum: Probability = 0.9


class UbgeanSettings(LossSettings):
    beta: NonNegative = 0.3  # the weight of the consistency term


def _check_slices(slice_size: int, dim: int, batch_size: int) -> None:
    if slice_size <= dim:
        raise ActuneError(
            f"loss.slice_size is {slice_size}, no larger than the embedding (dim {dim}), so whitening would be "
            f"singular. The least that works is {dim + 1}; the paper's choice is {2 * dim}."
        )
    if slice_size > batch_size:
        raise ActuneError(
            f"batch_size is {batch_size}, smaller than loss.slice_size. The least that works is {slice_size}."
        )
