"""One column's cells, from a list, an array, or a pandas or Polars series."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from gbdt_core.errors import GBDTError
from gbdt_core.table.cells import FEW_ROWS, Cells, shown, text_of


def as_cells(name: str, column: Any) -> Cells:
    if isinstance(column, list | tuple):
        return column
    if isinstance(column, pl.Series):
        return _from_polars(column)
    if hasattr(column, "iloc"):
        return _from_pandas(name, column)
    array = np.asarray(column)
    if array.ndim != 1 or array.dtype.kind == "c":
        message = f"Column {shown(name)} is not a list of values. Give one value for each row."
        raise GBDTError("invalid_table", message, name)
    if array.dtype.kind == "f":
        return np.asarray(array, np.float64)
    if array.dtype.kind in "mM":
        return _from_polars(pl.Series(array.astype(f"{array.dtype.kind}8[us]")))
    return pl.Series(array) if array.dtype.kind in "iubU" else _from_objects(array.tolist())


def _from_objects(cells: list[Any]) -> Cells:
    is_long_text = len(cells) > FEW_ROWS and set(map(type, cells)) - {type(None)} == {str}
    return pl.Series(cells, dtype=pl.String) if is_long_text else cells


def _from_polars(column: pl.Series) -> Cells:
    if isinstance(column.dtype, pl.Duration):
        return column.dt.total_microseconds() / 1e6
    if column.dtype == pl.Date or getattr(column.dtype, "time_unit", None) in ("ms", "us"):
        # Databases store "infinity" as a date far beyond Python's calendar.
        ends = pl.Series([date(1, 1, 2), date(9999, 12, 31)]).cast(column.dtype).to_physical()
        return column.to_physical().clip(ends[0], ends[1]).cast(column.dtype)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Null):
        return column.to_list()
    return column


def _from_pandas(name: str, column: Any) -> Cells:
    if column.dtype.name == "category":
        levels = column.dtype.categories.tolist()
        texts = [level if type(level) is str else text_of(level) for level in levels]
        coded = pl.Series([*texts, None], dtype=pl.String).cast(
            pl.Categorical(pl.Categories.random())
        )
        return coded.gather(column.array.codes)  # a missing cell's code is -1
    if column.dtype.name.startswith("period"):
        column = column.dt.start_time
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return as_cells(name, column.to_numpy())
    is_arrow_text = column.dtype.type is str and getattr(column.dtype, "storage", "") == "pyarrow"
    if is_arrow_text and len(column) > FEW_ROWS:
        return pl.Series(column)  # with no Python object for each cell
    return _from_objects(column.to_numpy(object, na_value=None).tolist())
