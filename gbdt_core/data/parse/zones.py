"""Time zones: the offsets that cells name, and the way between instants and local times.

Both are seconds since 1970. A local time counts them as if its wall clock were in UTC.
"""

import re
from datetime import timedelta
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+ ])([01]?[0-9]|2[0-3])(?::?([0-5][0-9]))?")
_ZONE_AFTER_CLOCK = re.compile(
    r":[0-9][0-9][0-9.,]* ?(?:[ap]\.?m\.?)? ?(?=[zug+-])(?:z|utc|gmt)? ?(?:([-+])([0-9:]+))?$",
    re.IGNORECASE,
)
_DAY = 86_400
# Polars knows of no change of the clocks before 1800 or after 2100.
_FIRST_DAY = -62_091
_LAST_DAY = 47_847
# A zone for each widely used rule of summer time. Of those that fit a column, the first is taken.
ZONES_WITH_SUMMER_TIME = (
    "America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles",
    "America/Anchorage", "America/Halifax", "America/St_Johns", "America/Mexico_City",
    "America/Sao_Paulo", "America/Santiago", "America/Asuncion", "America/Havana",
    "Europe/London", "Europe/Berlin", "Europe/Athens", "Europe/Istanbul", "Europe/Moscow",
    "Atlantic/Azores", "Africa/Cairo", "Africa/Casablanca", "Asia/Jerusalem", "Asia/Beirut",
    "Asia/Tehran", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland",
)  # fmt: skip


class Offsets(NamedTuple):
    """A zone's seconds ahead of UTC, as a step function of time."""

    changes: Floats  # [change], rising: the first time of each offset but the first
    seconds: Floats  # [change + 1]

    def at(self, times: Floats) -> Floats:
        """Return the offset at each of some times, of any shape."""
        return self.seconds[np.searchsorted(self.changes, times, "right")]


def offset_of_text(text: str) -> float:
    """Return the seconds by which a time is ahead of UTC, or NaN if its text names no zone."""
    found = _ZONE_AFTER_CLOCK.search(text)
    if found is None:
        return nan
    digits = (found[2] or "").replace(":", "").ljust(6, "0")
    seconds = int(digits[:2]) * 3600 + int(digits[2:4]) * 60 + int(digits[4:6])
    return -seconds if found[1] == "-" else seconds


def has_offset(text: str) -> bool:
    """Return whether the text of a time ends in an offset from UTC, even one of zero."""
    found = _ZONE_AFTER_CLOCK.search(text)
    return bool(found and found[2])


def offsets_of_series(cells: pl.Series, instants: Floats) -> Floats:
    """Return `offset_of_text` [row] for stored times, or for texts shaped like their first."""
    if cells.dtype != pl.String:
        name = getattr(cells.dtype, "time_zone", None)
        return np.full(len(cells), nan) if name is None else offsets_at(instants, name)
    first = str(cells.drop_nulls().first())
    if not has_offset(first):
        return np.full(len(cells), offset_of_text(first), np.float64)
    ends = cells.str.tail(6)
    by_end = {end: offset_of_text(f":00{end}") for end in ends.drop_nulls().unique()}
    offsets = ends.replace_strict(list(by_end), list(map(float, by_end.values())), default=nan)
    return offsets.to_numpy(writable=True)


def zone_name(cells: object) -> str | None:
    """Return the zone of a place that a column of stored times carries, if it does."""
    name: str | None = getattr(getattr(cells, "dtype", None), "time_zone", None)
    return None if name is None or "/" not in name or name.startswith("Etc/") else name


