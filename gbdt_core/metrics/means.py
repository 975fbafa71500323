"""Weighted means and rates of some rows, with their 95% intervals."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from gbdt_core.compute.arrays import Floats, Ints

Z_95 = 1.959964  # 95% of a normal distribution lies within this many standard deviations

_LARGEST = 1e150  # the square of a greater value would overflow


class Estimate(NamedTuple):
    """A mean and its interval. Each is None if there are too few rows, or it overflows."""

    value: float | None
    interval: list[float] | None


class RowValues(NamedTuple):
    """The `values` [row] whose mean is a figure. A row that does not count has a weight of 0."""

    values: Floats
    weights: Floats
    is_rate: bool = False  # whether the values say if something happened

    def take(self, rows: Ints) -> Self:
        """Return those of the rows at these positions."""
        return self._replace(values=self.values[rows], weights=self.weights[rows])

    def estimate(self) -> Estimate:
        """Return the mean, with Wilson's interval if it is a rate, and else with Student's."""
        n_rows = np.count_nonzero(self.weights)
        if not n_rows or not np.abs(self.values).max() < _LARGEST:
            return Estimate(None, None)
        shares = self.weights / self.weights.sum()
        mean = float((shares * self.values).sum())
        if self.is_rate:
            # Unequal weights tell as much as this many equal ones, by Kish's rule.
            return Estimate(mean, _wilson_interval(mean, 1 / float((shares**2).sum())))
        if n_rows == 1:
            return Estimate(mean, None)
        variance = ((shares * (self.values - mean)) ** 2).sum() * n_rows / (n_rows - 1)
        margin = float(stdtrit(n_rows - 1, 0.975) * math.sqrt(variance))
        return Estimate(mean, [mean - margin, mean + margin])


def _wilson_interval(rate: float, n_rows: float) -> list[float]:
    """Return an interval that stays within 0 and 1, and has a width even at a rate of 0."""
    added = Z_95**2 / n_rows
    centre = (rate + added / 2) / (1 + added)
    margin = math.sqrt(max(rate * (1 - rate), 0) * added + added**2 / 4) / (1 + added)
    return [max(centre - margin, 0.0), min(centre + margin, 1.0)]
