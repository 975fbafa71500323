"""Decide from a training column how its dates are read: their form, their zone, their century."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, get_args

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.inference.mixtures import is_word
from gbdt_core.data.parse.columns import ParsedColumn, parse, place_in_zone
from gbdt_core.data.parse.date_style import DateStyle, Digits, Period
from gbdt_core.data.parse.dates import ORDERS
from gbdt_core.data.parse.periods import (
    SERIAL_OF_1970,
    digit_numbers,
    digits_of,
    from_digits,
    parse_period,
)
from gbdt_core.data.parse.zones import zone_name, zone_with_offsets
from gbdt_core.data.table.cells import (
    FEW_ROWS,
    MISSING,
    Cells,
    as_list,
    distinct_texts,
    take,
)
from gbdt_core.data.table.names import words_of
from gbdt_core.data.table.raw import RawColumn

_DAY = 86_400
_BIRTH_WORDS = {"birth", "birthday", "birthdate", "dateofbirth", "born", "dob", "geburtsdatum"}
_BIRTH_WORDS |= {"nacimiento", "naissance", "nascimento"}
_DATE_WORDS = {"date", "dates", "dt", "datetime", "timestamp", "datum", "dato", "fecha"}
_DATE_WORDS |= {"日付", "日期"} | _BIRTH_WORDS
# These may name a count or a duration too, so only digits that spell a year are dates under them.
_CALENDAR_WORDS = {"time", "day", "month", "period", "yearmonth", "ym", "ymd", "yyyymm", "yyyymmdd"}
_CALENDAR_WORDS |= {"ds", "at", "on", "created", "updated", "data", "mes", "mois", "monat"}
_ENDS_IN_DATE = re.compile(r"(?<!up)(?<!candi)(?<!vali)(?<!man)(?:date|datum)$|^date")
# As in sales_to_date, days_since_date or date_count.
_AMOUNT_WORDS = {"to", "since", "days", "count", "amount", "total", "sum", "sales", "price"}
_FUTURE_WORDS = {"expiry", "expires", "expiration", "exp", "maturity", "matures", "due", "until"}
# How many years ahead of training a date is still likely to lie.
_YEARS_AHEAD, _YEARS_AHEAD_OF_BIRTH, _YEARS_AHEAD_OF_EXPIRY = 10, 1, 50
_MAX_GAP = 3  # years that lie no further apart belong to one run


def find_form(raw: RawColumn, is_time: bool, is_declared: bool) -> DateStyle | None:
    """Return the style of a column whose cells are all dates in digits, or all labels of periods.

    `is_time` says that the option `time` names the column, and `is_declared` that `types` calls
    it a date. Without either, digits are dates only under a name like a date's.
    """
    if isinstance(raw.cells, pl.Series) and raw.cells.dtype.is_temporal():
        return None
    words = words_of(raw.name)
    if is_time or is_declared or _names_a_date(words) or _CALENDAR_WORDS.intersection(words):
        digits = _find_digits(raw, words, is_time, is_declared)
        if digits is not None:
            return DateStyle(digits=digits, period="month" if digits == "yyyymm" else None)
    period = _find_period(raw.cells, is_time or is_declared)
    return None if period is None else DateStyle(period=period)


def deciding_rows(values: Floats, are_dates: bool) -> Ints:
    """Return the rows of stored numbers or dates that decide the style, besides the extremes.

    Those are the first number that spells no date, and the first date that has a time of day.
    """
    seconds = values
    if not are_dates:
        digits = digits_of(np.fmin.reduce(values, initial=np.inf))
        if digits is None:
            return np.zeros(0, np.int64)
        seconds = from_digits(values, digits)
    is_invalid = np.isnan(seconds) & ~np.isnan(values)
    return np.append(np.flatnonzero(is_invalid)[:1], np.flatnonzero(_has_clock(seconds))[:1])


def settle_style(parsed: ParsedColumn) -> ParsedColumn:
    """Decide the style of dates that were parsed as they are written, and return them read by it.

    The style is the result's `raw.date_style`.
    """
    raw = parsed.raw
    written = _likeliest_values(parsed)
    order: Any = min(parsed.fits) if len(parsed.fits) == 1 else None
    style = replace(raw.date_style, latest_year=_latest_year(parsed, written), order=order)
    if parsed.has_short_years:
        parsed = parse(replace(raw, date_style=style), "datetime")
        written = _likeliest_values(parsed)
    zone, own_offsets = _find_zone(parsed, written)
    parsed.raw.date_style = replace(style, zone=zone, own_offsets=own_offsets)
    parsed.raw.holds_days = False
    place_in_zone(parsed)
    return parsed


def as_instants(parsed: ParsedColumn) -> ParsedColumn:
    """Return settled dates so that no cell is moved from its instant to keep its local time.

    The times of a forecast are read so, since they must keep their step.
    """
    style = parsed.raw.date_style
    if not style.own_offsets:
        return parsed
    style = replace(style, zone=style.zone or "UTC", own_offsets=False)
    return parse(replace(parsed.raw, date_style=style), "datetime")


def _names_a_date(words: Collection[str]) -> bool:
    return any(word in _DATE_WORDS or _ENDS_IN_DATE.search(word) for word in words)


def _find_digits(
    raw: RawColumn, words: list[str], is_time: bool, is_declared: bool
) -> Digits | None:
    """Return the form in which every cell of a column is a date, if there is one."""
    first = _first_text(raw.cells)
    if not first.replace(".", "", 1).isdecimal() or (digits := digits_of(float(first))) is None:
        return None
    if digits == "yyyymm" and {"week", "quarter"}.intersection(words) and not is_declared:
        return None
    numbers = digit_numbers(raw.cells)
    others, _ = distinct_texts(take(raw.cells, np.flatnonzero(np.isnan(numbers))))
    numbers = numbers[~np.isnan(numbers)]
    is_dated = ~np.isnan(from_digits(numbers, digits))
    if is_declared:  # any other cell is then refused by its row
        return digits
    if not is_dated.all() or not all(map(_may_be_gap, others)):
        return None
    if digits != "serial":
        return digits
    is_named = _names_a_date(words) and _AMOUNT_WORDS.isdisjoint(words)
    return digits if is_named or (is_time and numbers.min() >= SERIAL_OF_1970) else None


def _may_be_gap(text: str) -> bool:
    return text.lower() in MISSING or is_word(text)


def _first_text(cells: Cells) -> str:
    """Return an early cell that has a digit, or "" if the column starts with words alone."""
    texts, _ = distinct_texts(as_list(take(cells, slice(FEW_ROWS))))
    if all(text.lower() in MISSING for text in texts):
        texts, _ = distinct_texts(cells)
    return next((text for text in texts if not _may_be_gap(text)), "")


def _find_period(cells: Cells, must_be_dates: bool) -> Period | None:
    """Return the kind of period that every cell of a column names, if there is one."""
    is_numeric = isinstance(cells, pl.Series) and cells.dtype.is_numeric()
    if is_numeric or isinstance(cells, np.ndarray):
        return None
    first = _first_text(cells)
    for period in get_args(Period):
        if np.isnan(parse_period(first, period)):
            continue
        labels = [text for text in distinct_texts(cells)[0] if not _may_be_gap(text)]
        if _are_days_of_months(labels):
            return None
        are_valid = not any(np.isnan(parse_period(label, period)) for label in labels)
        if are_valid or must_be_dates:
            found: Period = period
            return found
    return None


def _are_days_of_months(labels: list[str]) -> bool:
    """Say whether labels such as Jan-15 run through a month, and so have a day and no year."""
    matches = [re.fullmatch(r"[A-Za-z]+[-/]([0-9]{2})", label) for label in labels]
    numbers = [int(found[1]) for found in matches if found]
    return len(numbers) == len(labels) and 1 <= min(numbers) <= 7 and 28 <= max(numbers) <= 31


def _likeliest_values(parsed: ParsedColumn) -> Floats:
    """Return the values [row], with the ambiguous ones in the order that is known so far."""
    if parsed.alternatives is None:
        return parsed.values
    order = parsed.raw.setting("date_order") or min(parsed.fits, default="dmy")
    values = parsed.values.copy()
    values[parsed.ambiguous] = parsed.alternatives[:, ORDERS.index(order)]
    return values


def _has_clock(seconds: Floats) -> Bools:
    days = seconds / _DAY
    return np.floor(days) < days


def _find_zone(parsed: ParsedColumn, written: Floats) -> tuple[str | None, bool]:
    """Return the `zone` and the `own_offsets` of a column's style."""
    rows = parsed.zoned_rows()
    timezone = parsed.raw.setting("timezone")
    if not len(rows):
        return (timezone if timezone and _has_clock(written).any() else None), False
    if zone := timezone or zone_name(parsed.raw.cells):
        return zone, False
    assert parsed.offsets is not None
    zone = zone_with_offsets(written[rows], parsed.offsets[rows])
    return zone, zone != "UTC"


