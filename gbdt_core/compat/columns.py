"""Describe a table's columns as both libraries do, and encode later tables by them.

Nothing is inferred. Every column is kept, and every number is a quantity unless it is declared to
be the code of a level.
"""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gbdt_core.compat.rows import Rows
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Column, Encoded, Table
from gbdt_core.data.table.build import is_frame
from gbdt_core.data.table.cells import Cells, shown, text_of, typed_numbers
from gbdt_core.data.table.names import default_names
from gbdt_core.errors import GBDTError
from gbdt_core.estimators import GBDTWarning
from gbdt_core.estimators.reader import Reader
from gbdt_core.estimators.tables import Data, to_table
from gbdt_core.model import Model
from gbdt_core.model.formats.importing import level_text


def positions_of(keyword: str, columns: Iterable[Any], names: Sequence[str]) -> list[int]:
    """Return the positions of the `columns` that a keyword gives by name or by position."""
    by_name = {name: position for position, name in enumerate(names)}
    positions = []
    for column in columns:
        position = by_name.get(column, -1) if isinstance(column, str) else int(column)
        if not 0 <= position < len(names):
            message = f"{keyword} names {column!r}, which is not a column. Take it out."
            raise GBDTError("invalid_option", message)
        positions.append(position)
    return positions


def frame_categories(rows: Rows) -> dict[int, Column]:
    """Return, by position, the columns of a frame that hold categories or text."""
    if not is_frame(rows.data):
        return {}
    table = to_table(rows.data)
    dtypes = list(getattr(rows.data, "dtypes", ()))
    categories = {}
    for j, name in enumerate(rows.column_names()):
        dtype: Any = dtypes[j] if dtypes else None
        if hasattr(dtype, "categories") and hasattr(dtype, "ordered"):  # of pandas
            levels = dtype.categories.tolist()
            is_ordered = bool(dtype.ordered)
        else:
            levels = _texts_among(table.column(j))
            is_ordered = False
        if levels:
            texts = tuple(dict.fromkeys(map(level_text, levels)))
            categories[j] = Column(name, "category", texts, is_ordered=is_ordered)
    return categories


def describe_columns(
    rows: Rows, of_frame: dict[int, Column], unordered: Collection[int]
) -> tuple[Column, ...]:
    """Return the columns of the training rows, given the frame's categories by position.

    Those at the positions `unordered` are split by sets of levels, and all others by thresholds.
    """
    table = to_table(rows.data) if unordered else None
    columns = []
    for j, name in enumerate(rows.column_names()):
        if j in of_frame:
            columns.append(replace(of_frame[j], is_ordered=j not in unordered))
        elif table is not None and j in unordered:
            columns.append(Column(name, "category", _codes_among(name, table.column(j))))
        else:
            columns.append(Column(name, "number"))
    return tuple(columns)


def with_ranges(columns: Sequence[Column], values: Floats) -> tuple[Column, ...]:
    """Return the columns with what their training `values` [row, column] show of them."""
    lows = np.fmin.reduce(values).tolist()
    highs = np.fmax.reduce(values).tolist()
    has_missing = np.asarray(np.isnan(values).any(axis=0)).tolist()
    described = []
    for j, column in enumerate(columns):
        if column.type == "number" and np.isfinite([lows[j], highs[j]]).all():
            column = Column(column.name, "number", low=lows[j], high=highs[j])
        described.append(replace(column, has_missing=has_missing[j]))
    return tuple(described)


def are_unnamed(names: Sequence[str]) -> bool:
    """Say whether these are the names that we or a library give to the columns of a matrix."""
    numbered = ([f"{prefix}{j}" for j in range(len(names))] for prefix in ("f", "Column_"))
    return list(names) in (list(default_names(len(names))), *numbered)


class TableReader:
    """Encodes tables for a model that was fitted on columns with these `names`."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        self.names = list(names)
        # Neither library warns of values that training never saw, so no ranges are needed.
        self._model = replace(model, profile=None)
        self._matrices = Reader(self._model, names, "the model")
        self.used = self._matrices.used  # the position among `names` of each column of the model
        self._with_words = [
            column.name
            for column in model.schema.columns
            if column.levels and all(any(map(str.isalpha, level)) for level in column.levels)
        ]

    def encode(self, X: Data) -> Encoded:
        """Return the encoded rows of a frame, a matrix or a sparse matrix."""
        if is_frame(X):
            return self._model.encode(self._with_known_names(to_table(X)))
        if self._with_words and getattr(X, "dtype", np.dtype(object)).kind in "fiu":
            name = self._with_words[0]
            message = f"X is a matrix of numbers, but the levels of {shown(name)} are words."
            raise GBDTError("invalid_table", f"{message} Pass a data frame, as in training.", name)
        with warnings.catch_warnings(action="ignore", category=GBDTWarning):
            return self._matrices.encode(X)

    def _with_known_names(self, table: Table) -> Table:
        """Read a frame by position, unless its names show its columns to be in another order."""
        if len(table.names) != len(self.names) or list(table.names) == self.names:
            return table
        known = set(self.names)
        pairs = zip(table.names, self.names, strict=True)
        if any(given != wanted and given in known for given, wanted in pairs):
            return table
        return replace(table, names=self.names, n_unnamed=0)


def _texts_among(cells: Cells) -> list[str]:
    """Return the distinct texts of a column, in order. A column of numbers has none."""
    if isinstance(cells, pl.Series):
        is_text = isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)
        return sorted(cells.drop_nulls().unique().to_list()) if is_text else []
    if isinstance(cells, np.ndarray):
        return []
    return sorted({cell for cell in cells if isinstance(cell, str)})


def _codes_among(name: str, cells: Cells) -> tuple[str, ...]:
    """Return the levels of a column of codes. A negative code means missing."""
    numbers = typed_numbers(cells)
    numbers = np.array(cells, float) if numbers is None else numbers
    codes = np.unique(numbers[numbers >= 0])
    if (codes != np.floor(codes)).any():
        message = f"The category {shown(name)} has fractions. Give it whole numbers as codes."
        raise GBDTError("invalid_table", message, name)
    return tuple(map(text_of, codes.tolist()))
