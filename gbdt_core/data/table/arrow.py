"""Turn Arrow's columns, as a Parquet file gives them, into cells."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import types

from gbdt_core.data.parse.zones import at_offset, fixed_offset

# pandas and Dask store their row labels under such names, and hide them again when they read.
_INDEX_NAMES = ("__index_level_", "__null_dask_index__")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_FREQUENCY = re.compile(r"[0-9]*([A-Za-z]+)(?:-([A-Z]{3}))?")
# NumPy's unit for each of pandas' frequencies, old and new, that counts such units from 1970.
_UNITS = {"M": "M", "ME": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s"}
_UNITS |= {"S": "s", "ms": "ms", "L": "ms", "us": "us", "U": "us", "ns": "ns", "N": "ns"}


def is_index(name: str) -> bool:
    """Return whether a column holds only the row labels of the data frame that was saved."""
    return name.startswith(_INDEX_NAMES)


def to_series(batch: pa.RecordBatch, as_ordinals: Collection[str] = ()) -> list[pl.Series]:
    """Return a batch's columns. Periods become dates, but for the columns in `as_ordinals`."""
    return [
        _series(field, array, field.name in as_ordinals)
        for field, array in zip(batch.schema, batch.columns, strict=True)
    ]


def _series(field: pa.Field, array: pa.Array, as_ordinals: bool) -> pl.Series:
    extension, about = _extension(field)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    kind = array.type
    if extension == "pandas.period" and types.is_int64(kind) and not as_ordinals:
        return _period_starts(pl.Series(array), about)
    if extension == "arrow.uuid":
        digits = pl.Series(array).bin.encode("hex")
        return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if types.is_timestamp(kind) and (offset := fixed_offset(kind.tz or "")) is not None:
        return at_offset(pl.Series(array.cast(pa.timestamp(kind.unit))), offset)
    if types.is_dictionary(kind):
        return _categories(field, array)
    series = pl.Series(array)
    if series.dtype == pl.Binary:  # older writers do not mark their strings as such
        with suppress(pl.exceptions.PolarsError):
            return series.cast(pl.String)
    return series


def _extension(field: pa.Field) -> tuple[str, bytes]:
    """Return the name of a column's extension type, if it has one, and that type's metadata.

    Arrow makes a type of them only if the library that defines it has been imported.
    """
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    if isinstance(field.type, pa.BaseExtensionType):
        return field.type.extension_name, b""
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _categories(field: pa.Field, array: pa.DictionaryArray) -> pl.Series:
    """Return a column of categories, as an enum if its levels have an order."""
    # Polars lists an enum's levels in the field's metadata, which only a frame is built with.
    schema = pa.schema([field.with_name("")])
    [series] = pl.DataFrame(pa.table([array], schema=schema)).get_columns()
    if array.type.ordered and series.dtype == pl.Categorical:
        return series.cast(pl.String).cast(pl.Enum(pl.Series(array.dictionary)))
    return series


def _period_starts(ordinals: pl.Series, about: bytes) -> pl.Series:
    """Return when each of pandas' periods starts. `about` is JSON that holds their frequency."""
    settings = json.loads(about)
    frequency = str(settings.get("freq") if isinstance(settings, dict) else None)
    found = _FREQUENCY.fullmatch(frequency)
    name, ending = found.groups() if found else ("", None)
    count = ordinals.fill_null(0).to_numpy()
    if name in ("Q", "QE", "Y", "YE", "A"):
        months_early = 11 - _MONTHS.index(ending or "DEC")
        starts = (count * (3 if name[0] == "Q" else 12) - months_early).astype("M8[M]")
    elif name == "W":  # the week numbered 1 that ends on a Sunday starts on 29 December 1969
        starts = (7 * count - 10 + (_WEEKDAYS.index(ending or "SUN") + 1) % 7).astype("M8[D]")
    elif name == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), count)
    elif name in _UNITS:
        starts = count.astype(f"M8[{_UNITS[name]}]")
    else:
        raise ValueError(f"its periods have the unknown frequency {frequency}")
    return pl.Series(starts.astype("M8[us]")).set(ordinals.is_null(), None)
