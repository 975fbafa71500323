"""Many series on one regular step: as the rows of a table, and laid out end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.table.cells import distinct_texts, shown
from gbdt_core.data.table.raw import Table
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.calendar import Step, is_off_grid
from gbdt_core.forecasting.months import weekdays_of
from gbdt_core.limits import DEFAULT_LIMITS, Limits

Key = tuple[str, ...]  # the cells that name a series
_MOST_GAPS = 20  # steps for each row, beyond a million
_BLOCK = 2**19  # rows whose steps are counted at once
_WEEKS_TO_CLOSE = (
    3  # without a value on a day of the week, at least, for a series to be closed then
)


@dataclass(frozen=True, eq=False)
class SeriesRows:
    """The rows of a table of series, sorted by series and then by time."""

    keys: list[Key]  # sorted
    series: Ints  # [row]: a position in `keys`
    times: Floats
    values: Floats  # [row]: the target, or NaN
    others: Floats  # [row, column]: the other columns, encoded
    weights: Floats | None = None  # [row]
    table_rows: Ints | None = None  # [row]: its position in the table that it was read from

    @classmethod
    def read(
        cls,
        table: Table,
        names: Sequence[str],
        times: Floats,
        values: Floats,
        others: Floats,
        weights: Floats | None = None,
    ) -> Self:
        """Sort the rows of a table whose columns with these `names` say what series a row is of."""
        keys: list[Key] = [()]
        series = np.zeros(len(times), np.int64)
        for position in table.require(list(names), "which says what series a row belongs to"):
            levels, codes = _levels(table, position, may_be_blank=len(names) > 1)
            # Each pair of a series so far and a level of this column is a series from now on.
            if len(keys) == 1:
                pairs = np.arange(len(levels))
                series = codes
            else:
                pairs, series = np.unique(series * len(levels) + codes, return_inverse=True)
            split = [divmod(pair, len(levels)) for pair in pairs.tolist()]
            keys = [(*keys[earlier], levels[level]) for earlier, level in split]
        order = np.lexsort((times, series))
        return replace(
            cls(keys, series, times, values, others, weights).take(order), table_rows=order
        )

    def take(self, rows: Ints | Bools) -> Self:
        """Return some of the rows."""
        arrays = self.series[rows], self.times[rows], self.values[rows], self.others[rows]
        weights = None if self.weights is None else self.weights[rows]
        table_rows = None if self.table_rows is None else self.table_rows[rows]
        return type(self)(self.keys, *arrays, weights, table_rows)

    def repeats(self) -> Ints:
        """Return the rows that have the series and the time of the row before."""
        has_time = self.times[1:] == self.times[:-1]
        return np.flatnonzero(has_time & (self.series[1:] == self.series[:-1])) + 1

    @cached_property
    def follows(self) -> Ints:
        """The rows that follow another of their series."""
        return np.flatnonzero(self.series[1:] == self.series[:-1]) + 1

    def error(self, code: str, row: int, step: Step, problem: str) -> GBDTError:
        """Return the refusal of a row, which names its series and its time."""
        key = self.keys[self.series[row]]
        [time] = step.show(self.times[[row]])
        series = f"Series {', '.join(map(shown, key))}" if key else "The series"
        return GBDTError(code, f"{series}, at {time}: {problem}")

    def off_grid_error(self, row: int, step: Step) -> GBDTError:
        """Return the refusal of a row whose time is no step of the calendar."""
        if step.unit in ("working day", "timetable"):
            problem = (
                "the series are closed then, since the training table has next to no rows on this "
                "day of the week or at this hour. Leave the row out, or train with such rows."
            )
        else:
            problem = (
                f"the times have no regular step, since most are {step.describe()} apart and this "
                "is not. Give one row for each step."
            )
        return self.error("irregular_times", row, step, problem)

    def check_grid(self, step: Step) -> Ints:
        """Return the steps from the row before to each row that `follows`, or refuse a bad one."""
        rows = self.follows
        counts = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            counts[start : start + _BLOCK] = step.count(self.times[block - 1], self.times[block])
        if (counts == 0).any():
            problem = (
                "two rows have this time. Keep one or add them up; or, if they are of different "
                "series, name the columns that tell them apart in series."
            )
            raise self.error("repeated_time", rows[np.argmax(counts == 0)], step, problem)
        if (is_off := is_off_grid(counts)).any():
            raise self.off_grid_error(rows[is_off.argmax()], step)
        if counts.sum() > 1e6 + _MOST_GAPS * len(self.times):
            problem = f"a gap of {counts.max():,.0f} steps comes before it. Check this time."
            raise self.error("irregular_times", rows[counts.argmax()], step, problem)
        return counts.round().astype(np.int64)


@dataclass(frozen=True, eq=False)
class Panel:
    """Series end to end, with one *cell* for each step from a series' first value to its last."""

    step: Step
    keys: list[Key]
    starts: Ints  # [series + 1], into the cells
    last_times: Floats  # [series]
    values: Floats  # [cell], with NaN in the gaps
    others: Floats  # [cell, column]
    weights: Floats | None = None  # [cell], with NaN in the gaps

    @classmethod
    def of(cls, rows: SeriesRows, step: Step, limits: Limits = DEFAULT_LIMITS) -> Self:
        """Lay out rows that all have a value. Every series must have some."""
        cells = np.ones(len(rows.times), np.int64)
        cells[rows.follows] = rows.check_grid(step)
        cells[0] = 0
        cells.cumsum(out=cells)
        n_cells = int(cells[-1]) + 1
        n_gaps = n_cells - len(cells)
        n_absent = n_gaps * (1 + rows.others.shape[1])
        what = f"The {n_gaps:,} steps that the series skip leave out {n_absent:,} cells"
        limits.check("max_absent_cells", n_absent, what, "Check the times, or use fewer columns")

        def spread(by_row: Floats) -> Floats:
            by_cell = np.full((n_cells, *by_row.shape[1:]), np.nan)
            by_cell[cells] = by_row
            return by_cell

        lasts = np.flatnonzero(np.append(rows.series[1:] != rows.series[:-1], True))
        return cls(
            step,
            rows.keys,
            starts=np.append(0, cells[lasts] + 1),
            last_times=rows.times[lasts],
            values=spread(rows.values),
            others=spread(rows.others),
            weights=None if rows.weights is None else spread(rows.weights),
        )

    @property
    def lengths(self) -> Ints:
        """The number of steps [series]."""
        return np.diff(self.starts)

    @property
    def last_cells(self) -> Ints:
        """The cell of the last value [series]."""
        return self.starts[1:] - 1

    def lowest_values(self) -> Floats:
        """Return the least value [series]."""
        return np.fmin.reduceat(self.values, self.starts[:-1])

    def fixed_columns(self) -> Bools:
        """Say of each other column whether it never changes within a series."""
        lowest = np.fmin.reduceat(self.others, self.starts[:-1])
        highest = np.fmax.reduceat(self.others, self.starts[:-1])
        return np.asarray(~(lowest < highest).any(axis=0))

    def fill_fixed(self, is_fixed: Bools) -> None:
        """Write each series' one value of the columns that `is_fixed` marks to all of its cells."""
        for column in np.flatnonzero(is_fixed):
            by_series = np.fmax.reduceat(self.others[:, column], self.starts[:-1])
            self.others[:, column] = np.repeat(by_series, self.lengths)

    def series_of(self, cells: Ints) -> Ints:
        """Return the series that each of these cells belongs to."""
        return np.searchsorted(self.starts, cells, "right") - 1

    def positions_of(self, keys: Sequence[Key]) -> Ints:
        """Return the position of each of these series in the panel, or -1 if it is not there."""
        positions = {key: position for position, key in enumerate(self.keys)}
        return np.array([positions.get(key, -1) for key in keys], np.int64)

    def weights_at(self, cells: Ints) -> Floats:
        """Return the weights of these cells, which are 1 if the table has none."""
        return np.ones(len(cells)) if self.weights is None else self.weights[cells]

    def steps_after_last(self, series: Ints, times: Floats) -> Ints:
        """Return how many steps each time lies after the last value of its series."""
        return self.step.count(self.last_times[series], times).round().astype(np.int64)

    def times_after(self, cells: Ints, steps: Ints | int) -> Floats:
        """Return the times so many steps after these cells."""
        series = self.series_of(cells)
        after_last = cells + steps - (self.starts[series + 1] - 1)
        return self.step.advance(self.last_times[series], after_last)

    def rows(self) -> SeriesRows:
        """Return the cells that have a value as rows, which undoes `of`."""
        cells = np.flatnonzero(~np.isnan(self.values))
        arrays = self.times_after(cells, 0), self.values[cells], self.others[cells]
        weights = None if self.weights is None else self.weights[cells]
        return SeriesRows(self.keys, self.series_of(cells), *arrays, weights)

    def closed_weekdays(self) -> Bools:
        """Say which days of the week [series, weekday] a daily series skips, unlike the others.

        It never has a value on such a day, and has one on nearly all the rest.
        """
        is_closed = np.zeros((len(self.keys), 7), bool)
        if self.step.unit not in ("day", "working day") or self.step.size != 1:
            return is_closed
        has_gaps = np.logical_or.reduceat(np.isnan(self.values), self.starts[:-1])
        sample = self.recent(7 * 8, np.flatnonzero(has_gaps))
        cells = np.arange(len(sample.values))
        weekdays = weekdays_of(self.step.local_times(sample.times_after(cells, 0)))
        places = 7 * sample.series_of(cells) + weekdays
        n_places = 7 * len(sample.keys)
        passed = np.bincount(places, minlength=n_places).reshape(-1, 7)
        seen = np.bincount(places, ~np.isnan(sample.values), n_places).reshape(-1, 7)
        is_skipped = (seen == 0) & (passed >= _WEEKS_TO_CLOSE)
        is_dense = seen.sum(axis=1) >= 0.9 * (passed * ~is_skipped).sum(axis=1)
        is_closed[has_gaps] = is_skipped & is_dense[:, None]
        return is_closed

    def recent(self, n_steps: int, series: Ints | None = None) -> Self:
        """Return the last steps of some series, or of all."""
        series = np.arange(len(self.keys)) if series is None else series
        lengths = np.minimum(self.lengths[series], n_steps)
        starts = np.append(0, lengths.cumsum())
        cells = np.arange(starts[-1]) + np.repeat(self.starts[series + 1] - starts[1:], lengths)
        return replace(
            self,
            keys=[self.keys[position] for position in series.tolist()],
            starts=starts,
            last_times=self.last_times[series],
            values=self.values[cells],
            others=self.others[cells],
            weights=None if self.weights is None else self.weights[cells],
        )


def _levels(table: Table, position: int, may_be_blank: bool) -> tuple[list[str], Ints]:
    """Return the sorted texts of a column that names series, and each row's position among them."""
    raw = table.raw_column(position)
    raw.check_scalars()
    texts, codes = distinct_texts(raw.cells)
    if "" in texts and not may_be_blank:
        nan_if_blank = np.array([0 if text else np.nan for text in texts])
        raw.check_complete("series", nan_if_blank[codes])
    levels = sorted(set(texts), key=_numbers_first)
    ranks = {text: rank for rank, text in enumerate(levels)}
    return levels, np.array([ranks[text] for text in texts])[codes]


def _numbers_first(text: str) -> tuple[int, str]:
    """Return a key that sorts whole numbers by their size, and before all other texts."""
    return (len(text) if text.isdecimal() else 99), text
