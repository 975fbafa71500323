"""Turn scikit-learn's X, y and sample_weight into tables, and notices into Python warnings."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any, TypeAlias, cast

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_array, column_or_1d

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded, Table, as_table
from gbdt_core.data.parse.missing import MissingValues
from gbdt_core.data.table.build import is_frame
from gbdt_core.data.table.cells import unmasked
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.model import Model

Data: TypeAlias = Any  # an array, a pandas or Polars frame or series, or plain lists and dicts
Array: TypeAlias = np.ndarray[Any, Any]


class GBDTWarning(UserWarning):
    """What the service would list under `warnings`."""


def warn(notices: Iterable[Notice]) -> None:
    """Issue each notice as a `GBDTWarning`, at the first line on the stack that is not ours."""
    for notice in notices:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
        n_ours = len(list(takewhile(lambda name: name.startswith("gbdt_core."), modules)))
        warnings.warn(notice.message, GBDTWarning, stacklevel=n_ours + 1)


def to_table(X: Data, names: Sequence[str] | None = None) -> Table:
    """Return `X` as a table. `names` are for an `X` that has none of its own."""
    return as_table(X) if _has_names(X) else as_table(_to_matrix(X), names)


def to_sparse(X: Data, absent: float) -> SparseRows:
    """Return a matrix as sparse rows. If it is dense, its zeros stay zeros."""
    matrix = csr_array(X, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return SparseRows(matrix, absent if issparse(X) else 0.0)


def to_column(y: Data, warn: bool = False) -> Array:
    """Return labels or weights as an array [row], in which masked ones are missing."""
    column: Array = column_or_1d(unmasked(y), warn=warn)
    return column


def free_name(wanted: str, taken: Sequence[str]) -> str:
    """Return the wanted name, with underscores added until it is not taken."""
    while wanted in taken:
        wanted += "_"
    return wanted


class Reader:
    """Encodes an `X` for a fitted estimator, whose class is called `owner` in error messages.

    `names` are the columns of the `X` that was fitted. `used` has the positions among them of those
    that the model reads.
    """

    def __init__(self, model: Model, names: Sequence[str], owner: str, absent: float) -> None:
        self.names = list(names)
        position = {name: i for i, name in enumerate(names)}
        self.used = np.array([position[column.name] for column in model.schema.columns], np.int64)
        self._model, self._encoder, self._owner = model, model.encoder, owner
        self._absent = np.nan if model.schema.absent_is_missing else absent
        # A matrix of numbers takes a shortcut if its rows have this shape.
        self._row_shape = (len(names),)
        self._uses_all = self.used.tolist() == list(range(len(names)))

    def encode(self, X: Data) -> Encoded:
        """Return the encoded rows of `X`, and issue any warnings about them."""
        if type(X) is np.ndarray and X.shape[1:] == self._row_shape:
            ready = self._encoder.encode_matrix(X if self._uses_all else X[:, self.used])
            if ready is not None:
                return Encoded(ready)
        if not _has_names(X):
            X = X if issparse(X) else _to_matrix(X)
            if X.shape[1] != len(self.names):
                raise GBDTError(
                    "wrong_width",
                    f"X has {X.shape[1]} features, but {self._owner} is expecting "
                    f"{len(self.names)} features as input. Pass the columns it was fitted on.",
                )
        if issparse(X):
            values = to_sparse(X, self._absent)
            schema = self._model.schema
            if schema.offset is None and all(c.type == "number" for c in schema.columns):
                missing = MissingValues(schema.missing_values).numbers
                return Encoded(cast(Floats, _blanked(values.columns(self.used), missing)))
            X = values.dense()
        rows = self._model.encode(to_table(X, self.names))
        warn(rows.warnings)
        return rows


def _blanked(values: SparseRows, missing: Sequence[float]) -> SparseRows:
    """Return sparse rows in which these numbers are missing, whether they are stored or absent."""
    if not missing:
        return values
    matrix = values.matrix.copy()
    matrix.data[np.isin(matrix.data, missing)] = np.nan
    return SparseRows(matrix, np.nan if values.absent in missing else values.absent)


def _has_names(X: Data) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.names is not None
    first = X[0] if isinstance(X, list) and X else None
    return is_frame(X) or type(X) is dict or isinstance(first, Mapping)


def _to_matrix(X: Data) -> Array:
    matrix: Array = check_array(unmasked(X), dtype=None, ensure_all_finite=False)
    return matrix
