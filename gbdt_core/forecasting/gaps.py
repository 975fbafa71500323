"""What an absent date means: a value that is unknown, or one of zero."""

from dataclasses import replace

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.calendar import GRID_TOLERANCE
from gbdt_core.forecasting.panel import Panel
from gbdt_core.limits import Limits

# The shares of absent steps from which counts without a zero are ambiguous. The lower one holds
# for counts that go down to 1, since those would hardly stop there.
_MANY_GAPS = 0.2
_MANY_GAPS_BESIDE_ONES = 0.05


def refuse_ambiguous_gaps(panel: Panel, n_blank: int, target: str) -> None:
    """Refuse counts that lack many dates and hold no zero, as a sum of sales by day does.

    `n_blank` of the gaps have a row without a target, which says that the value is unknown.
    """
    lowest = panel.lowest_values().min()
    is_known = ~np.isnan(panel.values)
    n_closed = panel.closed_weekdays().mean(axis=1) @ panel.lengths
    share = (np.count_nonzero(~is_known) - n_blank - n_closed) / len(is_known)
    many = _MANY_GAPS_BESIDE_ONES if lowest == 1 else _MANY_GAPS
    if lowest < 1 or share < many or (panel.values[is_known] % 1).any():
        return
    message = (
        f"{shown(target)} holds counts but no 0, and {share:.0%} of the steps have no row. Set "
        "gaps=zero if the count was 0 then, or gaps=missing if it is unknown."
    )
    raise GBDTError("ambiguous_gaps", message, target)


def with_zeros(
    panel: Panel, end: float, blank_series: Ints, blank_times: Floats, limits: Limits
) -> Panel:
    """Return a panel with 0 at each absent step, from a series' first value to the time `end`.

    The steps at `blank_series` and `blank_times` [blank] stay unknown, and a series is not carried
    past one of them. A filled step takes its other columns and its weight from the row before:
    if they were missing, the trees would learn that this means 0.
    """
    n_series = len(panel.keys)
    blank_steps = panel.steps_after_last(blank_series, blank_times)
    to_end = panel.step.count(panel.last_times, np.full(n_series, end))
    n_added = np.floor(to_end + GRID_TOLERANCE).astype(np.int64).clip(0)
    is_later = blank_steps > 0
    np.minimum.at(n_added, blank_series[is_later], blank_steps[is_later] - 1)
    lengths = panel.lengths + n_added
    limits.check_shape(int(lengths.sum()), 1 + panel.others.shape[1])

    # Each new cell reads the last row that is not after it. `cells` are the old ones' new places.
    starts = np.append(0, lengths.cumsum())
    moves = starts[:-1] - panel.starts[:-1]
    cells = np.arange(len(panel.values)) + np.repeat(moves, panel.lengths)
    has_row = ~np.isnan(panel.values)
    has_row[panel.last_cells] = True
    sources = np.zeros(starts[-1], np.int64)
    sources[cells[has_row]] = np.flatnonzero(has_row)
    sources = np.maximum.accumulate(sources)

    values = np.zeros(starts[-1])
    blank_cells = (panel.last_cells + moves)[blank_series] + blank_steps
    values[blank_cells[~is_later & (blank_cells >= starts[blank_series])]] = np.nan
    values[cells[has_row]] = panel.values[has_row]
    return replace(
        panel,
        starts=starts,
        last_times=panel.step.advance(panel.last_times, n_added),
        values=values,
        others=panel.others[sources],
        weights=None if panel.weights is None else panel.weights[sources],
    )
