"""Sums of floats that do not depend on which thread or machine held which rows.

Rows are added up in fixed blocks, and the blocks' sums are then added exactly.
"""

import math

import numpy as np

from gbdt_core.compute.arrays import Floats

BLOCK = 8192


def block_sums(values: Floats, weight: Floats | None = None) -> Floats:
    weighted = values if weight is None else values * weight
    return np.add.reduceat(weighted, np.arange(0, len(values), BLOCK), dtype=np.float64)


def block_weights(n_rows: int, weight: Floats | None) -> Floats:
    if weight is not None:
        return block_sums(weight)
    return np.minimum(n_rows - np.arange(0.0, n_rows, BLOCK), BLOCK)


def totals(sums: Floats) -> list[float]:
    """The total of each column of `sums[block, column]`."""
    return list(map(_total, sums.T.tolist()))


def mean(values: Floats, weight: Floats | None = None) -> float:
    above, below = block_sums(values, weight), block_weights(len(values), weight)
    return _total(above.tolist()) / _total(below.tolist())


def compress_sums(sums: Floats) -> Floats:
    """A few rows that can stand in for `sums[block, column]`: each column's exact sum is kept."""
    kept = np.array([totals(sums)])
    while np.isfinite(kept).all() and any(rest := totals(np.vstack([sums, -kept]))):
        kept = np.vstack([kept, rest])
    return kept


def _total(numbers: list[float]) -> float:
    try:
        return math.fsum(numbers)
    except (OverflowError, ValueError):  # it is infinite or undefined, so need not be exact
        return sum(numbers)
