"""Parse the labels of periods, such as 2015 Q1, and dates that are written as numbers."""

import re
from datetime import UTC, datetime
from math import nan

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.parse.date_style import Digits, Period
from gbdt_core.data.parse.dates import MONTHS, POSIX_LATEST_YEAR, full_year
from gbdt_core.data.table.cells import Cells, map_texts, typed_numbers

SERIAL_OF_1970 = 25_569
# Serials from 1927 to 2099. A smaller number is more likely a year or a count.
SERIALS = (10_000, 73_051)
# Digits beyond these years are more likely a code.
YEARS = (1500, 2299)

_DAY = 86_400
_DIGITS = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_YEAR = r"(?P<year>[0-9]{4})"
_ANY_YEAR = r"'?(?P<year>[0-9]{4}|[0-9]{2})"
_GAP = r"[-/ .:_]?"
_LABELS: dict[Period, tuple[str, ...]] = {
    "week": (
        rf"{_YEAR}{_GAP}w(?P<number>[0-9]{{1,2}})",
        rf"w(?P<number>[0-9]{{1,2}})[-/ ]{_YEAR}",
    ),
    "month": (
        rf"{_YEAR}[-/](?P<number>[0-9]{{2}})",
        rf"{_YEAR}{_GAP}m(?P<number>[0-9]{{1,2}})",
        rf"{_YEAR}{_GAP}(?P<number>[a-z]{{3,9}})",
        rf"{_YEAR}年(?P<number>[0-9]{{1,2}})月",
        rf"(?P<number>[0-9]{{1,2}})[-/]{_YEAR}",
        rf"(?P<number>[a-z]{{3,9}})\.?,?{_GAP}{_YEAR}",
        r"(?P<number>[a-z]{3,9})(?:[-/]| ?')(?P<year>[0-9]{2})",
    ),
    "quarter": (
        rf"{_YEAR}{_GAP}q(?P<number>[1-4])",
        rf"q(?P<number>[1-4]){_GAP}{_YEAR}",
        r"q(?P<number>[1-4]) ?'(?P<year>[0-9]{2})",  # Q1-15 may as well number a question
        rf"(?P<number>[1-4])q{_GAP}{_ANY_YEAR}",
    ),
    "half-year": (
        rf"{_YEAR}{_GAP}h(?P<number>[12])",
        rf"h(?P<number>[12])[-/ ]{_YEAR}",
    ),
}
_PATTERNS = {period: list(map(re.compile, labels)) for period, labels in _LABELS.items()}
MONTHS_IN: dict[Period, int] = {"month": 1, "quarter": 3, "half-year": 6}


def parse_period(text: str, period: Period, latest_year: int = POSIX_LATEST_YEAR) -> float:
    """Return when the period with this label starts, in seconds since 1970, or else NaN.

    Weeks are those of ISO 8601, and quarters are those of the calendar year.
    """
    label = " ".join(text.lower().split())
    for pattern in _PATTERNS[period]:
        if found := pattern.fullmatch(label):
            number = int(found["number"]) if found["number"].isdigit() else None
            year = full_year(found["year"], latest_year)
            return _start(period, year, number or MONTHS.get(found["number"], 0))
    return nan


def _start(period: Period, year: int, number: int) -> float:
    if not YEARS[0] <= year <= YEARS[1]:
        return nan
    try:
        if period == "week":
            return datetime.fromisocalendar(year, number, 1).replace(tzinfo=UTC).timestamp()
        month = (number - 1) * MONTHS_IN[period] + 1
        return datetime(year, month, 1, tzinfo=UTC).timestamp()
    except ValueError:
        return nan


def digit_numbers(cells: Cells) -> Floats:
    """Return the cells [row] that are numbers or plain digits, with NaN for all the others."""
    if (numbers := typed_numbers(cells)) is not None:
        return numbers
    return map_texts(cells, lambda text: float(text) if _DIGITS.fullmatch(text) else nan)


def from_digits(numbers: Floats, digits: Digits) -> Floats:
    """Return the dates [row] that numbers spell, in seconds since 1970, or else NaN."""
    if digits == "serial":
        is_serial = (numbers >= SERIALS[0]) & (numbers < SERIALS[1])
        days = np.where(is_serial, numbers, nan) - SERIAL_OF_1970
        whole_seconds: Floats = np.floor(days * _DAY + 0.5)
        return whole_seconds
    years_place = 10 ** (len(digits) - 4)
    is_valid = (numbers >= YEARS[0] * years_place) & (numbers < (YEARS[1] + 1) * years_place)
    is_valid &= numbers == np.floor(numbers)
    # Fill each number up to the form yyyymmddhhmmss.
    full = np.where(is_valid, numbers, 0).astype(np.int64) * 10 ** (14 - len(digits))
    year = full // 10**10
    month, day, hour, minute, second = (full // 10**place % 100 for place in (8, 6, 4, 2, 0))
    if digits == "yyyymm":
        day += 1
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    is_valid &= (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    is_valid &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = dates.astype(np.int64) * _DAY + hour * 3600 + minute * 60 + second
    return np.where(is_valid, seconds, nan)


def digits_of(number: float) -> Digits | None:
    """Return the one form in which a number may be a date, going by its size."""
    if SERIALS[0] <= number < SERIALS[1]:
        return "serial"
    for digits in ("yyyymm", "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss"):
        if YEARS[0] <= number / 10 ** (len(digits) - 4) < YEARS[1] + 1:
            return digits
    return None
