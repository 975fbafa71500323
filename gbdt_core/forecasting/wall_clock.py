"""Lay out hourly series by the wall clock, so that a season back is the same local time.

Such series step in elapsed time, and a day on which the clocks change has 23 or 25 of their hours.
On the wall clock, the hour that spring skips is a gap, and the one that autumn repeats counts once.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gbdt_core.compute.arrays import Ints
from gbdt_core.data.parse.zones import offsets_at, offsets_by_instant
from gbdt_core.forecasting.panel import Panel


class _Layout(NamedTuple):
    panel: Panel  # on the wall clock
    cells: Ints  # [kept cell], rising: where it was
    places: Ints  # [kept cell]: where it is now


_layouts: WeakKeyDictionary[Panel, _Layout] = WeakKeyDictionary()  # for each chunk of an answer


def on_wall_clock(panel: Panel, origins: Ints, steps: Ints) -> tuple[Panel, Ints, Ints]:
    """Return a panel, its `origins` [example] and the `steps` after them, all on the wall clock."""
    step = panel.step
    if step.unit != "second" or step.zone is None or 3600 % step.size or not len(origins):
        return panel, origins, steps
    if not len(offsets_by_instant(step.zone).changes):
        return panel, origins, steps
    if (layout := _layouts.get(panel)) is None:
        layout = _layouts[panel] = _lay_out(panel)
    # An origin in the repeated hour gives way to the last cell before it that was kept.
    kept = np.searchsorted(layout.cells, origins, "right") - 1
    cells = layout.cells[kept]
    ahead = origins + steps - cells
    ahead += _steps_ahead_of_utc(panel, cells, ahead) - _steps_ahead_of_utc(panel, cells, 0)
    return layout.panel, layout.places[kept], np.maximum(ahead, 1)


def _lay_out(panel: Panel) -> _Layout:
    is_used = ~np.isnan(panel.values)
    is_used[panel.last_cells] = True  # a new series may have no value at all
    cells = np.flatnonzero(is_used)
    series = panel.series_of(cells)
    places = cells + _steps_ahead_of_utc(panel, cells, 0)

    # Each series starts anew, and within it a cell is kept if the clock has never been further.
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    places -= places[firsts][series]
    lengths = np.maximum.reduceat(places, firsts) + 1
    starts = np.append(0, lengths.cumsum())
    places += starts[series]
    is_kept = np.diff(np.maximum.accumulate(places), prepend=-1) > 0
    cells, places = cells[is_kept], places[is_kept]

    values = np.full(starts[-1], np.nan)
    others = np.full((starts[-1], panel.others.shape[1]), np.nan)
    values[places] = panel.values[cells]
    others[places] = panel.others[cells]
    moved = replace(panel, starts=starts, values=values, others=others, weights=None)
    return _Layout(moved, cells, places)


def _steps_ahead_of_utc(panel: Panel, cells: Ints, steps: Ints | int) -> Ints:
    """Return the zone's offset, in steps, at the times so many `steps` after some cells."""
    assert panel.step.zone is not None
    offsets = offsets_at(panel.times_after(cells, steps), panel.step.zone)
    return np.asarray(offsets // panel.step.size, np.int64)
