"""Make a `Table` from an array, a data frame, columns, records or rows."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.table.cells import SCALAR_TYPES, shown
from gbdt_core.data.table.names import checked_names, default_names
from gbdt_core.data.table.raw import LazyColumns, Table, find_duration_columns, uneven_column_error
from gbdt_core.data.table.series import as_cells, unmasked
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.limits import DEFAULT_LIMITS, Limits


def as_table(x: Any, names: Sequence[str] | None = None, limits: Limits = DEFAULT_LIMITS) -> Table:
    """Return a table from an array, a data frame, a dict of columns, a record, records or rows.

    Columns that come without `names` are called x0, x1, ... and a model reads them by position.
    """
    if isinstance(x, np.ndarray):
        return _from_array(unmasked(x), names)
    if isinstance(x, Table):
        return x
    if isinstance(x, list | tuple):
        if x and isinstance(x[0], dict):
            return from_records(x, limits)
        return from_rows(x, names, limits)
    if isinstance(x, pl.LazyFrame):
        x = x.collect()
    if isinstance(x, pl.DataFrame):
        return from_columns(x.columns, x.get_columns())
    if isinstance(x, Mapping):
        if x and all(isinstance(cell, SCALAR_TYPES) for cell in x.values()):
            return from_records([dict(x)], limits)
        return from_columns([str(name) for name in x], list(x.values()))
    if is_frame(x) and hasattr(x, "iloc"):
        if names is None and list(x.columns) != list(range(x.shape[1])):
            names = [str(name) for name in x.columns]
        if len(x) > 1 and set(x.dtypes) == {np.dtype(np.float64)}:  # usually one array, uncopied
            return _from_array(x.to_numpy(), names)
        table = from_columns(names or default_names(x.shape[1]), _pandas_columns(x))
        table.n_unnamed = 0 if names else x.shape[1]
        return table
    if is_frame(x) and hasattr(x, "__arrow_c_stream__"):
        return as_table(pl.DataFrame(x))
    return _from_array(np.asarray(x), names)


def is_frame(x: object) -> bool:
    """Return whether `x` is a data frame. Its class is asked, as a lazy frame would compute."""
    return hasattr(type(x), "columns")


def from_columns(names: Sequence[str], columns: Sequence[Any]) -> Table:
    """Return a table from its columns, each a list, an array or a series."""
    cells = [as_cells(name, column) for name, column in zip(names, columns, strict=True)]
    n_rows = len(cells[0]) if cells else 0
    for name, column in zip(names, cells, strict=True):
        if len(column) != n_rows:
            raise uneven_column_error(name, len(column), n_rows)
    durations = find_duration_columns(names, columns)
    return Table(checked_names(names, len(cells)), n_rows, cells, duration_columns=durations)


def from_sparse_rows(values: SparseRows, names: Sequence[str]) -> Table:
    """Return a table of a sparse matrix. A column is made dense only if it is asked for."""
    by_column = cache(lambda: values.matrix.tocsc())

    def column(position: int) -> Floats:
        matrix = by_column()
        stored = slice(*matrix.indptr[position : position + 2])
        cells = np.full(len(values), values.absent)
        cells[matrix.indices[stored]] = matrix.data[stored]
        return cells

    return Table(names, len(values), LazyColumns(len(names), column), sparse=values)


def from_records(records: Sequence[Any], limits: Limits) -> Table:
    """Return a table from a dict for each row. Its columns are the keys that any row has."""
    if len(records) == 1 and isinstance(records[0], dict):
        limits.check_shape(1, len(records[0]))
        return Table(list(records[0]), 1, list(zip(records[0].values())), records=records)
    _check_all(records, dict, "an object of column names and values")
    names = list(records[0]) if records else []
    limits.check_shape(len(records), len(names))
    try:
        columns = [list(map(itemgetter(name), records)) for name in names]
        is_uniform = (n_given := sum(map(len, records))) == len(names) * len(records)
    except KeyError:
        is_uniform = False
    if is_uniform:
        return Table(names, len(records), columns, records=records, n_given=n_given)
    return from_sparse_records(records, list(dict.fromkeys(chain.from_iterable(records))))


def from_sparse_records(records: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Table:
    """Return a table with these columns, from records that may each lack any of them."""
    columns = LazyColumns(len(names), lambda at: [record.get(names[at]) for record in records])
    return Table(names, len(records), columns, records=records, n_given=sum(map(len, records)))


def from_rows(rows: Sequence[Any], names: Sequence[str] | None, limits: Limits) -> Table:
    """Return a table from a list of values for each row, or from one flat list of values."""
    if rows and not isinstance(rows[0], list | tuple | np.ndarray):
        if names is None or len(names) == 1:
            limits.check_shape(len(rows), 1)
            unnamed = int(names is None)
            return Table(names or ["x0"], len(rows), [rows], n_unnamed=unnamed, is_flat=not names)
        rows = [rows]
    if len(rows) == 1 and type(rows[0]) is list:
        limits.check_shape(1, width := len(rows[0]))
        return Table(
            checked_names(names, width), 1, list(zip(rows[0])), n_unnamed=0 if names else width
        )
    _check_all(rows, (list, tuple, np.ndarray), "a list of values")
    width = len(rows[0]) if rows else len(names or ())
    if len(set(map(len, rows))) > 1:
        row = next(i for i, cells in enumerate(rows) if len(cells) != width)
        raise GBDTError(
            "ragged_row",
            f"Row {row + 1} has {len(rows[row])} values, but the first row has {width}. "
            "Give every row one value for each column, with null where it is missing.",
            row=row + 1,
        )
    limits.check_shape(len(rows), width)
    flat: list[Any] = []
    for cells in rows:
        flat.extend(cells)
    columns = [flat[position::width] for position in range(width)]
    return Table(checked_names(names, width), len(rows), columns, n_unnamed=0 if names else width)


def _from_array(array: np.ndarray[Any, Any], names: Sequence[str] | None) -> Table:
    if array.ndim == 1 and array.dtype.names:
        return from_columns(array.dtype.names, [array[name] for name in array.dtype.names])
    if array.ndim == 1:
        return from_rows(array.tolist(), names, DEFAULT_LIMITS)
    if array.ndim != 2:
        message = f"A table has rows and columns, but this array has {array.ndim} dimensions."
        raise GBDTError("invalid_table", message)
    n_rows, width = array.shape
    table = Table(checked_names(names, width), n_rows, n_unnamed=0 if names else width)
    if array.dtype.kind in "fiub":
        table.matrix = np.asarray(array, np.float64)
    else:
        table.cells = [as_cells(name, array[:, j]) for j, name in enumerate(table.names)]
        table.duration_columns = find_duration_columns(table.names, list(array.T))
    return table


def _pandas_columns(frame: Any) -> list[Any]:
    """Return a frame's columns. A single row becomes tuples, which cost far less than series."""
    if len(frame) == 1:
        [row] = frame.to_numpy(object).tolist()
        if set(map(type, row)) <= {str, int, float, bool}:
            return list(zip(row))
    return [column for _, column in frame.items()]


def _check_all(rows: Sequence[Any], kind: type | tuple[type, ...], wanted: str) -> None:
    if not all(issubclass(found, kind) for found in set(map(type, rows))):
        row = next(i for i, cells in enumerate(rows) if not isinstance(cells, kind))
        message = f"Row {row + 1} is {shown(rows[row])}. Make every row {wanted}."
        raise GBDTError("invalid_table", message, row=row + 1)
