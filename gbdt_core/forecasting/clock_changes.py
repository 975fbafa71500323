"""What summer time does to a table's times: it repeats an hour, skips one, and shifts the rest."""

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.data.parse.zones import (
    ZONES_WITH_SUMMER_TIME,
    offsets_at,
    offsets_by_instant,
    to_local,
)
from gbdt_core.forecasting.months import DAY

_HOUR = 3_600


def second_passes(times: Floats, zone: str) -> Floats:
    """Return when the clock shows each time again, or the time itself if it never does."""
    set_back_by = offsets_at(times, zone) - offsets_at(times + 3 * _HOUR, zone)
    later = times + np.maximum(set_back_by, 0)
    return np.where(to_local(later, zone) == to_local(times, zone), later, times)


def may_be_shown_twice(local_times: Floats) -> bool:
    """Say whether some zone's clocks are set back at all of these local times."""
    in_day = local_times % DAY
    if ((in_day > 4 * _HOUR) & (in_day < 22 * _HOUR)).any():
        return False
    return any(_are_repeated(local_times, zone).all() for zone in ZONES_WITH_SUMMER_TIME)


def _are_repeated(local_times: Floats, zone: str) -> Bools:
    """Say which local times a zone repeats. The hour's end counts, since meters are stamped so."""
    changes, seconds = offsets_by_instant(zone)
    is_set_back = np.diff(seconds) < 0
    starts = (changes + seconds[1:])[is_set_back]
    ends = np.append(-np.inf, (changes + seconds[:-1])[is_set_back])
    return np.asarray(local_times <= ends[np.searchsorted(starts, local_times, "right")])


def zone_with_steady_hours(times: Floats) -> str | None:
    """Return a zone in which distinct times in UTC keep their hours all year, if they do not now.

    Local midnights that were written in UTC are such times. A zone where they are midnights wins.
    """
    _, by_day = np.unique(times // DAY, return_counts=True)
    times_of_day = np.unique(times % DAY)
    # Midnights that move back across the date line of UTC put two times into one day.
    most_in_a_day = 1 if np.mean(by_day == 1) > 0.9 else by_day.max()
    n_shifted = len(times_of_day) - most_in_a_day
    is_around_the_clock = len(np.unique(times_of_day // _HOUR)) == 24
    if not 0 < n_shifted <= most_in_a_day or is_around_the_clock:
        return None
    by_zone = {zone: np.unique(to_local(times, zone) % DAY) for zone in ZONES_WITH_SUMMER_TIME}
    steady = [zone for zone in by_zone if len(by_zone[zone]) == most_in_a_day]
    return min(steady, key=lambda zone: by_zone[zone][0] != 0, default=None)
