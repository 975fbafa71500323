"""Turn scikit-learn's `X`, `y` and `sample_weight` into tables and columns."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_array, column_or_1d

from gbdt_core.data import Table, as_table
from gbdt_core.data.table.build import from_sparse_rows, is_frame
from gbdt_core.data.table.series import unmasked
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError

Data: TypeAlias = Any  # an array, a pandas or Polars frame or series, or plain lists and dicts
Array: TypeAlias = np.ndarray[Any, Any]


def to_table(X: Data, names: Sequence[str] | None = None, absent: float = 0.0) -> Table:
    """Return `X` as a table. `names` are for an `X` that has none of its own.

    `absent` is what an entry that a sparse matrix leaves out stands for.
    """
    if issparse(X):
        return to_sparse_table(X, names, absent)
    return as_table(X) if has_names(X) else as_table(to_matrix(X), names)


def to_sparse_table(X: Data, names: Sequence[str] | None, absent: float) -> Table:
    """Return a matrix as a table of sparse rows, whose columns have these names if any."""
    values = to_sparse(X, absent)
    width = values.shape[1]
    if names is not None and len(names) != width:
        message = f"The matrix has {width} features, but it must have {len(names)}, as X has."
        raise GBDTError("wrong_width", message)
    table = from_sparse_rows(values, names or [f"x{j}" for j in range(width)])
    table.n_unnamed = 0 if names else width
    return table


def to_sparse(X: Data, absent: float) -> SparseRows:
    """Return a matrix as sparse rows. If it is dense, its zeros stay zeros."""
    matrix = csr_array(X, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return SparseRows(matrix, absent if issparse(X) else 0.0)


def to_matrix(X: Data) -> Array:
    """Return a dense `X` as an array [row, column], in which masked cells are missing."""
    matrix: Array = check_array(unmasked(X), dtype=None, ensure_all_finite=False)
    return matrix


def to_column(y: Data, warn: bool = False) -> Array:
    """Return labels or weights as an array [row], in which masked ones are missing."""
    column: Array = column_or_1d(unmasked(y), warn=warn)
    return column


def has_names(X: Data) -> bool:
    """Say whether `X` names its columns, as a frame, a dict or a list of records does."""
    if isinstance(X, np.ndarray):
        return X.dtype.names is not None
    first = X[0] if isinstance(X, list) and X else None
    return is_frame(X) or type(X) is dict or isinstance(first, Mapping)
