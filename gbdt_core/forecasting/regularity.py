"""Hold the rows of series to a calendar: put right what clocks do to them, and refuse the rest."""

from dataclasses import replace

import numpy as np

from gbdt_core.compute.arrays import Bools
from gbdt_core.data.parse.zones import to_local, to_utc
from gbdt_core.errors import Notice
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.clock_changes import may_be_shown_twice, second_passes
from gbdt_core.forecasting.months import DAY, days_gone, days_left, days_of
from gbdt_core.forecasting.panel import Panel, SeriesRows

_FEWEST_MONTHS = 3  # gaps of whole months that make a series monthly
_ODDS = 1e6  # against all the gaps of a series sharing a factor by chance


def with_second_passes(rows: SeriesRows, zone: str | None) -> SeriesRows:
    """Move the second row at a time that the clocks of a zone show twice to the later hour."""
    repeats = rows.repeats()
    if zone is None or not len(repeats):
        return rows
    times = rows.times.copy()
    times[repeats] = second_passes(times[repeats], zone)
    return replace(rows, times=times).take(np.lexsort((times, rows.series)))


def on_calendar(rows: SeriesRows, step: Step, time: str) -> tuple[SeriesRows, list[Notice]]:
    """Return the rows without those for which the calendar has no place, and warnings of them."""
    is_repeated = _in_repeated_hour(rows, step)
    is_closed = step.is_closed_day(rows.times) & ~np.isnan(rows.values)
    if is_closed.any():  # no series may lose all its rows
        is_closed &= np.isin(rows.series, rows.series[~is_closed])
    reasons = {
        "repeated_hour": (
            is_repeated,
            "in the hour that the clocks repeat in autumn. To keep that hour in a series that runs "
            "around the clock, train with timezone",
        ),
        "closed_day": (
            is_closed,
            "on a day of the week on which the series are nearly always closed. To have that day "
            "forecast, train on a table that gives it a 0 whenever it was closed",
        ),
    }
    notices = []
    for code, (is_left_out, reason) in reasons.items():
        if is_left_out.any():
            [first] = step.show(rows.times[is_left_out].min(keepdims=True))
            message = (
                f"{is_left_out.sum():,} rows are left out, from {first} on. They lie {reason}."
            )
            notices.append(Notice(code, time, message))
    return (rows.take(~(is_repeated | is_closed)) if notices else rows), notices


def _in_repeated_hour(rows: SeriesRows, step: Step) -> Bools:
    """Say which rows lie in the second pass of an hour, if the calendar goes by the wall clock."""
    is_repeated = np.zeros(len(rows.times), bool)
    if not 0 < step.seconds < DAY:
        return is_repeated
    if step.zone is None and step.written_zone is None:
        repeats = rows.repeats()
        if len(repeats) and may_be_shown_twice(np.unique(rows.times[repeats])):
            is_repeated[repeats] = True
    elif step.zone is not None and step.unit == "timetable":
        first_passes = to_utc(to_local(rows.times, step.zone), step.zone)
        is_repeated = first_passes < rows.times - 1
    return is_repeated


def check_one_step(panel: Panel) -> None:
    """Refuse a series whose own step is plainly longer than that of the others."""
    is_known = ~np.isnan(panel.values)
    next_is_known = np.append(is_known[1:], False)
    next_is_known[panel.last_cells] = False
    has_neighbours = np.logical_or.reduceat(is_known & next_is_known, panel.starts[:-1])
    suspects = np.flatnonzero(~has_neighbours & (panel.lengths > 1))
    if not len(suspects):
        return
    sample = panel.recent(int(panel.lengths.max()), suspects)
    rows = sample.rows()
    later = rows.follows
    series = rows.series[later]
    n_steps = panel.step.count(rows.times[later - 1], rows.times[later]).round().astype(np.int64)
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    n_gaps = np.diff(firsts, append=len(series))
    is_slower = n_gaps * np.log(np.gcd.reduceat(n_steps, firsts)) > np.log(_ODDS)

    if panel.step.seconds and not panel.step.is_monthly:
        days = days_of(panel.step.local_times(rows.times))
        keeps_day = days_gone(days[later]) == days_gone(days[later - 1])
        keeps_day |= days_left(days[later]) == days_left(days[later - 1])
        keeps_day &= days[later] > days[later - 1]
        is_slower |= np.logical_and.reduceat(keeps_day, firsts) & (n_gaps >= _FEWEST_MONTHS)
    if is_slower.any():
        problem = (
            f"this series has a longer step than the {panel.step.describe()} of the others. Train "
            "a model for each step. If its rows are only rare, set gaps."
        )
        raise rows.error("irregular_times", later[firsts[is_slower.argmax()]], panel.step, problem)
