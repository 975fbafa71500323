"""Sums of floats that do not depend on which thread or machine held which rows.

Rows are added up in fixed blocks, and the blocks' sums are then added exactly.
"""

import math

import numpy as np

from gbdt_core.compute.arrays import Floats

BLOCK = 8192


def block_sums(values: Floats, weight: Floats | None = None) -> Floats:
    """Return the weighted sums [block] of `values` [row], in blocks of `BLOCK` rows."""
    weighted = values if weight is None else values * weight
    return np.add.reduceat(weighted, np.arange(0, len(values), BLOCK), dtype=np.float64)


def block_weights(n_rows: int, weight: Floats | None) -> Floats:
    """Return the sums [block] of `weight` [row], or without a weight each block's row count."""
    if weight is not None:
        return block_sums(weight)
    return np.minimum(n_rows - np.arange(0.0, n_rows, BLOCK), BLOCK)


def totals(sums: Floats) -> list[float]:
    """Return the correctly rounded total of each column of `sums` [block, column]."""
    return list(map(_total, sums.T.tolist()))


def mean(values: Floats, weight: Floats | None = None) -> float:
    """Return the mean of `values` [row], weighted by `weight` [row] if given."""
    above = block_sums(values, weight)
    below = block_weights(len(values), weight)
    return _total(above.tolist()) / _total(below.tolist())


def compress_sums(sums: Floats) -> Floats:
    """Return a few rows whose columns have exactly the same totals as `sums` [block, column].

    The first row holds the rounded totals, and each further row what rounding has left over.
    """
    kept = np.array([totals(sums)])
    while np.isfinite(kept).all() and any(rest := totals(np.vstack([sums, -kept]))):
        kept = np.vstack([kept, rest])
    return kept


def _total(numbers: list[float]) -> float:
    try:
        return math.fsum(numbers)
    except (OverflowError, ValueError):  # it is infinite or undefined, so need not be exact
        return sum(numbers)
