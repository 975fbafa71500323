"""What squared and log loss need to know of the labels to find their best constant."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import BLOCK, block_sums, block_weights, compress_sums, totals


@dataclass(frozen=True)
class Moments:
    """Those of a table's parts, cut between blocks, join to exactly those of the whole."""

    sums: Floats  # [block, column]: the weight, then the weighted target or each class's weight
    low: float
    high: float

    @classmethod
    def of(cls, y: Floats, weight: Floats | None, n_outputs: int = 1) -> Self:
        weights = block_weights(len(y), weight)
        if n_outputs == 1:
            sums = block_sums(y, weight)
        else:
            cells = np.arange(len(y)) // BLOCK * n_outputs + y.astype(np.int64)
            by_class = np.bincount(cells, weight, len(weights) * n_outputs)
            sums = by_class.reshape(-1, n_outputs).astype(np.float64)
        return cls(compress_sums(np.column_stack([weights, sums])), y.min(), y.max())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        sums = np.vstack([part.sums for part in parts])
        return cls(sums, min(part.low for part in parts), max(part.high for part in parts))

    @property
    def shares(self) -> Floats:
        """Each class's share of the weight, with several outputs."""
        weight, *sums = totals(self.sums)
        return np.asarray(np.array(sums) / weight)

    @property
    def mean(self) -> float:
        """With one output. It is kept within range, so that a constant gives exactly itself."""
        return float(min(max(self.shares[0], self.low), self.high))
