"""Warn of numbers that lie far outside their training range, as one in another unit does."""

from collections.abc import Collection, Sequence

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.matrix import flatten, gather
from gbdt_core.compute.rounding import rounded_outwards
from gbdt_core.data import Column, Encoded, Table

_BLOCK_ROWS = 256


class RangeCheck:
    """Warns of numbers that lie outside their training range by more than that range is wide.

    Whoever may predict reads the warning. So it quotes no figure, and its bounds are rounded, since
    exact ones could be found by trial. The `open_ended` columns have no bounds.
    """

    def __init__(self, columns: Sequence[Column], open_ended: Collection[str] = ()) -> None:
        self._columns = columns
        self._low = np.full(len(columns), -np.inf)
        self._high = np.full(len(columns), np.inf)
        for j, column in enumerate(columns):
            if column.name in open_ended:
                continue
            if column.type == "number" and column.low is not None and column.high is not None:
                low, high = rounded_outwards(column.low, column.high)
                margin = (high - low) or abs(high)
                self._low[j] = low - margin
                self._high[j] = high + margin

    def flag(self, table: Table, rows: Encoded) -> None:
        """Add the warning `out_of_range` to the encoded `rows` of a table, where it applies."""
        if not _any_outside(*flatten(rows.values), len(rows.values), self._low, self._high):
            return
        values = rows.values[:, : len(self._columns)]
        is_far = (values < self._low) | (values > self._high)
        message = (
            "the number is far outside the training range, and counts as the nearer end of it. "
            "Check the unit."
        )
        for j in np.flatnonzero(is_far.any(axis=0)).tolist():
            far_rows = np.flatnonzero(is_far[:, j])
            rows.flag(table, "out_of_range", self._columns[j].name, far_rows, message)


def warm_up() -> None:
    """Compile the kernel, or load it from the cache."""
    RangeCheck([Column("x", "number")]).flag(Table(["x"], 1), Encoded(np.zeros((1, 1))))


@kernel
def _any_outside(
    flat: Floats, row_step: int, column_step: int, n_rows: int, low: Floats, high: Floats
) -> bool:
    numbers = on_stack(_BLOCK_ROWS, np.float64)
    for first in range(0, n_rows, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, n_rows - first)
        for j in range(len(low)):
            gather(flat, first * row_step + j * column_step, row_step, numbers[:size])
            n_outside = 0
            for i in range(size):
                n_outside += (numbers[i] < low[j]) | (numbers[i] > high[j])
            if n_outside:
                return True
    return False
