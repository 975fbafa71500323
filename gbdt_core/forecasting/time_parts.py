"""Join the columns that each hold a part of a time, such as a year and a month, into one."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.dataset import infer_time, read_times
from gbdt_core.data.parse.dates import MONTHS, parse_date
from gbdt_core.data.parse.periods import YEARS
from gbdt_core.data.table.cells import listed, map_texts
from gbdt_core.data.table.names import words_of
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError

_DAY = 86_400
# The parts that may follow each part. Unless its name says otherwise, a column is the first.
_SMALLER_PARTS = {
    "year": ("month", "quarter", "week", "day of the year"),
    "quarter": ("month",),
    "month": ("day",),
    "week": ("weekday",),
    "weekday": ("hour",),
    "day of the year": ("hour",),
    "day": ("hour",),
    "hour": ("minute",),
    "minute": ("second",),
    "second": (),
}
_NAMES = {
    "month": {"month", "mon", "mo", "mm"},
    "quarter": {"quarter", "qtr", "q", "quartal", "trimestre"},
    "week": {"week", "wk", "ww", "isoweek", "weekofyear", "woche", "kw", "semana", "semaine"},
    "day of the year": {"day", "doy", "yday", "dayofyear"},
}
_RANGES = {
    "year": YEARS,
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "weekday": (1, 7),
    "day of the year": (1, 366),
    "day": (1, 31),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 59),
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
PARTS = frozenset(_RANGES)


def name_parts(columns: Sequence[RawColumn]) -> tuple[str, ...]:
    """Say which part of a time each column holds. The first holds years, or else dates."""
    _, first = read_times(infer_time(columns[0]))
    parts = ["date" if first.type == "datetime" else "year"]
    for column in columns[1:]:
        choices = _SMALLER_PARTS["day" if parts[-1] == "date" else parts[-1]]
        if not choices:
            message = f"time names {listed([each.name for each in columns], 8)}, which go past the"
            raise GBDTError("invalid_time", f"{message} second. Leave out the smallest parts.")
        words = words_of(column.name)
        named = (part for part in choices if _NAMES.get(part, set()).intersection(words))
        parts.append(next(named, choices[0]))
    if parts[1:] == ["month"] and np.nanmax(_numbers(columns[1], "month"), initial=0) == 4:
        _check_not_quarters(columns)
    return tuple(parts)


def join_parts(columns: Sequence[RawColumn], parts: Sequence[str]) -> pl.Series:
    """Return the times [row], without a zone, that some columns spell. Refuse a bad cell."""
    if parts[0] == "date":
        seconds, _ = read_times(infer_time(columns[0]))
    else:
        years = _checked_numbers(columns[0], "year").astype(np.int64)
        seconds = _seconds((years - 1970).astype("M8[Y]"))
    for column, part in zip(columns[1:], parts[1:], strict=True):
        seconds = _with_part(seconds, column, part)
    return pl.Series((seconds * 1e6).round().astype(np.int64)).cast(pl.Datetime("us"))


def _with_part(starts: Floats, column: RawColumn, part: str) -> Floats:
    """Return the times that a further part gives, within the periods that begin at `starts`."""
    numbers = _checked_numbers(column, part)
    if part in _SECONDS:
        return starts + (numbers * _SECONDS[part]).round()
    before = numbers.astype(np.int64) - 1
    if part in ("quarter", "month"):
        januaries = starts.astype("M8[s]").astype("M8[Y]").astype("M8[M]")
        n_months = 3 * before if part == "quarter" else before
        return _seconds(januaries + n_months.astype("m8[M]"))
    if part == "weekday":
        return starts + before * _DAY
    if part == "week":  # ISO 8601: the first week of a year is the one with 4 January
        fourths = starts + 3 * _DAY
        times = fourths - (fourths // _DAY + 3) % 7 * _DAY + before * 7 * _DAY
        inside = times + 3 * _DAY  # a week belongs to the year of its Thursday
    else:
        times = inside = starts + before * _DAY
    period = "M8[M]" if part == "day" else "M8[Y]"
    is_outside = inside.astype("M8[s]").astype(period) != starts.astype("M8[s]").astype(period)
    if is_outside.any():
        whole = "month" if part == "day" else "year"
        problem = f"{{}} is no {part} in this row's {whole}. Correct it, or give dates as time."
        raise column.error("invalid_time", int(is_outside.argmax()), problem)
    return np.asarray(times)


def _checked_numbers(column: RawColumn, part: str) -> Floats:
    numbers = _numbers(column, part)
    least, most = _RANGES[part]
    is_valid = (least <= numbers) & (numbers <= most)
    if not is_valid.all():
        problem = (
            f"{{}} is no {part} from {least} to {most}. Correct it. The columns in time go from "
            "the largest part to the smallest, as year, month, day and hour do."
        )
        raise column.error("invalid_time", int(is_valid.argmin()), problem)
    return numbers


def _numbers(column: RawColumn, part: str) -> Floats:
    column.check_scalars()
    return map_texts(column.cells, lambda text: _number(text.lower(), part))


def _number(text: str, part: str) -> float:
    """Return the number in a cell such as "7", "Jul", "Q3" or, in hours, "07:30". Else NaN."""
    if part == "month" and text.rstrip(".") in MONTHS:
        return float(MONTHS[text.rstrip(".")])
    if part == "hour" and ":" in text:
        return 24.0 if text.startswith("24:00") else parse_date(f"1970-01-01, {text}")[0] / 3600
    digits = text.removeprefix(part[0]).removesuffix(".0")
    return float(digits) if digits.isdecimal() else np.nan


def _check_not_quarters(columns: Sequence[RawColumn]) -> None:
    """Refuse a column that runs from 1 to 4 in several years, unless it is named as months are."""
    years, periods = columns
    has_several_years = np.ptp(_numbers(years, "year")) > 0
    if has_several_years and _NAMES["month"].isdisjoint(words_of(periods.name)):
        problem = 'this may count quarters or months. Name the column "quarter" or "month".'
        raise periods.error("invalid_time", 0, problem)


def _seconds(moments: np.typing.NDArray[np.datetime64]) -> Floats:
    return moments.astype("M8[s]").astype(np.float64)