def _latest_year(parsed: ParsedColumn, written: Floats) -> int:
    """Return the latest year that two digits stand for, such that no date lies far ahead.

    This is the one place that looks at today's date. The model stores the result.
    """
    if given := parsed.raw.setting("latest_year"):
        return int(given)
    this_year = datetime.now(UTC).year
    words = words_of(parsed.raw.name)
    limit = this_year + _YEARS_AHEAD
    if _BIRTH_WORDS.intersection(words):
        limit = this_year + _YEARS_AHEAD_OF_BIRTH
    elif _FUTURE_WORDS.intersection(words):
        limit = this_year + _YEARS_AHEAD_OF_EXPIRY
    if not parsed.has_short_years:
        has_later = _years(np.fmax.reduce(written, initial=0, keepdims=True))[0] > limit
        return this_year + _YEARS_AHEAD_OF_EXPIRY if has_later else limit
    endings = set((_years(written[~np.isnan(written)]) % 100).tolist())
    # Where the limit would cut a run of years in two, the whole run goes to the earlier century.
    for year in range(limit, 1998, -1):
        back = next((k for k in range(100) if (year - k) % 100 in endings), 100)
        ahead = next((k for k in range(1, 101) if (year + k) % 100 in endings), 100)
        if back + ahead > _MAX_GAP:
            return year
    return this_year


def _years(seconds: Floats) -> Ints:
    return seconds.astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970
