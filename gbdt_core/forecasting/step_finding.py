"""Learn a table's calendar in local time: its step, its days and hours, and its anchor in a month.

The length of the step comes from *pairs* of successive times of one series. The days and the hours
come from all the series together: those are closed at which none of them has a row.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy  # which loads `special` on first use

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.parse.date_style import DateStyle
from gbdt_core.data.parse.zones import to_local
from gbdt_core.forecasting.calendar import (
    MONDAY,
    WEEK,
    Step,
    is_off_grid,
    miss_of,
    slack_of,
)
from gbdt_core.forecasting.clock_changes import zone_with_steady_hours
from gbdt_core.forecasting.months import (
    DAY,
    EVERY_DAY,
    MONDAY_TO_FRIDAY,
    MONTH_END,
    Anchor,
    Dates,
    best_anchor,
    days_gone,
    days_left,
    days_of,
    weekdays_of,
)

_ROUND_SECONDS = (3600, 1800, 900, 600, 300, 60, 30, 15, 10, 5, 1)
_NEARLY_ALL = 0.9
_MOST_TIMES_OF_DAY = 1_440  # in a timetable
_CHANCE = 0.01  # at most, that gaps alone make any day or hour look closed
_RARE = 0.15  # a day of the week is closed if it occurs less than this share as often as the others


class Pairs(NamedTuple):
    """Successive times of one series. Each array is [pair]."""

    earlier: Floats
    later: Floats

    @property
    def gaps(self) -> Floats:
        """The distances, without the error that a float has in the microseconds of a date."""
        return (self.later - self.earlier).round(6)


def step_of_numbers(pairs: Pairs) -> Step:
    """Return the step of times that are plain numbers."""
    gaps = (pairs.later - pairs.earlier)[:10_000]
    if (gaps % 1).any():
        gaps = np.array([float(f"{gap:.6g}") for gap in gaps])
    return Step("number", _commonest(gaps))


def step_of_dates(times: Floats, pairs: Pairs, style: DateStyle, omits_zeros: bool) -> Step:
    """Return the calendar of a column of this `style`, whose distinct `times` are sorted.

    If the table `omits_zeros`, few rows say nothing against a step or a day of the week.
    """
    zone = style.calendar_zone
    clock = Step(
        "second",
        float(np.median(pairs.gaps)) or 1e-6,
        zone=zone,
        rounding=_rounding(times if zone is None else to_local(times, zone), pairs.gaps),
        written_zone=style.zone,
        has_clock=bool((times % DAY).any()),
    )
    if zone is None:
        clock = replace(clock, zone=zone_with_steady_hours(np.unique(clock.local_times(times))))
    local_times = np.unique(clock.local_times(times))
    local = Pairs(*map(clock.local_times, pairs))
    elapsed = Pairs(*(clock.advance(each, np.zeros(1, np.int64)) for each in pairs))

    in_seconds = replace(clock, size=_usual_gap(elapsed.gaps))
    if in_seconds.size < DAY - slack_of(DAY):
        return _timetable(in_seconds, local_times, local, pairs) or in_seconds
    if by_month := _monthly(clock, local):
        return by_month
    in_days = _daily(clock, local_times, local, omits_zeros)
    if not (local.gaps % DAY).any():
        return in_days
    if not (elapsed.gaps % in_seconds.size).any():  # as 36 hours are, or 24 across a clock change
        return in_seconds
    fits_days = np.mean(~is_off_grid(in_days.count(*pairs))) > _NEARLY_ALL
    is_whole_days = abs(miss_of(np.array(in_seconds.size), DAY)) <= slack_of(DAY)
    return in_days if fits_days and is_whole_days else in_seconds


def _rounding(local_times: Floats, gaps: Floats) -> float:
    """Return the longest round span whose multiples the stamps miss by no more than they jitter."""
    usual_gap = float(np.median(gaps))
    for span in _ROUND_SECONDS:
        jitter = np.abs(miss_of(gaps, span)).max()
        miss = np.abs(miss_of(local_times, span)).max()
        if span < 1.5 * usual_gap and miss <= min(2 * jitter, span / 4, slack_of(usual_gap)):
            return float(span)
    return 0.0


def _commonest(gaps: Floats) -> float:
    distinct, counts = np.unique(gaps, return_counts=True)
    # Where many dates are missing, the least gap may not be the commonest, yet divides the others.
    return float(distinct[np.argmax(counts >= counts.max() / 4)])


def _usual_gap(gaps: Floats) -> float:
    """Return the step in seconds. If the gaps jitter, it is a round number amid the short ones."""
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return 1.0
    commonest = _commonest(gaps)
    near = gaps[np.abs(gaps - commonest) <= 2 * slack_of(commonest)]
    if np.mean(near == commonest) > _NEARLY_ALL:
        return commonest
    short = np.quantile(gaps, 0.25)
    near = gaps[np.abs(gaps - short) <= 2 * slack_of(short)]
    if not len(near):
        return commonest
    middle = np.median(near)
    for span in (*_ROUND_SECONDS, 0.1, 0.01, 0.001):
        if abs(miss_of(np.array(middle), span)) <= np.ptp(near) / 4 and middle > span / 2:
            return float(round(middle / span) * span)
    return float(middle)


# Steps that follow the months.


def _monthly(clock: Step, local: Pairs) -> Step | None:
    """Return the step of times that keep their place in the month, or None if they do not."""
    before, after = days_of(local.earlier), days_of(local.later)
    gaps = (after - before).astype(np.float64)
    commonest = _commonest(gaps)
    if commonest < 8:
        return None
    from_start = np.abs(days_gone(before) - days_gone(after))
    shift = np.minimum(from_start, np.abs(days_left(before) - days_left(after)))
    # Times that are exactly four weeks apart also shift by only a few days.
    if shift.any() and not (gaps % commonest).any():
        return None
    if gaps.min() < 25:
        return _within_months(clock, after)

    anchor, on_anchor = best_anchor(np.append(before, after))
    if max(on_anchor, float(np.mean(shift <= 3))) <= _NEARLY_ALL:
        return None
    n_months = (after.astype("M8[M]") - before.astype("M8[M]")).astype(np.float64)
    step = replace(clock, unit="month", size=max(_commonest(n_months), 1.0))
    # Each series may have a day of its own, which no anchor of them all would pick.
    on_own_day = np.mean(from_start == 0)
    if anchor == MONTH_END and on_anchor >= on_own_day:
        return replace(step, unit="month end")
    return replace(step, anchors=(anchor,)) if on_anchor > on_own_day else step


def _within_months(clock: Step, days: Dates) -> Step | None:
    """Return the step of two or three days in each month, such as the 1st and the 15th, or None."""
    _, by_month = np.unique(np.unique(days).astype("M8[M]"), return_counts=True)
    n_anchors = round(float(np.median(by_month)))
    if n_anchors not in (2, 3):
        return None
    anchors: list[Anchor] = []
    unpicked = days
    while len(unpicked) and len(anchors) < n_anchors:
        anchor, _ = best_anchor(unpicked)
        anchors.append(anchor)
        unpicked = unpicked[anchor.days_in(unpicked.astype("M8[M]")) != unpicked]
    if len(anchors) < n_anchors or len(unpicked) > (1 - _NEARLY_ALL) * len(days):
        return None
    month = days[:1].astype("M8[M]")
    anchors.sort(key=lambda anchor: anchor.days_in(month)[0])
    return replace(clock, unit="month", size=1.0, anchors=tuple(anchors))


# Steps that follow the days of the week and the hours of the day.


def _daily(clock: Step, local_times: Floats, local: Pairs, omits_zeros: bool) -> Step:
    """Return the step of times that are whole days apart: so many days, or a working day."""
    gaps = (local.gaps / DAY).round().clip(1)
    n_days = _commonest(gaps)
    if omits_zeros and np.mean(gaps % n_days == 0) < _NEARLY_ALL:
        n_days = float(np.gcd.reduce(gaps.astype(np.int64)))
    weekdays = _open_weekdays(local_times, may_be_rare=not omits_zeros) if n_days < 7 else EVERY_DAY
    if weekdays == EVERY_DAY or weekdays.count("1") < 2:
        return replace(clock, unit="day", size=n_days)
    return replace(clock, unit="working day", size=1.0, weekdays=weekdays)


def _open_weekdays(local_times: Floats, may_be_rare: bool) -> str:
    """Return the days of the week on which the series have rows, as a weekmask.

    With `may_be_rare`, a few exceptions do not open a day, unless it was open the last two times.
    """
    days = np.unique(local_times // DAY) * DAY
    weekdays = weekdays_of(days)
    seen = np.bincount(weekdays, minlength=7)
    passed = _times_passed(np.arange(7.0) * DAY, days)
    is_closed = _is_closed(seen, passed, _RARE if may_be_rare else 0.0)
    is_closed &= np.bincount(weekdays[days > days[-1] - 2 * WEEK], minlength=7) < 2
    # One weekend is evidence enough, since so many calendars leave it out.
    skips_weekend = (np.diff(days) == 3 * DAY)[weekdays[:-1] == 4].any()
    if skips_weekend and not seen[5:].any() and (np.diff(days) == DAY).any():
        is_closed |= np.array(list(MONDAY_TO_FRIDAY)) == "0"
    return "".join(np.where(is_closed, "0", "1"))


def _timetable(step: Step, local_times: Floats, local: Pairs, pairs: Pairs) -> Step | None:
    """Return the timetable of steps within days, or None if elapsed time describes them as well."""
    counts = step.count(*pairs)
    times_of_day = _times_of_day(local_times, step.size)
    if (counts == 1).all() or not 1 < len(times_of_day) <= _MOST_TIMES_OF_DAY:
        return None
    slots = (np.arange(7.0)[:, None] * DAY + times_of_day).ravel()
    in_week = (local_times - MONDAY) % WEEK
    seen = np.bincount(
        np.searchsorted(slots, in_week[np.isin(in_week, slots)]), minlength=len(slots)
    )
    seen = seen.reshape(7, -1)  # [weekday, time of day], as the next two are
    passed = _times_passed(slots, local_times).reshape(7, -1)
    is_open = np.ones(seen.shape, bool)

    # Whole days and whole hours need less evidence than one hour of one day does, so they go first.
    is_open[np.array(list(_open_weekdays(local_times, may_be_rare=False))) == "0"] = False
    is_open[:, _is_closed(seen.sum(axis=0), (passed * is_open).sum(axis=0))] = False
    is_open[is_open] = ~_is_closed(seen[is_open], passed[is_open])
    if is_open.all() and not is_off_grid(counts).any():
        return None
    by_timetable = replace(step, unit="timetable", timetable=tuple(slots[is_open.ravel()].tolist()))
    # Series whose stamps interleave would otherwise each miss every other step.
    places = by_timetable.count(*pairs)[local.gaps > 0]
    return by_timetable if len(places) and _commonest(places) == 1 else None


def _times_of_day(local_times: Floats, size: float) -> Floats:
    """Return the seconds after midnight that may be steps: an even grid, or those that recur."""
    phases, counts = np.unique(local_times % size, return_counts=True)
    if DAY % size == 0 and size >= 60 and counts.max() > _NEARLY_ALL * len(local_times):
        return np.asarray(np.arange(0, DAY, size) + phases[counts.argmax()])
    times_of_day, counts = np.unique(local_times % DAY, return_counts=True)
    recurs = counts >= max(counts.max() * _RARE, 3)
    is_a_timetable = counts[recurs].sum() > _NEARLY_ALL * len(local_times)
    return np.asarray(times_of_day[recurs & is_a_timetable])


def _times_passed(slots: Floats, local_times: Floats) -> Ints:
    """Count how often each of some seconds of the week lies within the span of sorted times."""
    first_weeks = np.ceil((local_times[0] - MONDAY - slots) / WEEK)
    last_weeks = np.floor((local_times[-1] - MONDAY - slots) / WEEK)
    return np.asarray(last_weeks - first_weeks + 1, np.int64)


def _is_closed(seen: Ints, passed: Ints, rare: float = 0.0) -> Bools:
    """Say which days or hours were `seen` too seldom, for how often they were `passed`, to be open.

    A closed one is seen at most `rare` times as often as the open ones.
    """
    shares = seen / np.maximum(passed, 1)
    is_common = shares > 0.3 * shares.max(initial=0)
    if not is_common.any():
        return np.zeros(len(seen), bool)
    usual_share = min(seen[is_common].sum() / max(passed[is_common].sum(), 1), 1.0)
    chances = scipy.special.bdtr(np.minimum(seen, passed), passed, usual_share)
    is_unlikely = chances < _CHANCE / len(seen)
    return np.asarray(is_unlikely & (passed >= 2) & (shares <= rare * usual_share))
