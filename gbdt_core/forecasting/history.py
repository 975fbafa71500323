"""The recent values that a model keeps of each series, and how newer rows extend them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Bools
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.examples import ExampleMaker
from gbdt_core.forecasting.lags import history_needed
from gbdt_core.forecasting.panel import Panel, SeriesRows
from gbdt_core.limits import DEFAULT_LIMITS, Limits


@dataclass(frozen=True, eq=False)
class History:
    """The series that forecasts continue."""

    panel: Panel
    never_negative: Bools  # [series], over all its values, those before the panel's too

    @classmethod
    def of(cls, panel: Panel, season: int) -> Self:
        """Keep as much of a training's series as a forecast reads."""
        return cls(panel.recent(history_needed(panel.step, season)), panel.lowest_values() >= 0)

    @classmethod
    def empty(cls, step: Step, n_others: int) -> Self:
        """Return a history without any series, as that of an export without rows is."""
        panel = Panel(
            step,
            keys=[],
            starts=np.zeros(1, np.int64),
            last_times=np.zeros(0),
            values=np.zeros(0),
            others=np.zeros((0, n_others)),
        )
        return cls(panel, np.zeros(0, bool))

    def updated(
        self, rows: SeriesRows, maker: ExampleMaker, limits: Limits = DEFAULT_LIMITS
    ) -> "History":
        """Return the series that some rows name, with those rows' values over the kept ones.

        A series without any value gets one empty cell, at the step before its first row.
        """
        step = self.panel.step
        kept_at = self.panel.positions_of(rows.keys)
        is_kept = kept_at >= 0

        old = self.panel.recent(history_needed(step, maker.season), kept_at[is_kept]).rows()
        old = replace(old, keys=rows.keys, series=np.flatnonzero(is_kept)[old.series])
        new = rows.take(~np.isnan(rows.values))
        without_values = np.setdiff1d(rows.series, np.append(old.series, new.series))
        if len(without_values):
            firsts = rows.take(np.searchsorted(rows.series, without_values))
            times = step.advance(firsts.times, np.full(len(without_values), -1))
            new = _merged(replace(firsts, times=times, values=np.zeros(len(times))), new, step)

        panel = Panel.of(_merged(old, new, step), step, limits)
        panel.fill_fixed(maker.is_fixed)  # newer rows need not repeat these columns
        never_negative = panel.lowest_values() >= 0
        panel.values[panel.last_cells[without_values]] = np.nan
        never_negative[is_kept] &= self.never_negative[kept_at[is_kept]]
        return History(panel, never_negative)


def _merged(old: SeriesRows, new: SeriesRows, step: Step) -> SeriesRows:
    """Return the rows of both in order. Where both have a series' step, the new row counts."""
    weights = None
    if new.weights is not None:  # the kept rows are only history, so their weights do not matter
        weights = np.concatenate([np.ones(len(old.times)), new.weights])
    both = SeriesRows(
        keys=new.keys,
        series=np.concatenate([old.series, new.series]),
        times=np.concatenate([old.times, new.times]),
        values=np.concatenate([old.values, new.values]),
        others=np.concatenate([old.others, new.others]),
        weights=weights,
    )
    origins = np.zeros(len(both.keys))  # any one time of each series, and a kept one if it has any
    origins[new.series] = new.times
    origins[old.series] = old.times
    places = step.count(origins[both.series], both.times).round(3)
    order = np.lexsort((places, both.series))  # it is stable, so a new row comes last
    next_has_series = np.diff(both.series[order], append=-1) == 0
    next_has_place = np.diff(places[order], append=0) == 0
    return both.take(order[~(next_has_series & next_has_place)])
