"""Settle all that a forecast's training takes from its table, before any tree is fitted."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.data import Dataset, Table, TableOptions
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.backtest import BacktestSplit
from gbdt_core.forecasting.calendar import MONTH, Step
from gbdt_core.forecasting.examples import ExampleMaker
from gbdt_core.forecasting.gaps import refuse_ambiguous_gaps, with_zeros
from gbdt_core.forecasting.holidays import Holidays
from gbdt_core.forecasting.model import Steps
from gbdt_core.forecasting.other_columns import find_leads
from gbdt_core.forecasting.panel import Panel, SeriesRows
from gbdt_core.forecasting.reading import SeriesReader, read_training_table
from gbdt_core.forecasting.reshaping import TableShape, long_training_table
from gbdt_core.forecasting.season import find_season
from gbdt_core.limits import Limits

# Until a time of year has come round again, before the backtest too, it only names single days,
# whose noise the trees would learn by heart.
_LEAST_SPAN_FOR_YEAR = 15 * MONTH


class SeriesTable(NamedTuple):
    """A training table, read as series."""

    data: Dataset  # the encoded rows that have a target, and the warnings about them
    panel: Panel
    maker: ExampleMaker  # `maker.others.describe()` says when each other column is known
    split: BacktestSplit
    shape: TableShape
    future: Steps | None  # the table's rows after each series' last value, if they carry anything


def read_series_table(
    table: Table, options: TableOptions, limits: Limits, monotone: tuple[str, ...] = ()
) -> SeriesTable:
    """Read a training table, or refuse it. `monotone` names the columns that have a constraint."""
    horizon = options.horizon or 1
    table, options, shape = long_training_table(table, options, limits)
    data, panel, without_target = read_training_table(table, options, limits)
    blank = _blank_rows(without_target, data, panel, options)
    # A column that never changes within a series, such as a shop's town, is known at every step.
    is_fixed = panel.fixed_columns()
    if options.gaps == "zero":
        panel = with_zeros(panel, panel.last_times.max(), blank.series, blank.times, limits)
    ahead = panel.steps_after_last(blank.series, blank.times)
    if options.gaps is None:
        refuse_ambiguous_gaps(panel, int(np.count_nonzero(ahead < 0)), data.schema.target.name)

    is_named = _named_columns(table, data, options, monotone, is_fixed)
    is_fixed &= ~is_named
    panel.fill_fixed(is_fixed)
    is_past_only = ~(is_fixed | is_named | _filled_ahead(panel, blank))
    season = options.season or find_season(panel)
    split = BacktestSplit.of(panel, horizon)
    leads = np.zeros(len(is_fixed), np.int64)
    leads[is_past_only] = find_leads(panel, np.flatnonzero(is_past_only), season, split.is_early)
    span = np.array([panel.times_after(panel.starts[:-1], 0).min(), panel.last_times.max()])
    holidays = _holidays(panel.step, span, options.holidays)
    reads_year = bool(span[1] - span[0] >= _LEAST_SPAN_FOR_YEAR)
    maker = ExampleMaker(data.schema, panel.step, season, is_fixed, leads, holidays, reads_year)

    future = None
    is_in_reach = (ahead >= 1) & (ahead <= horizon)
    if maker.others.known_ahead and is_in_reach.any():
        future = Steps(blank.series, ahead, blank.others).take(np.flatnonzero(is_in_reach))
    # What is read only up to the origin cannot give the target away, and future rows are no fault.
    harmless = {("target_leak", name) for name in maker.others.describe()["past_only"]}
    if future and np.count_nonzero(ahead > 0) == without_target.n_rows:
        harmless.add(("missing_target_dropped", data.schema.target.name))
    warnings = [each for each in data.warnings if (each.code, each.column) not in harmless]
    return SeriesTable(replace(data, warnings=warnings), panel, maker, split, shape, future)


def _blank_rows(table: Table, data: Dataset, panel: Panel, options: TableOptions) -> SeriesRows:
    """Return those of some rows without a target that belong to the panel's series.

    If they cannot be read as steps, as a footnote cannot, they are only dropped.
    """
    reader = SeriesReader(data.schema, tuple(options.series or ()), panel.step)
    with suppress(GBDTError):
        rows, _ = reader.read(table)
        series = panel.positions_of(rows.keys)[rows.series]
        return replace(rows, keys=panel.keys, series=series).take(series >= 0)
    nothing = np.zeros(0)
    return SeriesRows(panel.keys, nothing.astype(np.int64), nothing, nothing, panel.others[:0])


def _named_columns(
    table: Table, data: Dataset, options: TableOptions, monotone: tuple[str, ...], is_fixed: Bools
) -> Bools:
    """Say of each other column whether the request declares it known ahead.

    A constraint speaks of the value at the step that is forecast, so `monotone` does that too.
    """
    positions = table.require(options.known_ahead or [], "named by known_ahead")
    names = {table.names[position] for position in positions}
    if (target := data.schema.target.name) in names:
        message = f"known_ahead names {shown(target)}, which is the target. Take it out."
        raise GBDTError("invalid_option", message, target)
    columns = data.schema.columns[1:]
    is_named = np.array([column.name in names for column in columns], bool)
    is_constrained = np.array([column.name in monotone for column in columns], bool)
    return np.asarray(is_named | (is_constrained & ~is_fixed))


def _filled_ahead(panel: Panel, blank: SeriesRows) -> Bools:
    """Say of each other column whether the rows after the table's last value fill it.

    A column that was often blank before, such as the name of an event, may be so there too.
    """
    future = blank.others[blank.times > panel.last_times.max()]
    if not len(future):
        return np.zeros(panel.others.shape[1], bool)
    n_values = np.count_nonzero(~np.isnan(panel.values))
    share_before = np.count_nonzero(~np.isnan(panel.others), axis=0) / n_values
    return np.asarray((~np.isnan(future)).mean(axis=0) > share_before / 2)


def _holidays(step: Step, span: Floats, place: str | None) -> Holidays | None:
    if place is None:
        return None
    if step.unit == "number":
        message = "holidays needs dates, but the times are plain numbers. Leave it out."
        raise GBDTError("invalid_option", message)
    return Holidays.of(place, step.local_times(span))
