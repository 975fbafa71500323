"""Time zones: which cells name one, and the instants of those that do not."""

import re
from datetime import timedelta
from enum import IntEnum

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+ ])([01]?[0-9]|2[0-3])(?::?([0-5][0-9]))?")
_ZONE_AFTER_CLOCK = re.compile(
    r":[0-9][0-9][0-9.,]* ?(?:[ap]\.?m\.?)? ?(?=[zug+-])(?:z|utc|gmt)? ?(?:[-+]([0-9:]+))?$",
    re.IGNORECASE,
)
_DAY = 86_400


class Zone(IntEnum):
    """What a cell says of its time zone."""

    NONE = 0
    UTC = 1
    OTHER = 2


def zone_of_text(text: str) -> Zone:
    """Return what the text of a date or a time says of its zone."""
    found = _ZONE_AFTER_CLOCK.search(text)
    if found is None:
        return Zone.NONE
    return Zone.OTHER if (found[1] or "").strip("0:") else Zone.UTC


def has_offset(text: str) -> bool:
    """Return whether the text of a time ends in an offset from UTC, even one of zero."""
    found = _ZONE_AFTER_CLOCK.search(text)
    return bool(found and found[1])


def zone_of_series(cells: pl.Series) -> Zone:
    """Return the zone of a column of stored times, or of texts that are shaped like its first."""
    if cells.dtype != pl.String:
        name = getattr(cells.dtype, "time_zone", None)
        return Zone.NONE if name is None else Zone.UTC if name == "UTC" else Zone.OTHER
    first = str(cells.drop_nulls().first())
    if first.endswith("+00:00") and cells.str.contains(r":..[.0-9]*[-+](0?[1-9]|00:[1-9])").any():
        return Zone.OTHER  # as London is in summer
    return zone_of_text(first)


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
    try:
        return bool(zone) and zone != "*" and bool(np.isfinite(to_utc(np.zeros(1), zone)).all())
    except (pl.exceptions.PolarsError, ValueError):
        return False


def to_utc(local: Floats, zone: str) -> Floats:
    """Return the instants of clock times in a zone. Both are seconds since 1970, of any shape.

    A time that a change of the clocks repeats or skips is read by the offset before the change.
    """
    if (offset := fixed_offset(zone)) is not None:
        return local - offset.total_seconds()
    whole = np.floor(np.nan_to_num(local)).ravel()
    offsets = _offsets(whole, zone)
    if (skipped := np.isnan(offsets)).any():
        offsets[skipped] = _offsets(whole[skipped] - _DAY, zone)
    return local - offsets.reshape(local.shape)


def _offsets(local: Floats, zone: str) -> Floats:
    clocks = pl.Series(local.astype(np.int64) * 1000).cast(pl.Datetime("ms"))
    moments = clocks.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    instants: Floats = moments.dt.epoch("s").cast(pl.Float64).to_numpy()
    return local - instants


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