def zone_with_offsets(instants: Floats, offsets: Floats) -> str | None:
    """Return a zone that has these offsets [row] at these instants [row], if one is known."""
    if offsets.min() == offsets.max() and offsets[0] % 60 == 0:
        hours, minutes = divmod(int(abs(offsets[0])) // 60, 60)
        sign = "-" if offsets[0] < 0 else "+"
        return f"{sign}{hours:02}:{minutes:02}" if hours or minutes else "UTC"
    _, few = np.unique(offsets, return_index=True)
    for zone in ZONES_WITH_SUMMER_TIME:
        may_fit = (_look_up(instants[few], zone) == offsets[few]).all()
        if may_fit and (offsets_at(instants, zone) == offsets).all():
            return zone
    return None


def fixed_offset(zone: str) -> timedelta | None:
    """Return the offset of a zone such as "+05:30", or None for a zone with a name.

    A blank counts as a plus sign, since that is what a query makes of one.
    """
    found = _OFFSET.fullmatch(zone)
    if found is None:
        return None
    offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
    return -offset if found[1] == "-" else offset


def is_zone(zone: str) -> bool:
    """Return whether this is an offset or the name of a zone in the IANA database."""
    if fixed_offset(zone) is not None:
        return True
    try:
        return bool(zone) and zone != "*" and bool(np.isfinite(_look_up(np.zeros(1), zone)).all())
    except (pl.exceptions.PolarsError, ValueError):
        return False


def offsets_at(instants: Floats, zone: str) -> Floats:
    """Return a zone's seconds ahead of UTC at some instants, of any shape."""
    return offsets_by_instant(zone).at(instants)


def to_local(instants: Floats, zone: str) -> Floats:
    """Return the local times in a zone at some instants, of any shape."""
    return instants + offsets_at(instants, zone)


def to_utc(local: Floats, zone: str) -> Floats:
    """Return the instants of local times in a zone, of any shape."""
    return local - offsets_by_local_time(zone).at(local)


@lru_cache(maxsize=64)
def offsets_by_instant(zone: str) -> Offsets:
    """Return all the offsets of a zone. The service and its exports go by this one table."""
    fixed = timedelta() if zone == "UTC" else fixed_offset(zone)
    if fixed is not None:
        return Offsets(np.zeros(0), np.array([fixed.total_seconds()]))
    days = np.arange(_FIRST_DAY, _LAST_DAY, dtype=np.float64) * _DAY
    daily = _look_up(days, zone)
    before = np.flatnonzero(np.diff(daily))
    # Bisect each day that has a change, down to its second.
    low = days[before]
    high = days[before + 1]
    while (high - low > 1).any():
        middle = (low + high) // 2
        has_changed = _look_up(middle, zone) != daily[before]
        low = np.where(has_changed, low, middle)
        high = np.where(has_changed, middle, high)
    return Offsets(high, np.append(daily[0], daily[before + 1]))


@lru_cache(maxsize=64)
def offsets_by_local_time(zone: str) -> Offsets:
    """Return a zone's offsets by what its clocks show.

    A time that a change of the clocks repeats or skips is read by the offset before the change.
    """
    changes, seconds = offsets_by_instant(zone)
    return Offsets(changes + np.maximum(seconds[:-1], seconds[1:]), seconds)


def _look_up(instants: Floats, zone: str) -> Floats:
    """Ask Polars for a named zone's offsets [row] at some finite instants [row]."""
    whole = np.floor(instants)
    moments = pl.Series(whole.astype(np.int64) * 1000).cast(pl.Datetime("ms", "UTC"))
    clocks = moments.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    local: Floats = clocks.dt.epoch("s").cast(pl.Float64).to_numpy()
    return local - whole


def at_offset(utc: pl.Series, offset: timedelta) -> pl.Series:
    """Return times in UTC, which have no zone, as a column at a fixed offset.

    Polars has such zones for whole hours only, so any other offset gives ISO 8601 text.
    """
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    is_west = offset < timedelta()
    if minutes or hours > 12:
        suffix = f"{'-' if is_west else '+'}{hours:02}:{minutes:02}"
        local = utc.dt.cast_time_unit("us") + offset
        return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{suffix}")
    # The names of these zones have the opposite sign.
    name = f"Etc/GMT{'+' if is_west else '-'}{hours}" if hours else "UTC"
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(name)
