"""Rows that come as a sparse matrix. Only a few of them are ever made dense at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints

_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A SciPy matrix [row, column] of float64 in CSR format, and what its absent entries mean."""

    matrix: Any
    absent: float = 0.0  # or NaN, if they are missing

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, rows: Ints | slice) -> Self:
        return replace(self, matrix=self.matrix[rows])

    def columns(self, positions: Ints) -> Self:
        """Return only the columns at these positions."""
        return replace(self, matrix=self.matrix[:, positions])

    def dense(self, rows: Ints | slice = slice(None)) -> Floats:
        """Return some rows, or all, as a dense matrix [row, column]."""
        entries = self.matrix[rows].tocoo()
        values = np.full(entries.shape, self.absent)
        values[entries.row, entries.col] = entries.data
        return values

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield all rows in order, as dense chunks of bounded size, each with its positions."""
        step = max(32, _CHUNK_CELLS // max(self.matrix.shape[1], 1))
        for start in range(0, len(self), step):
            yield slice(start, start + step), self.dense(slice(start, start + step))
