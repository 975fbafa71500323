"""The regular step of a series' times: so many seconds, working days, months or plain numbers."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.parse.dates import iso_date

_Dates = NDArray[np.datetime64]
_DAY = 86_400
_UNITS = {"week": 7 * _DAY, "day": _DAY, "hour": 3600, "minute": 60, "second": 1}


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
            return cls("number", _commonest(np.array([float(f"{g:.6g}") for g in gaps[:10_000]])))
        usual = _commonest(gaps)
        if gaps.min() >= 25 * _DAY:
            (a, a_day, a_left), (b, b_day, b_left) = _calendar(earlier), _calendar(later)
            drift = np.minimum(np.abs(a_day - b_day), np.abs(a_left - b_left))
            if np.mean(drift <= 3) > 0.9 and (drift.max() == 0 or (gaps % usual).any()):
                unit: Literal["month", "month end"] = "month" if a_left.any() else "month end"
                return cls(unit, max(_commonest((b - a).astype(float)), 1.0))
        if usual == _DAY and (gaps == 3 * _DAY).any():
            weekdays = (np.append(earlier, later) // _DAY + 3) % 7
            if weekdays.max() < 5:
                return cls("working day", 1.0)
        return cls("second", usual)

    def count(self, origins: Floats, times: Floats) -> Floats:
        """Return how many steps each time lies after its origin.

        It is no whole number off the grid.
        """
        if self.unit in ("month", "month end"):
            return (_calendar(times)[0] - _calendar(origins)[0]) / self.size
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
            months, day, _ = _calendar(origins)
            first = (months + steps * int(self.size)).astype("datetime64[M]")
            days = _last_days(first)
            if self.unit == "month":
                days = np.minimum(first + day.astype("timedelta64[D]"), days)
        return np.asarray(days.astype(np.int64) * _DAY + origins % _DAY)

    @property
    def usual_season(self) -> int | None:
        """The steps in the calendar's nearest cycle, or None for times that are plain numbers."""
        if self.unit == "number":
            return None
        if self.unit != "second":
            return 5 if self.unit == "working day" else max(int(12 // self.size), 1)
        cycles = (cycle / self.size for cycle in (_DAY, 7 * _DAY, 364 * _DAY, 3600, 60))
        return next((int(n) for n in cycles if 1 < n <= 300 and n.is_integer()), 1)

    @property
    def long_cycle(self) -> int:
        """The steps in a second, longer cycle: a year of days, or a week of hours. Else it is 0."""
        known = {("second", _DAY): 365, ("working day", 1): 261, ("second", 3600): 168}
        return known.get((self.unit, int(self.size)), 0)

    def describe(self, n_steps: int = 1) -> str:
        """Put so many steps into words, such as "12 months"."""
        amount, unit = n_steps * self.size, self.unit.removesuffix(" end")
        if unit == "number":
            amount, unit = n_steps, "step"
        elif unit == "second":
            unit = next((name for name, size in _UNITS.items() if self.size % size == 0), unit)
            amount /= _UNITS[unit]
        elif unit == "month" and self.size % 12 == 0:
            amount, unit = amount / 12, "year"
        return f"{amount:g} {unit}{'s' * (amount != 1)}"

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


def _commonest(gaps: Floats) -> float:
    distinct, counts = np.unique(gaps, return_counts=True)
    # Where many dates are missing, the least gap may not be the commonest, yet divides the others.
    return float(distinct[np.argmax(counts >= counts.max() / 4)])


def _days(seconds: Floats) -> _Dates:
    return (seconds // _DAY).astype(np.int64).astype("datetime64[D]")


def _last_days(months: _Dates) -> _Dates:
    next_firsts = (months + np.timedelta64(1, "M")).astype("datetime64[D]")
    return np.asarray(next_firsts - np.timedelta64(1, "D"))


def _calendar(seconds: Floats) -> tuple[Ints, Ints, Ints]:
    """Return the months since 1970, the days since each month's first, and those until its last."""
    days = _days(seconds)
    months = days.astype("datetime64[M]")
    since, until = days - months.astype("datetime64[D]"), _last_days(months) - days
    return months.astype(np.int64), since.astype(np.int64), until.astype(np.int64)
