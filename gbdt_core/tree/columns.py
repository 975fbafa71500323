"""The rows' bins, feature by feature, in one of two storages: dense or sparse."""

from typing import NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Bytes, Ints, RowNumbers
from gbdt_core.compute.jit import kernel


class Columns(NamedTuple):
    """The bins of all features, which kernels read through `load_column`.

    Sparse storage lists only the rows that a sparse matrix stores. All others are in their
    feature's common bin, and `dense` is then a buffer [1, row] that one thread may use.
    """

    dense: Bytes  # [feature, row]
    starts: Ints  # [feature + 1], into `rows` and `bins`; empty in dense storage
    rows: RowNumbers
    bins: Bytes
    common_bins: Bytes  # [feature]

    @classmethod
    def of_dense(cls, bins: Bytes) -> Self:
        """Return the dense storage of bins [feature, row]."""
        none = np.zeros(0, np.uint8)
        return cls(bins, np.zeros(0, np.int64), np.zeros(0, np.uint32), none, none)

    @property
    def is_sparse(self) -> bool:
        """Whether it is the sparse storage."""
        return len(self.starts) > 0

    @property
    def n_rows(self) -> int:
        """How many rows there are."""
        return int(self.dense.shape[1])

    def for_another_thread(self) -> Self:
        """Return the same bins, with a buffer of their own if they need one."""
        return self._replace(dense=self.dense.copy()) if self.is_sparse else self


@kernel
def load_column(columns: Columns, feature: int) -> int:
    """Return the row of `columns.dense` that holds a feature's bins, until the next call."""
    if len(columns.starts) == 0:
        return feature
    column = columns.dense[0]
    common = columns.common_bins[feature]
    for row in range(len(column)):
        column[row] = common
    for at in range(columns.starts[feature], columns.starts[feature + 1]):
        column[columns.rows[at]] = columns.bins[at]
    return 0
