"""Rows with their labels, as LightGBM's `Dataset` and XGBoost's `DMatrix` both hold them."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing as take_rows  # public, despite its name

from gbdt_core.compat.refusals import unsupported
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Targets
from gbdt_core.data.table.build import is_frame
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.tables import Data, to_table


class Rows:
    """A table as it was given, with the arrays [row] that go with it."""

    def __init__(self, data: Data, label: Data, weight: Data, margin: Data, group: Data) -> None:
        if isinstance(data, str | PathLike):
            raise unsupported("data", data, "Read the file into a data frame, and pass that.")
        self.data = _as_matrix_or_frame(data)
        self.names: list[str] | None = None  # of the columns, in place of the frame's own
        self.classes: Sequence[Any] | None = None  # that the labels stand for, by position
        self.set_label(label)
        self.set_weight(weight)
        self.margin = as_numbers("init_score or base_margin", margin)
        self.set_group(group)

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def set_label(self, label: Data) -> Self:
        """Set the labels [row] or [row, target]."""
        self.label = as_numbers("label", label)
        return self

    def set_weight(self, weight: Data) -> Self:
        """Set the weights."""
        self.weight = as_numbers("weight", weight)
        if self.weight is not None and (self.weight.min() < 0 or not self.weight.any()):
            message = "A weight is negative, or all are zero. Give weights of zero or more."
            raise GBDTError("invalid_weight", message)
        return self

    def set_group(self, group: Data) -> Self:
        """Set the sizes [query] of the successive queries."""
        self.queries: Ints | None = None  # [row]: each row's query, counted from 0
        if group is not None:
            sizes = np.asarray(group, np.int64).ravel()
            self.queries = np.repeat(np.arange(len(sizes)), sizes)
        return self

    def get_label(self) -> Floats | None:
        """Return the labels."""
        return self.label

    def get_group(self) -> Ints | None:
        """Return the sizes [query] of the queries."""
        return None if self.queries is None else np.bincount(self.queries)

    def column_names(self) -> list[str]:
        """Return the names of the columns, which are x0, x1 and so on if they have none."""
        if self.names is None:
            return list(self._names_in_data)
        if not len(set(self.names)) == len(self.names) == self.data.shape[1]:
            message = f"The features need {self.data.shape[1]:,} names that differ. Give those."
            raise GBDTError("invalid_option", message)
        return self.names

    @cached_property
    def _names_in_data(self) -> tuple[str, ...]:
        return tuple(to_table(self.data if is_frame(self.data) else self.data[:1]).names)

    def row_weights(self) -> Floats | None:
        """Return the weight [row], if the rows have any."""
        return self.weight

    def targets(self) -> Targets:
        """Return the labels, weights and queries, or refuse them if they do not fit the rows."""
        if self.label is None:
            raise GBDTError("missing_target", "The rows have no label. Give one for each.")
        targets = Targets(self.label, self.row_weights(), group=self.queries)
        for name, array in targets.arrays().items():
            if len(array) != len(self):
                message = f"There are {len(self):,} rows, but {name} is for {len(array):,}."
                raise GBDTError("invalid_table", f"{message} Give as many.")
        return targets

    def margins(self, n_outputs: int, order: Any) -> Floats | None:
        """Return the margins [row, output]. A flat array of them is in NumPy's `order`."""
        if self.margin is None:
            return None
        if self.margin.size != len(self) * n_outputs:
            raise GBDTError(
                "invalid_table",
                f"init_score or base_margin has the shape {self.margin.shape}. Give it "
                f"{n_outputs} for each of the {len(self):,} rows.",
            )
        return self.margin.reshape((len(self), n_outputs), order=order)

    def take(self, positions: Data) -> Self:
        """Return the rows at these positions."""
        positions = np.asarray(positions, np.int64)
        taken = copy(self)
        taken.data = take_rows(self.data, positions)
        for name in ("label", "weight", "margin"):
            array = getattr(self, name)
            if array is not None and len(array) == len(self):
                setattr(taken, name, array[positions])
        if self.queries is not None:
            kept, taken.queries = np.unique(self.queries[positions], return_inverse=True)
            if self.weight is not None and len(self.weight) != len(self):  # they are the queries'
                taken.weight = self.weight[kept]
        return taken


def as_numbers(name: str, given: Data) -> Floats | None:
    """Return an argument as a new array of finite numbers, with one axis if it has one column."""
    if given is None:
        return None
    try:
        numbers = np.array(given.toarray() if issparse(given) else given, np.float64)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        message = f"{name} has a value that is no finite number. Correct it, or remove the row."
        raise GBDTError("invalid_table", message)
    return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers


def split_evenly(n_items: int, n_folds: int, seed: int | None) -> list[tuple[Ints, Ints]]:
    """Return each fold's training and held-out items, shuffled as both libraries do by `seed`."""
    order = np.arange(n_items) if seed is None else np.random.RandomState(seed).permutation(n_items)
    return [(np.setdiff1d(order, fold), np.sort(fold)) for fold in np.array_split(order, n_folds)]


def _as_matrix_or_frame(data: Data) -> Data:
    if issparse(data):
        return data.tocsr()
    if is_frame(data):
        return data
    matrix = np.asanyarray(data)
    if matrix.ndim != 2:
        message = f"X has the shape {matrix.shape}. Give a data frame, or a matrix."
        raise GBDTError("invalid_table", message)
    return matrix


def require_rows(kind: type[Rows], *given: object) -> None:
    """Refuse anything but our own `Dataset` or `DMatrix`, whichever `kind` is."""
    for each in given:
        if not isinstance(each, kind):
            found = f"{type(each).__module__}.{type(each).__name__}"
            message = f"The rows are a {found}. Make them a {kind.__name__} of gbdt_core.compat."
            raise GBDTError("invalid_table", message)
