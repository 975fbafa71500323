"""Encode the `X` that a fitted estimator is asked about."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.sparse import issparse

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded
from gbdt_core.data.parse.missing import MissingValues
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.notices import warn
from gbdt_core.estimators.tables import Data, has_names, to_matrix, to_sparse, to_table
from gbdt_core.model import Model


class Reader:
    """Encodes an `X` for a fitted estimator, whose class is called `owner` in error messages.

    `names` are the columns of the `X` that was fitted. `used` has the positions among them of those
    that the model reads.
    """

    def __init__(self, model: Model, names: Sequence[str], owner: str) -> None:
        self.names = list(names)
        position = {name: i for i, name in enumerate(names)}
        self.used = np.array([position[column.name] for column in model.schema.columns], np.int64)
        self._model = model
        self._encoder = model.encoder
        self._owner = owner
        self._absent = np.nan if model.schema.absent_is_missing else 0.0
        self._row_shape = (len(names),)  # a matrix of numbers with such rows takes a shortcut
        self._uses_all = self.used.tolist() == list(range(len(names)))

    def encode(self, X: Data) -> Encoded:
        """Return the encoded rows of `X`, and issue any warnings about them."""
        if type(X) is np.ndarray and X.shape[1:] == self._row_shape:
            ready = self._encoder.encode_matrix(X if self._uses_all else X[:, self.used])
            if ready is not None:
                return Encoded(ready)
        if issparse(X):
            self._check_width(X)
            if self._reads_only_numbers():
                return Encoded(cast(Floats, self._sparse_values(X)))
        elif not has_names(X):
            X = to_matrix(X)
            self._check_width(X)
        rows = self._model.encode(to_table(X, self.names, self._absent), keep_sparse=True)
        warn(rows.warnings)
        return rows

    def _check_width(self, X: Data) -> None:
        if X.shape[1] != len(self.names):
            raise GBDTError(
                "wrong_width",
                f"X has {X.shape[1]} features, but {self._owner} is expecting "
                f"{len(self.names)} features as input. Pass the columns it was fitted on.",
            )

    def _reads_only_numbers(self) -> bool:
        schema = self._model.schema
        return schema.offset is None and all(column.type == "number" for column in schema.columns)

    def _sparse_values(self, X: Data) -> SparseRows:
        """Return the model's columns of a sparse matrix, with NaN for its `missing_values`."""
        values = to_sparse(X, self._absent).columns(self.used)
        missing = MissingValues(self._model.schema.missing_values).numbers
        if not missing:
            return values
        matrix = values.matrix.copy()
        matrix.data[np.isin(matrix.data, missing)] = np.nan
        return SparseRows(matrix, np.nan if values.absent in missing else values.absent)
