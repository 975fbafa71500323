"""Parse dates as people write them, into seconds since 1970. A time with no zone is UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone
from math import nan

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.table.cells import unparsed_rows

ORDERS = ("dmy", "mdy", "ymd")
POSIX_LATEST_YEAR = 2068  # POSIX reads the year 68 as 2068, and 69 as 1969

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:n]: i for i, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.]+(?:Z|[-+][0-9:]+)?)?")
_CLOCK = re.compile(
    r"(?:t|,? | at )([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]{1,9}))?)?"
    r" ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?:([-+])([0-9]{2}):?([0-9]{2})?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = (
    re.compile(r"(?P<y>[0-9]{4})([-/.])(?P<m>[0-9]{1,2})\2(?P<d>[0-9]{1,2})"),
    re.compile(r"(?P<y>[0-9]{4})年(?P<m>[0-9]{1,2})月(?P<d>[0-9]{1,2})日"),
    re.compile(r"(?P<y>(?:19|20)[0-9]{2})(?P<m>[0-9]{2})(?P<d>[0-9]{2})"),
    re.compile(r"(?P<y>(?:19|20)[0-9]{2})[-/](?P<m>[0-9]{2})"),
    re.compile(r"(?P<y>[0-9]{4})[- ](?P<m>[a-z]{3,9})[- ](?P<d>[0-9]{1,2})"),
)
_DAY, _YEAR = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?", r"(?P<y>[0-9]{4}|[0-9]{2})"
_NAMED_MONTH = (
    re.compile(rf"{_DAY}\.?[-/ ]?(?P<m>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}"),
    re.compile(rf"(?P<m>[a-z]{{3,9}})\.?[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}"),
    re.compile(r"(?P<m>[a-z]{3,9})\.?[-/ ](?P<y>[0-9]{4})"),
)
_ANY_ORDER = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})")
_FOUR_DIGITS = re.compile(r"[0-9]{4}")
_NO_DATE = (nan,) * len(ORDERS)

_BULK = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:([T ])[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9:]{5})?)?"
)


def parse_date(
    text: str, year_first: bool = False, latest_year: int = POSIX_LATEST_YEAR
) -> tuple[float, ...]:
    """Return the text's instant under each of `ORDERS`, or NaN where it has none.

    Few write 24/03/15 for 15 March 2024, so that reading counts only with `year_first`.
    `latest_year` is the latest that two digits can stand for.
    """
    if _ISO.fullmatch(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return _NO_DATE
        return (moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(),) * len(ORDERS)
    if len(text) > 64:
        return _NO_DATE
    day, clock = _split_clock(_WEEKDAY.sub("", " ".join(text.lower().split())))
    if clock is None:
        return _NO_DATE
    for pattern in (*_YEAR_FIRST, *_NAMED_MONTH):
        if found := pattern.fullmatch(day):
            year = full_year(found["y"], latest_year)
            instant = _instant(year, found["m"], found.groupdict().get("d", "1"), clock)
            return (instant,) * len(ORDERS)
    found = _ANY_ORDER.fullmatch(day)
    if found is None:
        return _NO_DATE
    a, separator, b, c = found.groups()
    if separator == "." and len(c) == 2 and len(a + b) < 4:  # a version, such as 1.2.10
        return _NO_DATE
    may_lead = len(a) == len(c) == 2 and (year_first or separator == "-")
    return (
        _instant(full_year(c, latest_year), b, a, clock),
        _instant(full_year(c, latest_year), a, b, clock),
        _instant(full_year(a, latest_year), b, c, clock) if may_lead else nan,
    )


def _split_clock(text: str) -> tuple[str, timedelta | None]:
    """Return the day's text and the time since its midnight in UTC, or None for an invalid time."""
    found = _CLOCK.search(text)
    if found is None:
        return text, timedelta()
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = found.groups("0")
    if int(hour) > (23 if half == "0" else 12) or int(minute) > 59 or int(second) > 59:
        return text, None
    clock = timedelta(
        hours=int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "p"),
        minutes=int(minute),
        seconds=int(second),
        microseconds=int(fraction.ljust(6, "0")[:6]),
    )
    zone = timedelta(hours=int(zone_hours), minutes=int(zone_minutes))
    return text[: found.start()], clock + zone if sign == "-" else clock - zone


def full_year(digits: str, latest_year: int) -> int:
    """Return the year that four digits spell, or the last up to `latest_year` that ends in two."""
    if len(digits) == 4:
        return int(digits)
    return latest_year - (latest_year - int(digits)) % 100


def has_short_year(text: str) -> bool:
    """Return whether the text of a date has only two digits for its year."""
    before_minutes, _, _ = text.partition(":")
    return _FOUR_DIGITS.search(before_minutes) is None


def _instant(year: int, month: str, day: str, clock: timedelta) -> float:
    try:
        number = int(month) if month.isdigit() else MONTHS[month]
        return (datetime(year, number, int(day), tzinfo=UTC) + clock).timestamp()
    except (KeyError, ValueError, OverflowError):
        return nan


def bulk_dates(column: pl.Expr, first: object) -> pl.Expr | None:
    """Return an expression that parses the cells shaped like `first`, if that is an ISO date."""
    if not isinstance(first, str) or (shape := _BULK.fullmatch(first)) is None:
        return None
    gap, fraction, zone = shape.groups("")
    form = "%Y-%m-%d" + (gap and f"{gap}%H:%M:%S") + (fraction and "%.f")
    form += zone if zone in ("", "Z") else "%:z"
    moments = column.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    moments = moments.dt.replace_time_zone("UTC" if zone else None)
    # Polars would take 24-03-15 for a day in the year 24.
    return pl.when(column.str.len_bytes() == len(first)).then(moments)


def plain_dates(cells: pl.Series) -> tuple[Floats, Ints]:
    """Return the seconds [row] that `bulk_dates` parses, and the rows left for `parse_date`."""
    reader = bulk_dates(pl.first(), cells.drop_nulls().first())
    if reader is None:
        return np.full(len(cells), nan), np.flatnonzero(cells.is_not_null().to_numpy())
    moments = cells.to_frame().select(reader).to_series()
    return seconds(moments), unparsed_rows(cells, moments)


def seconds(moments: pl.Series) -> Floats:
    """Return a Polars column of dates or times as seconds since 1970 [row]."""
    microseconds: Floats = moments.dt.epoch("us").cast(pl.Float64).to_numpy()
    return microseconds / 1e6


def iso_date(instant: float, offset: float = 0) -> str:
    """Return seconds since 1970 as ISO 8601, in the zone that is `offset` seconds ahead of UTC.

    Midnight in UTC is written with no time.
    """
    within_calendar = min(max(instant + offset, -62_135_596_800), 253_402_300_799)
    clock = _EPOCH + timedelta(seconds=within_calendar)
    moment = clock.replace(tzinfo=timezone(timedelta(seconds=offset)))
    return moment.isoformat().replace("+00:00", "Z").removesuffix("T00:00:00Z")
