"""Divide a table's rows by a column: by its values, by quantiles of numbers, or by periods."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.inference.columns import infer_column, with_date_form
from gbdt_core.data.inference.identifiers import is_named_like_code
from gbdt_core.data.parse.columns import resolve
from gbdt_core.data.schema import Schema
from gbdt_core.data.table.cells import distinct_texts, text_of
from gbdt_core.data.table.raw import RawColumn, Table
from gbdt_core.errors import GBDTError

_N_QUANTILES = 10
_MOST_UNCUT = 12  # numbers with no more distinct values than this, such as months, stay as they are
_MOST_PERIODS = 36
# Each length of period, shortest first, as Polars spells it and with the format of its name.
_PERIODS = {"1d": "%Y-%m-%d", "1w": "%Y-%m-%d", "1mo": "%Y-%m", "1y": "%Y"}
_FIRST_SECOND = -62_135_596_800  # of the year 1
_LAST_SECOND = 253_402_300_799  # of the year 9999


class Segments(NamedTuple):
    """The names of some segments, and each row's position [row] among them. A gap's name is ""."""

    names: list[str]
    codes: Ints
    is_ordered: bool = False  # whether the names rise, as ranges and periods do


def segments_by(table: Table, position: int, schema: Schema) -> Segments:
    """Return the segments of a table's column, which is read as a model's `schema` would."""
    name = table.names[position]
    raw = schema.raw_column(table, position, name)
    raw.check_scalars()
    is_category = any(c.name == name and c.type == "category" for c in schema.columns)
    if not (is_category or is_named_like_code(name)):
        with suppress(GBDTError):  # cells of several kinds are segments as they stand
            if cut := _cut(raw):
                return cut
    return Segments(*distinct_texts(raw.cells))


def _cut(raw: RawColumn) -> Segments | None:
    """Return the segments of dates, or of many numbers, and None for any other column."""
    column = infer_column(with_date_form(raw, None, is_time=False), is_input=True)
    if column.parsed is None:
        return None
    resolve([column.parsed])
    is_known = ~np.isnan(column.values)
    known = column.values[is_known]
    if column.type == "datetime" and len(known):
        names, codes_of_known = _periods(column.raw.date_style.local_times(known))
    elif len(np.unique(known)) > _MOST_UNCUT:
        names, codes_of_known = _quantiles(known)
    else:
        return None
    codes = np.full(len(is_known), len(names))
    codes[is_known] = codes_of_known
    return Segments([*names, ""], codes, is_ordered=True)


def _quantiles(numbers: Floats) -> tuple[list[str], Ints]:
    """Cut numbers into tenths, each named by its least and greatest. Equal ones stay together."""
    shares = np.arange(1, _N_QUANTILES) / _N_QUANTILES
    upper_ends = np.unique(np.quantile(numbers, shares, method="inverted_cdf"))
    codes = np.searchsorted(upper_ends, numbers)
    names = []
    for code in range(codes.max() + 1):
        inside = numbers[codes == code]
        ends = dict.fromkeys([float(inside.min()), float(inside.max())])
        names.append(" to ".join(map(text_of, ends)))
    return names, codes


def _periods(local_seconds: Floats) -> tuple[list[str], Ints]:
    """Cut times into the shortest periods of which there are few. A week is named by its Monday."""
    milliseconds = 1000 * local_seconds.clip(_FIRST_SECOND, _LAST_SECOND)
    times = pl.Series(milliseconds.astype(np.int64)).cast(pl.Datetime("ms"))
    for length in _PERIODS:
        starts = times.dt.truncate(length)
        if starts.n_unique() <= _MOST_PERIODS:
            break
    names = starts.unique().sort().dt.strftime(_PERIODS[length]).to_list()
    return names, starts.rank("dense").to_numpy().astype(np.int64) - 1
