"""Choose the examples of a training: those before a cut-off, those after it, or any."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Bools, Ints
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.calendar import GRID_TOLERANCE
from gbdt_core.forecasting.panel import Panel

_MOST_ORIGINS = 100_000


@dataclass(frozen=True, eq=False)
class BacktestSplit:
    """The cells of a panel on either side of a cut-off, which is one time for all the series."""

    is_early: Bools  # [cell]: whether it lies at or before the cut-off
    n_late_steps: int  # after the cut-off, in a typical series

    @classmethod
    def of(cls, panel: Panel, horizon: int) -> Self:
        """Hold out the end of the series, or refuse them if all are too short for that."""
        lengths = panel.lengths
        long_series = _long_enough(panel, horizon)
        by_last_time = long_series[np.argsort(panel.last_times[long_series], kind="stable")]
        typical = by_last_time[len(by_last_time) // 2]

        # Three horizons are wanted, and more of few series, but most steps must be left to learn.
        wanted = max(3 * horizon, 1_000 // len(long_series))
        affordable = min(int(np.median(lengths[long_series])) // 5, int(lengths[typical]) // 2 - 1)
        n_late_steps = max(horizon, min(wanted, affordable))

        [cutoff] = panel.step.advance(panel.last_times[[typical]], np.array([-n_late_steps]))
        steps_after = panel.step.count(np.full(len(lengths), cutoff), panel.last_times)
        first_late_cells = panel.starts[1:] - np.ceil(steps_after - GRID_TOLERANCE)
        is_early = np.arange(len(panel.values)) < np.repeat(first_late_cells, lengths)
        return cls(is_early, n_late_steps)

    @property
    def is_late(self) -> Bools:
        """Whether each cell lies after the cut-off."""
        return ~self.is_early

    @property
    def is_late_origin(self) -> Bools:
        """Whether the backtest forecasts from each cell: the last early one, and all after it."""
        precedes_late = np.append(self.is_late[1:], False)
        return np.asarray(self.is_late | precedes_late)


def draw_steps(
    panel: Panel, is_origin: Bools, is_target: Bools, horizon: int, most: int, seed: int
) -> tuple[Ints, Ints]:
    """Return the origins and the steps ahead of at most about `most` examples.

    Each example leads from a cell that `is_origin` [cell] to one that `is_target` [cell].
    """
    random = np.random.default_rng(seed)
    is_known = ~np.isnan(panel.values)
    origins = np.flatnonzero(is_origin & is_known)
    most_origins = min(_MOST_ORIGINS, most)
    if len(origins) > most_origins:
        origins = np.sort(random.choice(origins, most_origins, replace=False))

    # An origin's steps are spread evenly over the horizon, from a random start.
    n_each = min(horizon, max(most // max(len(origins), 1), 1))
    places = (np.arange(n_each) + random.random((len(origins), 1))) * horizon / n_each
    steps = 1 + places.astype(np.int64).ravel()
    origins = np.repeat(origins, n_each)

    is_inside = origins + steps <= panel.last_cells[panel.series_of(origins)]
    origins, steps = origins[is_inside], steps[is_inside]
    is_usable = (is_target & is_known)[origins + steps]
    if not is_usable.any():
        message = "The series have too many gaps to learn from and to backtest. Add history."
        raise GBDTError("too_little_history", message)
    return origins[is_usable], steps[is_usable]


def _long_enough(panel: Panel, horizon: int) -> Ints:
    """Return the series that have room for one horizon to learn and one to backtest."""
    lengths = panel.lengths
    needed = 2 * horizon + 2
    if lengths.max() < needed:
        problem = (
            f"the longest series ends here after {lengths.max():,} steps, but horizon={horizon} "
            f"takes {needed:,} to learn and to backtest. Lower horizon, or add history."
        )
        last_rows = panel.recent(1).rows()
        raise last_rows.error("too_little_history", int(lengths.argmax()), panel.step, problem)
    return np.flatnonzero(lengths >= needed)
