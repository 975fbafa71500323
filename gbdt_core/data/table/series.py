"""Turn a list, a NumPy array or a series of pandas or Polars into the cells of one column."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from gbdt_core.data.parse.zones import at_offset
from gbdt_core.data.table.cells import FEW_ROWS, Cells, shown, text_of
from gbdt_core.errors import GBDTError


def as_cells(name: str, column: Any) -> Cells:
    """Return the cells of a list, an array or a series. `name` is for error messages."""
    if isinstance(column, list | tuple):
        return column
    if isinstance(column, pl.Series):
        # Polars' methods take a series' name such as "^a.*$" for a pattern.
        return _from_polars(column.alias(""))
    if hasattr(column, "iloc"):
        return _from_pandas(name, column)
    array = np.asarray(unmasked(column))
    if array.ndim != 1 or array.dtype.kind == "c":
        message = f"Column {shown(name)} is not a list of values. Give one value for each row."
        raise GBDTError("invalid_table", message, name)
    if array.dtype.kind == "f":
        return np.asarray(array, np.float64)
    if array.dtype.kind in "mM":
        return _from_polars(pl.Series(array.astype(f"{array.dtype.kind}8[us]")))
    return pl.Series(array) if array.dtype.kind in "iubU" else _from_objects(array.tolist())


def unmasked(array: Any) -> Any:
    """Return a masked array as a plain one in which the masked cells are missing."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    if array.dtype.names:  # `as_cells` unmasks each field
        return array
    if not np.ma.is_masked(array):
        return array.data
    if array.dtype.kind in "fiu":
        return np.where(array.mask, np.nan, array.data.astype(np.float64))
    return np.where(array.mask, np.array(None), array.data.astype(object))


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
        is_ordered = column.dtype.ordered and len(set(texts)) == len(texts)
        dtype = pl.Enum(texts) if is_ordered else pl.Categorical(pl.Categories.random())
        coded = pl.Series([*texts, None], dtype=pl.String).cast(dtype)
        return coded.gather(column.array.codes)  # a missing cell's code is -1
    if column.dtype.name.startswith("period"):
        column = column.dt.start_time
    if getattr(column.dtype, "tz", None) is not None:
        return _from_zoned(column)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return as_cells(name, column.to_numpy())
    is_arrow_text = column.dtype.type is str and getattr(column.dtype, "storage", "") == "pyarrow"
    if is_arrow_text and len(column) > FEW_ROWS:
        return pl.Series(column).alias("")  # with no Python object for each cell
    if column.dtype == object and len(column) > FEW_ROWS:
        cells = column.to_numpy(object).tolist()
        if set(map(type, cells)) == {str}:  # so pandas need not look for gaps, which is slow
            return pl.Series(cells, dtype=pl.String)
    return _from_objects(column.to_numpy(object, na_value=None).tolist())


def _from_zoned(column: Any) -> pl.Series:
    """Return a pandas column of times that have a zone, and keep that zone."""
    zone = column.dtype.tz
    utc = pl.Series(column.dt.tz_convert(None).to_numpy("M8[us]"))
    if (offset := zone.utcoffset(None)) is not None:
        return at_offset(utc, offset)
    name = getattr(zone, "key", None) or getattr(zone, "zone", "UTC")  # of zoneinfo, or of pytz
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(name)
