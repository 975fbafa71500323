"""What training decides about a column of dates, and a model remembers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.parse.dates import POSIX_LATEST_YEAR, iso_date
from gbdt_core.data.parse.zones import offsets_at, to_local, to_utc

# How dates are written as numbers. A serial counts days, as a spreadsheet does.
Digits = Literal["yyyymm", "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss", "serial"]
Period = Literal["week", "month", "quarter", "half-year"]


@dataclass(frozen=True)
class DateStyle:
    """How the cells of one column become seconds since 1970, and how those become local times.

    The defaults are those of a model of format version 1 or 2.
    """

    # The zone of the column's local time, as a name or an offset. The values are then instants.
    # If it is None, as for calendar days, the values are the local times themselves.
    zone: str | None = "UTC"
    # Whether a cell's offset tells its local time, even where `zone` has another offset.
    own_offsets: bool = False
    latest_year: int = POSIX_LATEST_YEAR  # the latest that two digits can stand for
    order: Literal["dmy", "mdy", "ymd"] | None = None  # if the column's own cells proved it
    digits: Digits | None = None
    period: Period | None = None  # if the cells name periods; a value is its period's start

    def describe(self) -> dict[str, str | int | None]:
        """Return the `dates` of a column, in a model's document or in an inspection."""
        return {
            "timezone": self.zone,
            "own_offsets": self.own_offsets,
            "latest_year": self.latest_year,
            "date_order": self.order,
            "digits": self.digits,
            "period": self.period,
        }

    @property
    def calendar_zone(self) -> str | None:
        """The zone into which a value must be moved to give the local time, if there is one."""
        return None if self.zone == "UTC" else self.zone

    def local_times(self, values: Floats) -> Floats:
        """Return what the column's wall clock shows at its values, as seconds since 1970."""
        return values if self.calendar_zone is None else to_local(values, self.calendar_zone)

    def show(self, value: float) -> str:
        """Return a value as ISO 8601 text in local time, which is read back as that value."""
        if self.calendar_zone is None:
            return iso_date(value)
        [offset] = offsets_at(np.array([value]), self.calendar_zone)
        return iso_date(value, 60 * int(offset / 60))  # a cell's offset has no seconds

    def values_at(self, local_times: Floats) -> Floats:
        """Undo `local_times`. Of a time that the clock shows twice, this gives the first."""
        zone = self.calendar_zone
        return local_times if zone is None else to_utc(local_times, zone)

    def place(self, written: Floats, offsets: Floats, timezone: str | None) -> Floats:
        """Return the values of some cells, given the option `timezone` of their table.

        `offsets` are the cells' seconds ahead of UTC, or NaN for those that name no zone. `written`
        has the same shape. It holds the instant of a cell that names a zone, and else its clock.
        """
        is_zoned = ~np.isnan(offsets)
        if self.zone is not None and not self.own_offsets:
            return np.where(is_zoned, written, to_utc(written, timezone or self.zone))
        of_zoned = written + offsets if timezone is None else to_local(written, timezone)
        local = np.where(is_zoned, of_zoned, written)
        if self.zone is None:
            return local
        if timezone is None:
            # A time in UTC tells an instant, but not what the clock showed where it happened.
            is_instant = (offsets == 0) | (offsets == offsets_at(written, self.zone))
        else:
            is_instant = is_zoned & (local == self.local_times(written))
        return np.where(is_instant, written, self.values_at(local))


DEFAULT_STYLE = DateStyle()
