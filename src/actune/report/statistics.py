"""Computes means with 95% intervals over seeds, and comparisons paired by seed."""

import math
from dataclasses import dataclass

import pandas as pd
from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the interval's width; one seed gives none
    seeds: int

    @property
    def above_zero(self) -> bool:
        return self.margin is not None and self.mean - self.margin > 0

    @property
    def below_zero(self) -> bool:
        return self.margin is not None and self.mean + self.margin < 0

    @property
    def deviation(self) -> float | None:
        return None if self.margin is None else self.margin / _margin_of_one(self.seeds)


def by_seed(rows: pd.DataFrame) -> pd.Series:
    """Gives one value per seed. Draws of labels share their seed's encoder, so they are averaged, not counted."""
    return rows.groupby("seed")["value"].mean()


def estimate(values: pd.Series) -> Estimate:
    """Gives the mean with Student's t interval."""
    count = len(values)
    margin = _margin_of_one(count) * float(values.std()) if count > 1 else None
    return Estimate(float(values.mean()), margin, count)


def _margin_of_one(count: int) -> float:
    """Gives the interval's half-width for a standard deviation of 1."""
    return float(stdtrit(count - 1, 0.975)) / math.sqrt(count)


def difference(first: pd.Series, second: pd.Series) -> Estimate:
    """Estimates `first` less `second`, over the seeds that both have."""
    return estimate((first - second).dropna())


def leads(candidate: pd.Series, rivals: list[pd.Series]) -> bool:
    """Says whether it is ahead of every rival. Since all comparisons must hold, none needs a correction."""
    return bool(rivals) and all(difference(candidate, rival).above_zero for rival in rivals)
