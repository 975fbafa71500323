"""Bring a table of series into the *long* form: one row for each series and time.

A table may instead have a column for each series, a column for each date, or its time in parts.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, get_args

import numpy as np
import polars as pl
from pydantic import model_validator

from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Table, TableOptions
from gbdt_core.data.dataset import require_rows
from gbdt_core.data.parse.date_style import Period
from gbdt_core.data.parse.dates import parse_date
from gbdt_core.data.parse.periods import parse_period
from gbdt_core.data.table.cells import Cells, distinct_texts, is_blank, listed, shown, typed_numbers
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.time_parts import PARTS, join_parts, name_parts
from gbdt_core.limits import Limits

_NUMBERED_NAME = re.compile(r"(\D*)([0-9]+(?:\.[0-9]+)?)")  # such as 2015, 201501 or d_17


@dataclass(frozen=True)
class TableShape:
    """How the training table differed from the long form. A later table may have either form."""

    time: str  # the names of these columns in the long form
    target: str
    series: tuple[str, ...]
    time_columns: tuple[str, ...] = ()  # if the time came in parts
    time_parts: tuple[str, ...] = ()  # what each of those holds, such as "month"
    targets: tuple[str, ...] = ()  # if each series had a column; the last of `series` names it
    # If each date had a column: the text before the number in its name, such as "d_", or else "".
    header_prefix: str | None = None
    columns: tuple[str, ...] = ()  # all those of the long training table, whether used or not

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        """Check a stored shape."""
        parts = self.time_parts
        has_parts = len(parts) == len(self.time_columns) and PARTS.issuperset(parts[1:])
        if not has_parts or (self.targets and not self.series):
            raise ValueError("the shape of its table is not one that training gives")
        return self

    def lengthen(self, table: Table, notation: Mapping[str, str], limits: Limits) -> Table:
        """Return a table in the long form, which it may have already. `notation` is the model's."""
        if self.time_columns and self._has_parts(table):
            positions = table.require(self.time_columns, "which holds a part of the time")
            columns = [table.raw_column(position, notation) for position in positions]
            times = join_parts(columns, self.time_parts)
            table = _without(table, [*positions, *table.locate([self.time])])
            table = table.with_column(self.time, times)
        if self.targets and table.locate(self.series[-1:]) == [None]:
            return self._stack_series(table, limits)
        if self.header_prefix is not None and table.locate([self.time]) == [None]:
            return self._stack_dates(table, self.header_prefix, limits)
        return table

    def _has_parts(self, table: Table) -> bool:
        lacks_joined = table.locate([self.time]) == [None]
        return lacks_joined or None not in table.locate(self.time_columns)

    def _stack_series(self, table: Table, limits: Limits) -> Table:
        """Stack the columns of the series. A table that has none of them asks for them all."""
        names = self.targets
        positions = table.locate(names)
        if any(position is not None for position in positions):
            positions = [*table.require(names, "which holds a series")]
        long = _stacked(table, positions, self.series[-1], names, limits)
        values = _stacked_values(table, positions)
        if values is None:
            return long
        dates = np.tile(np.arange(table.n_rows), len(positions))
        return _without_holes(long.with_column(self.target, values), dates)

    def _stack_dates(self, table: Table, prefix: str, limits: Limits) -> Table:
        named = set(table.locate(self.series))
        positions = [at for at in _dated_columns(table, prefix) if at not in named]
        if not positions:
            message = (
                f"None of the columns {listed(table.names)} is named by a date. Give a column for "
                "each date, as time_in=header asks. If the file's first line holds the dates, set "
                "header to true."
            )
            raise GBDTError("invalid_time", message)
        labels = [table.names[position].strip().removeprefix(prefix) for position in positions]
        long = _stacked(table, positions, self.time, labels, limits)
        long = long.with_column(self.target, _stacked_values(table, positions))
        return _without_holes(long, np.repeat(np.arange(len(positions)), table.n_rows))


class LongTable(NamedTuple):
    """A training table in the long form, the options that describe it so, and its first shape."""

    table: Table
    options: TableOptions
    shape: TableShape


def long_training_table(table: Table, options: TableOptions, limits: Limits) -> LongTable:
    """Bring the table of a forecast into the long form, as its options ask."""
    table.check_size(limits)
    table = options.apply(require_rows(table))
    if options.time_in == "header":
        shape = _shape_with_dates_in_header(table, options)
    else:
        shape = _shape_with_times_in_rows(table, options)
    long = shape.lengthen(table, {}, limits)
    update = {
        "time": shape.time,
        "target": shape.target or None,
        "series": list(shape.series) or None,
        "targets": None,
        "time_in": None,
    }
    shape = replace(shape, columns=tuple(long.names))
    return LongTable(long, options.model_copy(update=update), shape)


