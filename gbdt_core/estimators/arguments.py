"""The arguments of `fit`, and the one table that training reads in their place."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gbdt_core.data import Table
from gbdt_core.data.table.series import unmasked
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.tables import Array, Data, to_column

# The arrays that may come beside `X` and `y`, each with its value for a row that has none.
_ROLE_DEFAULTS = {"weight": 1.0, "offset": 0.0, "group": 0.0, "event": 0.0}


class FitArguments(NamedTuple):
    """A table `X`, its labels `y`, and further arrays [row], each named as its option is."""

    X: Data
    y: Data
    weight: Data = None
    offset: Data = None
    group: Data = None
    event: Data = None

    @classmethod
    def of_validation(cls, given: Sequence[Data] | None, *needed: str) -> "FitArguments | None":
        """Read the argument `validation`: X, y, the `needed` arrays, and perhaps the weights."""
        if given is None:
            return None
        required = ["X", "y", *needed]
        if len(given) not in (len(required), len(required) + 1):
            parts = ", ".join(required)
            forms = f"({parts}) or ({parts}, sample_weight)"
            raise GBDTError("invalid_option", f"validation must be {forms}. Give one such tuple.")
        return cls(**dict(zip([*required, "weight"], given, strict=False)))

    def labels(self, warn: bool = False) -> Array:
        """Return `y` as an array [row], or [row, target] if it has several columns.

        With `warn`, a `y` of shape [row, 1] gets scikit-learn's usual warning.
        """
        y = self.y.toarray() if issparse(self.y) else self.y
        shape = np.asarray(y).shape
        if len(shape) == 2 and shape[1] > 1:
            return np.asarray(unmasked(y))
        return to_column(y, warn=warn)

    def roles(
        self, feature_names: Sequence[str], labels: Array, validation: "FitArguments | None"
    ) -> dict[str, Any]:
        """Name a column for each target and each further array, unlike any of the features.

        The result holds options of a training, such as `{"target": "y", "weight": "weight"}`.
        """
        targets = [_free_name(name, feature_names) for name in self._target_names(labels)]
        roles: dict[str, Any] = {"targets": targets} if labels.ndim == 2 else {"target": targets[0]}
        for role in _ROLE_DEFAULTS:
            if getattr(self, role) is not None or getattr(validation, role, None) is not None:
                roles[role] = _free_name(role, [*feature_names, *targets])
        return roles

    def table(self, features: Table, labels: Array, roles: dict[str, Any]) -> Table:
        """Return the features with the labels and the further arrays as the columns in `roles`."""
        targets = roles.get("targets") or [roles["target"]]
        if labels.size != len(labels) * len(targets):
            raise GBDTError("invalid_table", f"y must have {len(targets)} columns, as in training.")
        table = features
        for name, column in zip(targets, np.atleast_2d(labels.T), strict=True):
            table = table.with_column(name, column)
        for role, default in _ROLE_DEFAULTS.items():
            if role in roles:
                given = getattr(self, role)
                column = np.full(table.n_rows, default) if given is None else to_column(given)
                table = table.with_column(roles[role], column)
        return table

    def _target_names(self, labels: Array) -> list[str]:
        """Return the names that `y` gives its columns, or else names of our own."""
        if labels.ndim == 2:
            numbered = [f"target_{k}" for k in range(labels.shape[1])]
            return [str(name) for name in getattr(self.y, "columns", numbered)]
        if hasattr(self.y, "chunks"):  # a Dask array's name is only its key
            return ["target"]
        return [str(getattr(self.y, "name", None) or "target")]


def _free_name(wanted: str, taken: Sequence[str]) -> str:
    """Return the wanted name, with underscores added until it is not taken."""
    while wanted in taken:
        wanted += "_"
    return wanted
