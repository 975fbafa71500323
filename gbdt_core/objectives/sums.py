"""Sums over rows, from which base values and class weights follow.

The sums of a table's partitions join to those of the whole, so no machine needs all the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import BLOCK, block_sums, block_weights, compress_sums, totals
from gbdt_core.data import Targets


@dataclass(frozen=True)
class LabelSums:
    """The weighted sum of the labels, or the weight of each class, with the labels' range."""

    sums: Floats  # [block, column]: the weight, then the weighted labels or each class's weight
    low: float
    high: float

    @classmethod
    def of(cls, targets: Targets, n_classes: int = 1) -> Self:
        """Sum the labels or, with several classes, the weight of each."""
        labels, weight = targets.labels, targets.weight
        weights = block_weights(len(labels), weight)
        if n_classes == 1:
            sums = block_sums(labels, weight)
        else:
            cells = np.arange(len(labels)) // BLOCK * n_classes + labels.astype(np.int64)
            by_class = np.bincount(cells, weight, len(weights) * n_classes)
            sums = by_class.reshape(-1, n_classes).astype(np.float64)
        return cls(compress_sums(np.column_stack([weights, sums])), labels.min(), labels.max())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Add up the sums of partitions. The result is exact if they were cut between blocks."""
        sums = np.vstack([part.sums for part in parts])
        return cls(sums, min(part.low for part in parts), max(part.high for part in parts))

    @property
    def shares(self) -> Floats:
        """Each class's share of the weight."""
        weight, *sums = totals(self.sums)
        return np.asarray(np.array(sums) / weight)

    @property
    def mean(self) -> float:
        """The mean label. It is kept within range, so that a constant gives exactly itself."""
        return float(min(max(self.shares[0], self.low), self.high))
