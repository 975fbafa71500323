"""Rows that come as a sparse matrix. Only a few of them are ever made dense at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from scipy.sparse import csr_array, hstack

from gbdt_core.compute.arrays import Floats, Ints

_CHUNK_CELLS = 1 << 21
_WIDE_COLUMNS = 1_000
_WIDE_CELLS = 10_000_000
_WIDE_DENSITY = 0.1


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A SciPy matrix [row, column] of float64 in CSR format, and what its absent entries mean."""

    matrix: Any
    absent: float = 0.0  # or NaN, if they are missing

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return len(self), int(self.matrix.shape[1])

    @property
    def is_wide(self) -> bool:
        """Whether the matrix is large and mostly absent, so that it should not be made dense."""
        n_rows, n_columns = self.shape
        is_large = n_columns >= _WIDE_COLUMNS or n_rows * n_columns >= _WIDE_CELLS
        return is_large and self.matrix.nnz <= _WIDE_DENSITY * n_rows * n_columns

    def __getitem__(self, rows: Ints | slice) -> Self:
        return replace(self, matrix=self.matrix[rows])

    def columns(self, positions: Ints) -> Self:
        """Return only the columns at these positions."""
        return replace(self, matrix=self.matrix[:, positions])

    def with_empty_column(self) -> Self:
        """Return the rows with one more column, all of whose entries are absent."""
        matrix = self.matrix
        shape = (len(self), self.shape[1] + 1)
        return replace(self, matrix=csr_array((matrix.data, matrix.indices, matrix.indptr), shape))

    def sketch(self, width: int) -> Floats:
        """Return a dense matrix [row, width] whose rows are equal where these rows are.

        Each of its columns is a random combination of its own share of this matrix's columns.
        """
        n_columns = self.shape[1]
        positions = np.arange(n_columns)
        weights = 1 + np.random.default_rng(0).random(n_columns)
        projection = csr_array((weights, (positions, positions % width)), (n_columns, width))
        return np.asarray((self.matrix @ projection).toarray())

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


def column_at(values: Floats | SparseRows, position: int) -> Floats:
    """Return one column [row] of dense or sparse values [row, column]."""
    if isinstance(values, SparseRows):
        return values.columns(np.array([position])).dense()[:, 0]
    return values[:, position]


def append_column(values: Floats, column: Floats) -> Floats:
    """Return values [row, column] with one more column [row]. Sparse ones stay sparse."""
    if not isinstance(values, SparseRows):
        return np.column_stack([values, column])
    rows = np.arange(len(column))
    added = csr_array((column, (rows, np.zeros_like(rows))), (len(column), 1))  # zeros too
    return cast(Floats, replace(values, matrix=hstack([values.matrix, added], "csr")))
