"""The arguments of `fit`, and the backend that holds them as a training's tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gbdt_core.backends.base import Backend
from gbdt_core.backends.local import LocalBackend
from gbdt_core.backends.sparse import SparseBackend, SparseTable
from gbdt_core.data import Table
from gbdt_core.data.table.cells import unmasked
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.tables import Array, Data, free_name, to_column, to_sparse, to_table

_ROLES = ("weight", "offset", "group", "event")


class Rows(NamedTuple):
    """A table `X`, its labels, and any further arrays [row], each named as its option is."""

    X: Data
    y: Data
    weight: Data = None
    offset: Data = None
    group: Data = None
    event: Data = None

    @classmethod
    def of_tuple(cls, given: Sequence[Data] | None, *needed: str) -> "Rows | None":
        """Read the argument `validation`: X, y, the `needed` arrays, and perhaps the weights."""
        if given is None:
            return None
        names = ["X", "y", *needed, "weight"]
        if len(given) not in (len(names) - 1, len(names)):
            parts = ", ".join(names[:-1])
            message = (
                f"validation must be ({parts}) or ({parts}, sample_weight). Give one such tuple."
            )
            raise GBDTError("invalid_option", message)
        return cls(**dict(zip(names, given, strict=False)))

    def features(self, names: Sequence[str] | None = None) -> Table:
        """Return `X` as a table. That of a sparse matrix has its shape, but no cells."""
        if not issparse(self.X):
            return to_table(self.X, names)
        n_rows, width = self.X.shape
        return Table([f"x{j}" for j in range(width)], n_rows, n_unnamed=width)

    def labels(self, warn: bool = False) -> Array:
        """Return `y` as an array [row], or [row, target] if it has several columns."""
        y = self.y.toarray() if issparse(self.y) else self.y
        if y is not None and np.asarray(y).ndim == 2 and np.asarray(y).shape[1] > 1:
            return np.asarray(unmasked(y))
        return to_column(y, warn=warn)

    def roles(self, names: Sequence[str], labels: Array, held_out: "Rows | None") -> dict[str, Any]:
        """Return the options that name the targets and the further arrays, apart from `names`."""
        if labels.ndim == 2:
            own = getattr(self.y, "columns", [f"target_{k}" for k in range(labels.shape[1])])
            roles: dict[str, Any] = {"targets": [free_name(str(each), names) for each in own]}
        else:
            is_series = not hasattr(self.y, "chunks")  # a Dask array's name is only its key
            roles = {
                "target": free_name(
                    str((is_series and getattr(self.y, "name", None)) or "target"), names
                )
            }
        taken = [*names, *roles.get("targets", [roles.get("target")])]
        given = (
            role
            for role in _ROLES
            for rows in (self, held_out)
            if getattr(rows, role, None) is not None
        )
        return roles | {role: free_name(role, taken) for role in given}

    def table(self, features: Table, labels: Array, roles: dict[str, Any]) -> Table:
        """Return the features with the labels and the further arrays as the columns in `roles`."""
        targets = roles.get("targets") or [roles["target"]]
        if labels.size != len(labels) * len(targets):
            raise GBDTError("invalid_table", f"y must have {len(targets)} columns, as in training.")
        for name, column in zip(targets, np.atleast_2d(labels.T), strict=True):
            features = features.with_column(name, column)
        for role in filter(roles.__contains__, _ROLES):
            default = np.full(features.n_rows, float(role == "weight"))
            array = getattr(self, role)
            features = features.with_column(
                roles[role], default if array is None else to_column(array)
            )
        return features

    def backend(
        self,
        features: Table,
        labels: Array,
        roles: dict[str, Any],
        held_out: "Rows | None",
        absent: float,
        n_threads: int,
    ) -> Backend:
        """Return the backend for these rows, given the results of the other methods."""
        names = features.names
        if not issparse(self.X):
            if held_out and issparse(held_out.X):
                held_out = held_out._replace(X=to_sparse(held_out.X, absent).dense())
            other = held_out and held_out.table(held_out.features(names), held_out.labels(), roles)
            return LocalBackend(self.table(features, labels, roles), other, n_threads)

        def sparse(rows: Rows, labels: Array) -> SparseTable:
            values = to_sparse(rows.X, absent)
            if values.matrix.shape[1] != len(names):
                raise GBDTError(
                    "wrong_width", f"validation must have {len(names)} features, as X has."
                )
            return SparseTable(values, rows.table(Table([], len(values), cells=[]), labels, roles))

        validation = held_out and sparse(held_out, held_out.labels())
        return SparseBackend(sparse(self, labels), validation, list(names), n_threads)
