"""The regular step of a series' times: so many seconds, working days, months or plain numbers."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.parse.dates import iso_date

GRID_TOLERANCE = 1e-3  # the share of a step by which a time may miss its place

_Dates = NDArray[np.datetime64]
_DAY = 86_400
_UNITS = {"week": 7 * _DAY, "day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_CYCLES = (_DAY, 7 * _DAY, 364 * _DAY, 3600, 60)  # in seconds, the likeliest season first
_LONGEST_SEASON = 300


@dataclass(frozen=True)
class Step:
    """`size` counts in the `unit`. Times are seconds since 1970, unless the unit is `number`."""

    unit: Literal["number", "second", "working day", "month", "month end"]
    size: Annotated[float, Field(gt=0, lt=1e18)]

    @classmethod
    def between(cls, earlier: Floats, later: Floats, are_dates: bool) -> Self:
        """Return the commonest step between these pairs of successive times."""
        gaps = later - earlier
        if not are_dates:
            rounded = np.array([float(f"{gap:.6g}") for gap in gaps[:10_000]])
            return cls("number", _commonest(rounded))
        seconds = _commonest(gaps)
        if _are_months_apart(earlier, later, seconds):
            before, after = _in_month(earlier), _in_month(later)
            n_months = max(_commonest((after.month - before.month).astype(float)), 1.0)
            return cls("month" if before.days_left.any() else "month end", n_months)
        if seconds == _DAY and _skip_weekends(earlier, later):
            return cls("working day", 1.0)
        return cls("second", seconds)

    @property
    def is_monthly(self) -> bool:
        """Whether the step is a number of months."""
        return self.unit in ("month", "month end")

    def count(self, origins: Floats, times: Floats) -> Floats:
        """Return how many steps each time lies after its origin: a fraction if off the grid."""
        if self.is_monthly:
            return (_in_month(times).month - _in_month(origins).month) / self.size
        if self.unit == "working day":
            days = np.busday_count(_days(origins), _days(times))
            return np.asarray(days + 0.5 * ~np.is_busday(_days(times)))
        return (times - origins) / self.size

    def advance(self, origins: Floats, steps: Ints) -> Floats:
        """Return the times so many steps after their origins."""
        if self.unit in ("number", "second"):
            return origins + steps * self.size
        if self.unit == "working day":
            days = np.busday_offset(_days(origins), steps, "forward")
        else:
            start = _in_month(origins)
            months = (start.month + steps * int(self.size)).astype("datetime64[M]")
            days = _last_days(months)
            if self.unit == "month":  # the same day of the month, unless the month is too short
                days = np.minimum(months + start.days_gone.astype("timedelta64[D]"), days)
        return np.asarray(days.astype(np.int64) * _DAY + origins % _DAY)

    @property
    def usual_season(self) -> int | None:
        """The steps in the calendar's nearest cycle, or None for times that are plain numbers."""
        if self.unit == "number":
            return None
        if self.unit == "working day":
            return 5
        if self.is_monthly:
            return max(int(12 // self.size), 1)
        for seconds in _CYCLES:
            n_steps = seconds / self.size
            if 1 < n_steps <= _LONGEST_SEASON and n_steps.is_integer():
                return int(n_steps)
        return 1

    @property
    def long_cycle(self) -> int:
        """The steps in a second, longer cycle: a year of days, or a week of hours. Else it is 0."""
        known = {("second", _DAY): 365, ("working day", 1): 261, ("second", 3600): 168}
        return known.get((self.unit, int(self.size)), 0)

    def describe(self, n_steps: int = 1) -> str:
        """Put so many steps into words, such as "12 months"."""
        amount = n_steps * self.size
        unit = self.unit.removesuffix(" end")
        if unit == "number":
            amount, unit = n_steps, "step"
        elif unit == "second":
            unit = next((name for name, size in _UNITS.items() if self.size % size == 0), unit)
            amount /= _UNITS[unit]
        elif unit == "month" and self.size % 12 == 0:
            amount /= 12
            unit = "year"
        return f"1 {unit}" if amount == 1 else f"{amount:g} {unit}s"

    def show(self, times: Floats) -> list[str | float]:
        """Return times as a user would write them."""
        distinct, places = np.unique(times, return_inverse=True)
        if self.unit == "number":
            shown: list[str | float] = [
                int(t) if t.is_integer() else t for t in distinct.round(9).tolist()
            ]
        else:
            shown = list(map(iso_date, distinct.tolist()))
        return [shown[k] for k in places.tolist()]


def is_off_grid(n_steps: Floats) -> Bools:
    """Say of each result of `Step.count` whether it is no whole number of steps."""
    return np.abs(n_steps - n_steps.round()) > GRID_TOLERANCE


def _are_months_apart(earlier: Floats, later: Floats, commonest_gap: float) -> bool:
    """Say whether pairs of times keep their place in the month, from its start or from its end."""
    gaps = later - earlier
    if gaps.min() < 25 * _DAY:
        return False
    before, after = _in_month(earlier), _in_month(later)
    shift_from_start = np.abs(before.days_gone - after.days_gone)
    shift_from_end = np.abs(before.days_left - after.days_left)
    shift = np.minimum(shift_from_start, shift_from_end)
    # Times that are exactly four weeks apart also shift by only a few days.
    is_fixed_period = shift.any() and not (gaps % commonest_gap).any()
    return bool(np.mean(shift <= 3) > 0.9 and not is_fixed_period)


def _skip_weekends(earlier: Floats, later: Floats) -> bool:
    """Say whether pairs of daily times pass from Friday to Monday, with none on a weekend."""
    spans_a_weekend = (later - earlier == 3 * _DAY).any()
    return bool(spans_a_weekend and np.is_busday(_days(np.append(earlier, later))).all())


def _commonest(gaps: Floats) -> float:
    distinct, counts = np.unique(gaps, return_counts=True)
    # Where many dates are missing, the least gap may not be the commonest, yet divides the others.
    return float(distinct[np.argmax(counts >= counts.max() / 4)])


def _days(seconds: Floats) -> _Dates:
    return (seconds // _DAY).astype(np.int64).astype("datetime64[D]")


def _last_days(months: _Dates) -> _Dates:
    next_firsts = (months + np.timedelta64(1, "M")).astype("datetime64[D]")
    return np.asarray(next_firsts - np.timedelta64(1, "D"))


class _InMonth(NamedTuple):
    """Where some times lie among the months. Each array is [time]."""

    month: Ints  # counted from January 1970
    days_gone: Ints  # since the month's first day
    days_left: Ints  # until its last


def _in_month(seconds: Floats) -> _InMonth:
    days = _days(seconds)
    months = days.astype("datetime64[M]")
    return _InMonth(
        month=months.astype(np.int64),
        days_gone=(days - months.astype("datetime64[D]")).astype(np.int64),
        days_left=(_last_days(months) - days).astype(np.int64),
    )
