"""Lengths of time, as typed cells or as text such as `3 days 04:00:00`, counted in one unit."""

import re
from dataclasses import replace
from datetime import time, timedelta
from math import nan
from typing import Literal

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.parse.columns import parse, parse_complete
from gbdt_core.data.parse.units import common_unit
from gbdt_core.data.table.cells import as_list, distinct_texts, map_texts, take, typed_numbers
from gbdt_core.data.table.raw import RawColumn

DurationUnit = Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"]
Time = float | str | timedelta | np.timedelta64  # a duration, or a number in a model's own unit

_DAY = 86_400.0
SECONDS: dict[DurationUnit, float] = {
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3_600.0,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": 365.25 / 12 * _DAY,
    "years": 365.25 * _DAY,
}
# A lone "m" is left out, since it may mean minutes, months or metres.
_SPELLINGS: dict[DurationUnit, tuple[str, ...]] = {
    "seconds": ("second", "seconds", "sec", "secs", "s"),
    "minutes": ("minute", "minutes", "min", "mins"),
    "hours": ("hour", "hours", "hr", "hrs", "h"),
    "days": ("day", "days", "d"),
    "weeks": ("week", "weeks", "wk", "wks", "w"),
    "months": ("month", "months", "mon", "mons", "mo"),
    "years": ("year", "years", "yr", "yrs", "y"),
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words}

_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"
_TERM = re.compile(rf"({_NUMBER}) ?([a-z]{{1,7}}),? ?")
# This is how Python, pandas and databases write a duration: some terms, and then a clock.
_WRITTEN = re.compile(
    rf"(?P<terms>(?:{_TERM.pattern}){{0,7}})"
    rf"(?:(?P<hours>[0-9]{{1,9}}):(?P<minutes>[0-5][0-9]):(?P<seconds>{_NUMBER}))?"
)
_ISO_8601 = re.compile(
    rf"p(?=.*[0-9])(?:(?P<years>{_NUMBER})y)?(?:(?P<months>{_NUMBER})m)?"
    rf"(?:(?P<weeks>{_NUMBER})w)?(?:(?P<days>{_NUMBER})d)?"
    rf"(?:t(?:(?P<hours>{_NUMBER})h)?(?:(?P<minutes>{_NUMBER})m)?(?:(?P<seconds>{_NUMBER})s)?)?"
)


def unit_of_time(word: str | None) -> DurationUnit | None:
    """Return the unit of time that a word such as "hrs" stands for, if it is one."""
    if word is None:
        return None
    return _UNITS.get(word if len(word) == 1 else word.lower())  # "W" is for watts


def parse_duration(text: str) -> float:
    """Return the seconds of `90 min`, `3 days 04:00:00` or `P3DT4H`, and NaN for other text."""
    text = text.lower()
    found = _ISO_8601.fullmatch(text) or _WRITTEN.fullmatch(text)
    if not text or found is None:
        return nan
    parts = found.groupdict()
    total = sum(float(parts.get(unit) or 0) * size for unit, size in SECONDS.items())
    for number, word in _TERM.findall(parts.get("terms", "")):
        unit = unit_of_time(word)
        total += nan if unit is None else float(number) * SECONDS[unit]
    return total


def seconds_of(cell: object) -> float:
    """Return the seconds of a cell that is a duration, and NaN for any other, such as a number."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, np.timedelta64):
        return float(cell.astype("m8[us]") / np.timedelta64(1, "s"))
    if isinstance(cell, time):  # a workbook gives a duration of less than a day in this way
        return parse_duration(cell.isoformat())
    return parse_duration(cell.strip()) if isinstance(cell, str) else nan


def holds_typed_durations(raw: RawColumn) -> bool:
    """Say whether a column came with a type for durations, as from a data frame or a workbook."""
    if raw.holds_durations or isinstance(raw.cells, pl.Series | np.ndarray):
        return raw.holds_durations
    kinds = set(map(type, raw.cells))
    return any(issubclass(kind, timedelta | np.timedelta64) for kind in kinds)


def seconds_by_row(raw: RawColumn) -> Floats:
    """Return the seconds [row] of the cells that are durations, and NaN for the others."""
    cells = raw.cells
    if (numbers := typed_numbers(cells)) is not None:
        return numbers if raw.holds_durations else np.full(len(cells), nan)
    if isinstance(cells, pl.Series):
        return np.asarray(map_texts(cells, parse_duration), np.float64)
    return np.array([seconds_of(cell) for cell in cells])


def counted_in(raw: RawColumn, unit: DurationUnit) -> RawColumn:
    """Return a column whose durations have become numbers of this unit. Other cells stay."""
    numbers = seconds_by_row(raw) / SECONDS[unit]
    others = np.flatnonzero(np.isnan(numbers))
    if raw.holds_durations or not len(others):
        return replace(raw, cells=numbers, holds_durations=False)
    cells = numbers.tolist()
    for row, cell in zip(others.tolist(), as_list(take(raw.cells, others)), strict=True):
        cells[row] = cell
    return replace(raw, cells=cells)


def spelt_unit(raw: RawColumn) -> str | None:
    """Return the one unit that is typed beside a column's numbers, as in `12 months`, if any."""
    if holds_typed_durations(raw) or not len(parse(replace(raw, unit=None), "number").invalid):
        return None
    return common_unit(distinct_texts(raw.cells)[0])


def has_durations(raw: RawColumn) -> bool:
    """Say whether some cell of a column is a duration, and not a bare number."""
    if holds_typed_durations(raw):
        return True
    not_numbers = parse(replace(raw, unit=None), "number").invalid
    return not np.isnan(seconds_by_row(raw.take(not_numbers))).all()


def read_durations(raw: RawColumn, unit: DurationUnit) -> Floats:
    """Return the cells [row] of a target as numbers of this unit, which bare numbers are in."""
    spelt = spelt_unit(raw)
    if spelt_as := unit_of_time(spelt):  # the file's decimal mark applies to such numbers
        numbers = parse_complete(replace(raw, unit=spelt), "target")
        return numbers if spelt_as == unit else numbers * SECONDS[spelt_as] / SECONDS[unit]
    return parse_complete(counted_in(raw, unit) if has_durations(raw) else raw, "target")
