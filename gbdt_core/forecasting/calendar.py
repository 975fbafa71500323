"""The calendar of some series: which times are steps, how they are counted, and how written.

A *time* is a plain number, or else seconds since 1970. A *local time* counts those seconds as the
wall clock shows them. `step_finding.py` learns a calendar from a table.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field, model_validator

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.parse.zones import is_zone, offsets_at, to_local, to_utc
from gbdt_core.data.table.cells import EXACT_INTEGERS
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.months import (
    DAY,
    MONDAY_TO_FRIDAY,
    MONTH_END,
    Anchor,
    Dates,
    Weekdays,
    days_gone,
    days_of,
    last_days,
)

GRID_TOLERANCE = 1e-3  # the share of a step by which a count of steps may miss a whole number
WEEK = 7 * DAY
MONDAY = 4 * DAY  # 5 January 1970, from which weeks are counted
MONTH = 2_629_746  # the mean length, in seconds
LARGEST_NUMBER = 1e100  # that a time may be, if it is no date

_END_OF_9999 = 253_402_300_800
_UNITS = {"week": WEEK, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_CYCLES = (DAY, WEEK, 364 * DAY, 3600, 60)  # in seconds, the likeliest season first
_LONGEST_SEASON = 300
_LONGEST_CYCLE = 1_000
_MOST_DAYS_OFF_ANCHOR = 3  # as when a holiday moves a payday


def _known_zone(zone: str) -> str:
    if not is_zone(zone):
        raise ValueError("the zone is unknown")
    return zone


def _rising(times: tuple[float, ...]) -> tuple[float, ...]:
    if (np.diff(times) <= 0).any():
        raise ValueError("the times do not rise")
    return times


_Zone = Annotated[str, AfterValidator(_known_zone)]
_Timetable = Annotated[tuple[Annotated[float, Field(ge=0, lt=WEEK)], ...], AfterValidator(_rising)]


@dataclass(frozen=True)
class Step:
    """What leads from one time of a series to the next. The defaults are those of format version 2.

    | `unit`        | One step is                                                          |
    |---------------|----------------------------------------------------------------------|
    | `number`      | `size` more                                                          |
    | `second`      | `size` seconds of elapsed time, whatever the clocks do               |
    | `day`         | `size` days later, at the same local time                            |
    | `working day` | the next of the `weekdays`, at the same local time                   |
    | `timetable`   | the next of the `timetable`, most often `size` seconds later         |
    | `month`       | `size` months later, on its anchor or else on the same day           |
    | `month end`   | the last day, `size` months later                                    |

    With several `anchors`, each of them is a step in every month.
    """

    unit: Literal["number", "second", "day", "working day", "timetable", "month", "month end"]
    size: Annotated[float, Field(gt=0, lt=LARGEST_NUMBER)]
    weekdays: Weekdays = MONDAY_TO_FRIDAY
    timetable: _Timetable = ()  # local seconds after the start of Monday
    anchors: Annotated[tuple[Anchor, ...], Field(max_length=3)] = ()
    zone: _Zone | None = None  # of local time, or None if the times are local already
    # A stamp that misses a multiple of so many seconds by a little stands for that multiple.
    rounding: Annotated[float, Field(ge=0, le=3600)] = 0.0
    written_zone: _Zone | None = "UTC"  # that of the table, or None if its times named no zone
    has_clock: bool = False  # whether the table's times were more than dates

    @model_validator(mode="after")
    def _has_steps(self) -> Self:
        """Check a stored calendar."""
        if self.unit == "timetable" and not self.timetable:
            raise ValueError("the timetable is empty")
        return self

    @property
    def is_monthly(self) -> bool:
        """Whether the steps follow the months."""
        return self.unit in ("month", "month end")

    @property
    def seconds(self) -> float:
        """The usual length of a step, or 0 if the times are plain numbers."""
        if self.is_monthly:
            return self.size * MONTH / self._steps_in_month
        lengths = {"number": 0, "second": 1, "timetable": 1, "day": DAY, "working day": DAY}
        return self.size * lengths[self.unit]

    def local_times(self, times: Floats) -> Floats:
        """Return what the wall clock shows at some times, without the jitter of their stamps."""
        local = times if self.zone is None else to_local(times, self.zone)
        return local - self._jitter(local)

    def count(self, origins: Floats, times: Floats) -> Floats:
        """Return how many steps each time lies after its origin: a fraction if it is no step."""
        if self.unit == "number":
            return (times - origins) / self.size
        if self.unit == "second":
            return self._steps_in(self._rounded(times) - self._rounded(origins))
        starts, ends = self.local_times(origins), self.local_times(times)
        if self.unit == "day":
            return self._steps_in(ends - starts)
        if self.unit == "working day":
            first_days = np.busday_offset(days_of(starts), 0, "backward", self.weekdays)
            n_days = np.busday_count(first_days, days_of(ends), self.weekdays)
            return np.asarray(n_days - 0.5 * self.is_closed_day(times))
        if self.unit == "timetable":
            return self._place_in_timetable(ends) - self._place_in_timetable(starts).round()
        return self._place_in_months(ends) - self._place_in_months(starts, is_origin=True)

    def advance(self, origins: Floats, steps: Ints) -> Floats:
        """Return the times so many steps after their origins."""
        if self.unit in ("number", "second"):
            return self._rounded(origins) + steps * self.size
        starts = self.local_times(origins)
        if self.unit == "day":
            local = starts + steps * self.seconds
        elif self.unit == "timetable":
            local = self._time_in_timetable(self._place_in_timetable(starts).round() + steps)
        else:
            local = self._days_after(starts, steps).astype(np.int64) * DAY + starts % DAY
        return local if self.zone is None else to_utc(local, self.zone)

    def is_closed_day(self, times: Floats) -> Bools:
        """Say of each time whether it lies on a day of the week that the working days leave out."""
        if self.unit != "working day":
            return np.zeros(len(times), bool)
        return np.asarray(~np.is_busday(days_of(self.local_times(times)), self.weekdays))

    def check_reach(self, last_times: Floats, horizon: int) -> None:
        """Refuse series whose next `horizon` steps could not be written, or not be told apart."""
        if not len(last_times):
            return
        if self.unit == "number":
            largest = np.abs(last_times).max() + horizon * self.size
            if largest >= LARGEST_NUMBER or np.spacing(largest) > self.size:
                message = (
                    f"The times would reach {largest:.3g}, which is too large to count steps of "
                    f"{self.size:g}. Number the steps from 1, or give dates."
                )
                raise GBDTError("invalid_time", message)
        elif self.advance(last_times.max(keepdims=True), np.array([horizon]))[0] >= _END_OF_9999:
            [last] = self.show(last_times.max(keepdims=True))
            message = (
                f"A series ends at {last}, so {self.describe(horizon)} later is past the year "
                "9999. Check that time, or lower horizon."
            )
            raise GBDTError("invalid_time", message)

    @property
    def usual_season(self) -> int | None:
        """The steps in the calendar's nearest cycle, or None for times that are plain numbers."""
        if self.unit == "number":
            return None
        if self.unit == "working day":
            return self.weekdays.count("1")
        if self.is_monthly:
            return max(int(12 // self.size), 1) * self._steps_in_month
        if self.unit == "timetable":
            by_day = set(np.bincount(self._timetable.astype(int) // DAY).tolist()) - {0}
            n_steps = by_day.pop() if len(by_day) == 1 else len(self.timetable)
            if n_steps <= _LONGEST_SEASON:
                return n_steps
        for seconds in _CYCLES:
            in_cycle = seconds / self.seconds
            if 1 < in_cycle <= _LONGEST_SEASON and in_cycle.is_integer():
                return int(in_cycle)
        return 1

    @property
    def long_cycle(self) -> int:
        """The steps in a second, longer cycle: a year of days, or a week of hours. Else it is 0."""
        if self.unit == "working day":
            return round(365 * self.weekdays.count("1") / 7)
        if self.unit == "timetable":
            in_week = len(self.timetable)
            return in_week if (self.usual_season or 0) < in_week <= _LONGEST_CYCLE else 0
        return {DAY: 365, 3600: 168}.get(int(self.seconds), 0)

    def describe(self, n_steps: int = 1) -> str:
        """Put so many steps into words, such as "12 months"."""
        amount, unit = self._in_words()
        amount *= n_steps
        return f"1 {unit}" if amount == 1 else f"{amount:g} {unit}s"

    def show(self, times: Floats) -> list[str | float]:
        """Return times as numbers, or as ISO 8601 text of one format, in the table's zone."""
        distinct, places = np.unique(times, return_inverse=True)
        shown = self._as_numbers(distinct) if self.unit == "number" else self._as_texts(distinct)
        return [shown[place] for place in places.tolist()]

    def moments(self, times: Floats) -> pl.Series:
        """Return what `show` writes as a column of numbers, of dates, or of times.

        Polars has no zone for an offset such as +05:30, so those times are given in UTC.
        """
        if self.unit == "number":
            return pl.Series(self.show(times), strict=False)
        moments = pl.Series((times * 1e6).round().astype(np.int64)).cast(pl.Datetime("us"))
        if self._are_dates(times):
            return moments.dt.date()
        if self.written_zone is None:
            return moments
        in_utc = moments.dt.replace_time_zone("UTC")
        is_nameless = (
            offsets_at(times, self.written_zone) % 3600
        ).any() and ":" in self.written_zone
        return in_utc if is_nameless else in_utc.dt.convert_time_zone(self.written_zone)

    def _jitter(self, local: Floats) -> Floats:
        """Return by how much each local time misses the round one that it stands for."""
        if not self.rounding:
            return np.zeros(len(local))
        misses = miss_of(local, self.rounding)
        most = min(self.rounding / 4, slack_of(self.seconds))
        return np.where(np.abs(misses) <= most, misses, 0.0)

    def _rounded(self, times: Floats) -> Floats:
        return times - self._jitter(times if self.zone is None else to_local(times, self.zone))

    def _steps_in(self, spans: Floats) -> Floats:
        """Return the steps in some spans of seconds. Nearly a whole number counts as that."""
        counts = spans / self.seconds
        is_near = np.abs(miss_of(spans, self.seconds)) <= slack_of(self.seconds)
        return np.where(is_near, counts.round(), counts)

    @cached_property
    def _timetable(self) -> Floats:
        return np.array(self.timetable)

    def _place_in_timetable(self, local: Floats) -> Floats:
        """Number the steps since 1970. A time between two of them has a half in its number."""
        weeks, in_week = np.divmod(local - MONDAY, WEEK)
        slack = slack_of(self.seconds)
        places = weeks * len(self.timetable) + np.searchsorted(self._timetable, in_week - slack)
        is_near = self._time_in_timetable(places) <= local + slack
        return np.asarray(np.where(is_near, places, places - 0.5))

    def _time_in_timetable(self, places: Floats) -> Floats:
        weeks, in_week = np.divmod(places.astype(np.int64), len(self.timetable))
        return np.asarray(MONDAY + weeks * WEEK + self._timetable[in_week])

    @property
    def _steps_in_month(self) -> int:
        return len(self.anchors) or 1

    def _place_in_months(self, local: Floats, is_origin: bool = False) -> Floats:
        """Number the steps since 1970. With a step to a month, any day of it will do."""
        days = days_of(local)
        months = days.astype("M8[M]")
        if self._steps_in_month == 1:
            return np.asarray(months.astype(np.int64) / self.size)
        distances = np.abs([(days - each.days_in(months)).astype(int) for each in self.anchors])
        places = months.astype(np.int64) * len(self.anchors) + distances.argmin(axis=0)
        is_between = (distances.min(axis=0) > _MOST_DAYS_OFF_ANCHOR) & (not is_origin)
        return np.asarray(places + 0.5 * is_between)

    def _days_after(self, starts: Floats, steps: Ints) -> Dates:
        """Return the days that lie so many working days or monthly steps after some local times."""
        days = days_of(starts)
        if self.unit == "working day":
            return np.asarray(np.busday_offset(days, steps, "backward", self.weekdays))
        if self._steps_in_month > 1:
            places = self._place_in_months(starts, is_origin=True).astype(np.int64) + steps
            n_months, in_month = np.divmod(places, len(self.anchors))
            by_anchor = [anchor.days_in(n_months.astype("M8[M]")) for anchor in self.anchors]
            return np.asarray(np.array(by_anchor)[in_month, np.arange(len(places))])
        months = days.astype("M8[M]") + (steps * int(self.size)).astype("m8[M]")
        if self.unit == "month end":
            return MONTH_END.days_in(months)
        if self.anchors:
            return self.anchors[0].days_in(months)
        same_days = months + days_gone(days).astype("m8[D]")
        return np.asarray(np.minimum(same_days, last_days(months)))

    def _in_words(self) -> tuple[float, str]:
        """Return the length of one step as an amount and a unit."""
        if self.unit == "working day":
            return 1, "working day"
        if self.is_monthly and self._steps_in_month == 1:
            return (self.size, "month") if self.size % 12 else (self.size / 12, "year")
        if self.is_monthly:
            return 1, "half-month" if self._steps_in_month == 2 else "ten-day period"
        if self.unit == "number" or (np.diff(self._timetable) % self.size).any():
            return 1, "step"
        unit = next((name for name, size in _UNITS.items() if self.seconds % size == 0), "second")
        has_closed_hours = 0 < len(self.timetable) * self.size < WEEK
        return self.seconds / _UNITS[unit], f"working {unit}" if has_closed_hours else unit

    def _as_numbers(self, times: Floats) -> list[str | float]:
        """Return plain numbers without the error that adding up steps has left in them."""
        decimals = max(9, 6 - math.floor(math.log10(self.size)))
        numbers = (round(time, decimals) for time in times.tolist())
        return [int(n) if n.is_integer() and abs(n) < EXACT_INTEGERS else n for n in numbers]

    def _are_dates(self, times: Floats) -> bool:
        """Say whether some times can be written with no time of day and no zone."""
        has_clock = self.has_clock or self.seconds < DAY or (times % DAY).any()
        return not has_clock and self.written_zone in (None, "UTC")

    def _as_texts(self, times: Floats) -> list[str | float]:
        if self._are_dates(times):
            return list(np.datetime_as_string(days_of(times)).tolist())
        zone = self.written_zone
        minutes_ahead = np.trunc(offsets_at(times, zone or "UTC") / 60).astype(int)
        local = ((times + 60 * minutes_ahead) * 1e6).round().astype(np.int64).astype("M8[us]")
        has_fractions = self.seconds % 1 or (times % 1).any()
        texts = np.datetime_as_string(local, "us" if has_fractions else "s").tolist()
        pairs = zip(texts, minutes_ahead.tolist(), strict=True)
        return [text + _zone_suffix(zone, minutes) for text, minutes in pairs]


def is_off_grid(n_steps: Floats) -> Bools:
    """Say of each result of `Step.count` whether it is no whole number of steps."""
    return np.abs(n_steps - n_steps.round()) > GRID_TOLERANCE


def slack_of(seconds: float) -> float:
    """Return how many seconds a stamp may be early or late, among steps of this length."""
    return min(seconds / 4, max(120, seconds / 24))


def miss_of(seconds: Floats, multiple: float) -> Floats:
    """Return by how much each of some numbers lies above the nearest multiple of another."""
    return seconds - (seconds / multiple).round() * multiple


def _zone_suffix(zone: str | None, minutes_ahead: int) -> str:
    if zone is None:
        return ""
    if zone == "UTC":
        return "Z"
    hours, minutes = divmod(abs(minutes_ahead), 60)
    return f"{'-' if minutes_ahead < 0 else '+'}{hours:02}:{minutes:02}"