def _shape_with_times_in_rows(table: Table, options: TableOptions) -> TableShape:
    if options.time is None:
        message = "task=forecast needs time. Set it to the column of dates."
        raise GBDTError("invalid_option", message)
    shape = TableShape("", options.target or table.target or "", tuple(options.series or ()))
    if isinstance(options.time, str):
        shape = replace(shape, time=options.time)
    else:
        positions = table.require(options.time, "named by time")
        shape = replace(
            shape,
            time=_free_name("time", _without(table, positions)),
            time_columns=tuple(options.time),
            time_parts=name_parts(list(map(table.raw_column, positions))),
        )
    if options.targets is None:
        return shape
    if shape.target:
        raise GBDTError("invalid_option", "Give targets, or else one target or y, but not both.")
    targets = dict.fromkeys(table.require(options.targets, "named by targets"))
    return replace(
        shape,
        target=_free_name("value", table),
        series=(*shape.series, _free_name("series", table)),
        targets=tuple(table.names[position] for position in targets),
    )


def _shape_with_dates_in_header(table: Table, options: TableOptions) -> TableShape:
    if options.targets or isinstance(options.time, list):
        message = "time_in=header takes neither targets nor a time in parts. Leave those out."
        raise GBDTError("invalid_option", message)
    for role, name in (("time", options.time), ("target", options.target)):
        if name is not None and table.locate([name]) != [None]:
            message = (
                f"With time_in=header, {role} only names a column of the answers, but the table "
                f"has a column {shown(name)}. Leave out {role}, or time_in."
            )
            raise GBDTError("invalid_option", message, name)
    prefix = max(_prefixes(table), key=lambda each: len(_dated_columns(table, each)))
    series = options.series or _naming_columns(table, _dated_columns(table, prefix))
    time = options.time or _free_name("time", table)
    target = options.target or _free_name("value", table)
    return TableShape(time, target, tuple(series), header_prefix=prefix)


def _prefixes(table: Table) -> list[str]:
    """Return what may stand before the dates in a header: nothing, or the last name's letters."""
    matches = (_NUMBERED_NAME.fullmatch(name.strip()) for name in reversed(table.names))
    last = next(filter(None, matches), None)
    return ["", last[1]] if last and table.layout == "named" else [""]


def _dated_columns(table: Table, prefix: str) -> list[int]:
    """Return the positions of the columns whose name is the prefix and a date or a number."""
    names = (name.strip() for name in table.names)
    return [
        position
        for position, name in enumerate(names)
        if name.startswith(prefix) and _is_time(name.removeprefix(prefix))
    ]


def _is_time(text: str) -> bool:
    if text.replace(".", "", 1).isdecimal():
        return True
    readings = [*parse_date(text), *(parse_period(text, period) for period in get_args(Period))]
    return not np.isnan(readings).all()


def _naming_columns(table: Table, dated: Sequence[int]) -> list[str]:
    """Return the fewest of the first undated columns that tell all the rows apart."""
    names = []
    groups = np.zeros(table.n_rows, np.int64)
    for position in sorted(set(range(len(table.names))).difference(dated)):
        column = table.raw_column(position)
        column.check_scalars()
        texts, codes = distinct_texts(column.cells)
        distinct, groups = np.unique(groups * len(texts) + codes, return_inverse=True)
        names.append(column.name)
        if len(distinct) == table.n_rows:
            break
    return names


def _free_name(name: str, table: Table) -> str:
    while table.locate([name]) != [None]:
        name += "_"
    return name


def _without(table: Table, positions: Sequence[int | None]) -> Table:
    """Return a table without the columns at these positions."""
    kept = sorted(set(range(len(table.names))).difference(positions))
    return replace(
        table,
        names=[table.names[position] for position in kept],
        cells=[table.column(position) for position in kept],
        matrix=None,
        sparse=None,
        records=None,
        n_unnamed=0,
        n_given=None,
    )


def _stacked(
    table: Table, positions: Sequence[int | None], name: str, labels: Sequence[str], limits: Limits
) -> Table:
    """Repeat a table's other columns once for each of some columns, whose `labels` go in `name`."""
    others = _without(table, positions)
    limits.check_shape(table.n_rows * len(positions), len(others.names) + 2)
    long = others.take(np.tile(np.arange(table.n_rows), len(positions)))
    codes = np.repeat(np.arange(len(positions)), table.n_rows)
    return long.with_column(name, _coded(labels, codes))


def _stacked_values(table: Table, positions: Sequence[int | None]) -> Cells | None:
    """Return the cells of some columns, one column after another, or None if the table has none."""
    columns = [table.raw_column(position) for position in positions if position is not None]
    if not columns:
        return None
    typed = (typed_numbers(column.cells) for column in columns)
    numbers = [each for each in typed if each is not None]
    if len(numbers) == len(columns):
        return np.concatenate(numbers)
    parts = []
    for column in columns:
        column.check_scalars()
        parts.append(_coded(*distinct_texts(column.cells)))
    return pl.concat(parts)


def _without_holes(long: Table, dates: Ints) -> Table:
    """Drop the rows whose last cell is blank, unless all those of their date [row] are.

    A hole in a wide table is what an absent row is in a long one. A blank date is one to forecast.
    """
    is_empty = is_blank(long.column(len(long.names) - 1))
    is_hole = is_empty & (np.bincount(dates, ~is_empty) > 0)[dates]
    return long.take(np.flatnonzero(~is_hole)) if is_hole.any() else long


def _coded(texts: Sequence[str], codes: Ints) -> pl.Series:
    return pl.Series(texts, dtype=pl.String).gather(codes)
