"""The public holidays of a country or region, as inputs of a forecast."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import holidays
import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Column
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.months import DAY

_NEAR_DAYS = 4  # within so many days, or within a longer step, a holiday is near
_NO_HOLIDAY = "none"
_YEARS = (1800, 2200)  # the library has no holidays outside these


@dataclass(frozen=True)
class Holidays:
    """The holidays of one place. All times here are local, in seconds since 1970."""

    place: str  # a country's code, and perhaps a region's after a hyphen
    names: tuple[str, ...]  # of the holidays that training saw

    @classmethod
    def of(cls, place: str, times: Floats) -> Self:
        """Return the holidays of the years that some times span, or refuse an unknown place."""
        _, names = _holidays_around(place, _days(times))
        return cls(place, tuple(sorted(set(names) - {_NO_HOLIDAY})))

    def columns(self) -> list[Column]:
        """Return the columns that `inputs` fills."""
        return [
            Column("holidays", "number", has_missing=True),
            Column("days after the nearest holiday", "number", has_missing=True),
            Column("nearest holiday", "category", (_NO_HOLIDAY, *self.names), has_missing=True),
        ]

    def inputs(self, times: Floats, step_seconds: float) -> Floats:
        """Return the inputs [time, input]: the holidays within each step, and the nearest one."""
        days = _days(times)
        dates, names = _holidays_around(self.place, days)
        step_days = math.ceil(step_seconds / DAY)
        following = np.searchsorted(dates, days)
        n_within = np.searchsorted(dates, days + step_days) - following

        is_before_nearer = days - dates[following - 1] <= dates[following] - days
        nearest = following - is_before_nearer
        days_after = days - dates[nearest]
        is_near = np.abs(days_after) <= max(_NEAR_DAYS, step_days)
        code_of = {name: code for code, name in enumerate(self.names, start=1)}
        codes = np.array([code_of.get(name, np.nan) for name in names])[nearest]
        inputs = [n_within, np.where(is_near, days_after, np.nan), np.where(is_near, codes, 0)]
        return np.column_stack(inputs)

    def is_holiday(self, times: Floats) -> Bools:
        """Say of each time whether it falls on a holiday."""
        days = _days(times)
        dates, _ = _holidays_around(self.place, days)
        return np.isin(days, dates)


def _days(times: Floats) -> Ints:
    return (times // DAY).astype(np.int64)


def _holidays_around(place: str, days: Ints) -> tuple[Ints, list[str]]:
    """Return the holidays from the year before some days to the year after them."""
    span = np.array([days.min(), days.max()] if len(days) else [0, 0])
    years = 1970 + span.astype("M8[D]").astype("M8[Y]").astype(np.int64)
    first, last = years.clip(*_YEARS).tolist()
    return _holidays_in(place, first - 1, last + 1)


@lru_cache(maxsize=32)
def _holidays_in(place: str, first_year: int, last_year: int) -> tuple[Ints, list[str]]:
    """Return the days since 1970 and the names of some years' holidays, in order.

    A distant day at either end gives every other day a holiday before it and one after it.
    """
    country, _, region = place.partition("-")
    regions = holidays.list_supported_countries().get(country.upper())
    region = region.upper() if region.upper() in (regions or ()) else region
    if regions is None or (region and region not in regions):
        message = (
            f"holidays is {shown(place)}, which is no known country or region. "
            'Give an ISO 3166 code, such as "US" or "DE-BY".'
        )
        raise GBDTError("invalid_option", message)
    years = range(first_year, last_year + 1)
    by_date = holidays.country_holidays(country.upper(), region or None, years, language="en_US")
    dates = sorted(by_date)
    days = np.array(dates, "M8[D]").astype(np.int64)
    names = [by_date[date] for date in dates]
    return np.concatenate([[-(2**40)], days, [2**40]]), [_NO_HOLIDAY, *names, _NO_HOLIDAY]
