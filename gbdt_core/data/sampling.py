"""Draw a sample of weighted rows that stands for the whole table.

This is priority sampling (Duffield, Lund and Thorup 2007). A row's priority is its weight over a
random number, and the rows of the highest priorities are kept. So heavy rows are not missed however
few they are, and the partitions of a table can each find their own candidates.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints


class Candidates(NamedTuple):
    """Rows that may be drawn, in the table's order. Each field is [row]."""

    rows: Ints  # their positions in the table
    weight: Floats
    draws: Floats  # uniform in (0, 1], and decided by the position alone

    @classmethod
    def of(cls, weight: Floats, greatest: float, start: int = 0) -> Self:
        """Return all the rows from the position `start`, given their `weight` [row].

        Weights become shares of the table's `greatest`, in single precision, so that it makes no
        difference how they were scaled before.
        """
        weight = (weight / greatest).astype(np.float32).astype(np.float64)
        bits = np.random.PCG64(0).advance(start)
        draws = 1 - np.random.Generator(bits).random(len(weight))
        return cls(start + np.arange(len(weight)), weight, draws)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the candidates of neighbouring partitions, given theirs in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def best(self, most: int) -> Self:
        """Return only the `most` rows of the highest priorities."""
        if len(self.rows) <= most:
            return self
        kept = np.sort(np.argpartition(self.weight / self.draws, -most)[-most:])
        return type(self)(self.rows[kept], self.weight[kept], self.draws[kept])

    def sample(self, most: int) -> tuple[Ints, Floats]:
        """Return the rising positions of up to `most` rows, and the weight that each stands for."""
        if len(self.rows) <= most:
            return self.rows, self.weight
        rows, weight, draws = self.best(most + 1)
        last = np.argmin(weight / draws)
        # A row lighter than the cut-off was kept by luck, and stands for those that were not.
        return np.delete(rows, last), np.delete(
            np.maximum(weight, weight[last] / draws[last]), last
        )


def resample(rows: Ints, weight: Floats, n_rows: int) -> Ints:
    """Return so many of the `rows`, each about as often as its share of the `weight` [row] says."""
    ends = weight.cumsum()
    steps = (np.arange(n_rows) + np.random.default_rng(0).random(n_rows)) / n_rows
    return np.asarray(rows[np.searchsorted(ends, steps * ends[-1])])


def whole_weights(weight: Floats | None, n_rows: int, n_in_table: int) -> Ints:
    """Return weights [row] with a mean of 1 in fixed point, in which any sum of them is exact."""
    unit = 2 ** (52 - n_in_table.bit_length())
    return np.asarray(np.rint((np.ones(n_rows) if weight is None else weight) * unit), np.int64)
