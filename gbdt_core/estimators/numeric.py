"""The short way from a matrix of numbers to the forest.

The general encoder matches categories as text and looks every cell over for warnings, which
takes longer than scoring the cells.
"""

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Column, Schema

_MOST_CODES = 100_000
_FLOAT64 = np.dtype(np.float64)


class NumericEncoder:
    """`used` says where each of the schema's columns stands among the matrix's `width`."""

    def __init__(self, schema: Schema, used: Ints, width: int) -> None:
        self._applies = not schema.offset and all(c.type != "datetime" for c in schema.columns)
        self._shape = (width,)
        self._used = None if used.tolist() == list(range(width)) else used
        tables = {j: _positions(c) for j, c in enumerate(schema.columns) if c.type == "category"}
        self._categories = np.array(list(tables), np.int64)
        self._starts = np.cumsum([0, *map(len, tables.values())], dtype=np.int64)
        self._positions = np.concatenate([np.zeros(0), *tables.values()])
        self._recodes = any(((t >= 0) & (t != np.arange(len(t)))).any() for t in tables.values())

    def encode(self, X: object) -> Floats | None:
        """None where it takes the general encoder, as for a frame, a date or an unseen code."""
        if not (self._applies and type(X) is np.ndarray and X.shape[1:] == self._shape and len(X)):
            return None
        values = X if self._used is None else X[:, self._used]
        if values.dtype is not _FLOAT64:
            if values.dtype.kind not in "fiub":
                return None
            values = np.asarray(values, np.float64)
        if not len(self._categories):
            return values
        if self._recodes or not values.flags.writeable:
            values = values.copy()
        return values if _recode(values, self._categories, self._starts, self._positions) else None


def _positions(column: Column) -> Floats:
    """For each whole number from 0, the position of the level that spells it, or -1."""
    short = (level for level in column.levels if level.isdecimal() and len(level) < 10)
    codes = [int(level) for level in short if int(level) < _MOST_CODES and level == str(int(level))]
    positions = np.full(max(codes, default=-1) + 1, -1.0)
    positions[codes] = [column.matcher.position(str(code)) for code in codes]
    return positions


@kernel
def _recode(values: Floats, categories: Ints, starts: Ints, positions: Floats) -> bool:
    """Put positions in place of the codes that differ from them. False if a code is unknown."""
    for row in range(len(values)):
        for k, column in enumerate(categories):
            code = values[row, column]
            if np.isnan(code):
                continue
            if not (0 <= code < starts[k + 1] - starts[k] and code == int(code)):
                return False
            position = positions[starts[k] + int(code)]
            if position < 0:
                return False
            if position != code:
                values[row, column] = position
    return True
