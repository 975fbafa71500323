"""Turn steps of some series into examples: the rows that a forecast model's trees read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Column, Schema
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.holidays import Holidays
from gbdt_core.forecasting.lags import Lags, input_names, lags_of
from gbdt_core.forecasting.months import DAY
from gbdt_core.forecasting.other_columns import OtherColumns
from gbdt_core.forecasting.panel import Panel


class Examples(NamedTuple):
    """Steps to forecast. Each array is [example]."""

    panel: Panel
    origins: Ints  # cells of the panel
    steps: Ints  # after the origin
    times: Floats
    lags: Lags  # its `inputs` are all the columns of the examples

    @property
    def series(self) -> Ints:
        """The series of each example, as a position in the panel."""
        return self.panel.series_of(self.origins)

    def take(self, rows: Ints) -> "Examples":
        """Return the examples at these positions."""
        lags = self.lags.take(rows)
        return Examples(self.panel, self.origins[rows], self.steps[rows], self.times[rows], lags)


@dataclass(frozen=True, eq=False)
class ExampleMaker:
    """Makes the examples of one model, in the same way for training and for forecasting.

    Their columns are the lags of the target, the calendar parts of the time, what is derived from
    the table's other columns, the holidays, and lastly those other columns themselves.
    """

    schema: Schema  # of the user's table: the time, and then the other columns
    step: Step
    season: int
    is_fixed: Bools  # [other column], as in `OtherColumns`
    leads: Ints  # [other column], likewise
    holidays: Holidays | None = None
    reads_year: bool = True  # whether the month and the day of the year are inputs
    format_version: Literal[2, 3] = 3  # the trees of version 2 read fewer inputs

    @property
    def time(self) -> str:
        """The name of the column of times."""
        return self.schema.columns[0].name

    @cached_property
    def others(self) -> OtherColumns:
        """The columns of the user's table beside the time, the series and the target."""
        return OtherColumns(self.schema.columns[1:], self.is_fixed, self.leads)

    def columns(self) -> tuple[Column, ...]:
        """Return the columns of the examples, under names that all differ."""
        target = self.schema.target.name
        names = input_names(target, self.step, self.season)
        names += [part.name(self.time) for part in self._calendar_parts]
        names += self.others.change_names().values()
        if self.format_version > 2:
            names += self.others.deviation_names().values()
            names += self.others.lag_names(self.step)
        if self._reads_long_mean:
            names.append(f"distance to the long mean of {target}")
        columns = [Column(name, "number", has_missing=True) for name in names]
        if self.holidays:
            columns += self.holidays.columns()

        taken = {column.name for column in self.schema.columns}
        derived = []
        for column in columns:
            name = column.name
            while name in taken:
                name += "'"
            taken.add(name)
            derived.append(replace(column, name=name))
        return (*derived, *self.others.columns)

    def make(
        self, panel: Panel, origins: Ints, steps: Ints, ahead: Floats, n_threads: int = 1
    ) -> Examples:
        """Return the examples for these `steps` [example] after the cells `origins` [example].

        `ahead` [example, other column] has the other columns at the steps that are forecast. Those
        that are past only are not read from it.
        """
        skips_holidays = self.holidays and self.step.seconds <= DAY
        is_holiday = self._is_holiday if skips_holidays else None
        lags = lags_of(panel, self.season, origins, steps, n_threads, is_holiday)
        times = panel.times_after(origins, steps)
        others = self.others.values(panel, origins, ahead)

        parts = [lags.inputs, *(part.transform(times[None]) for part in self._calendar_parts)]
        parts.append(self.others.changes(panel, origins, others))
        if self.format_version > 2:
            parts.append(self.others.deviations(panel, origins, others))
            parts.append(self.others.lags(panel, origins, steps))
        if self._reads_long_mean:
            parts.append((lags.long_means - lags.offsets) / lags.units)
        if self.holidays:
            parts.append(self.holidays.inputs(self.step.local_times(times), self.step.seconds))
        inputs = np.column_stack([*parts, others])
        return Examples(panel, origins, steps, times, lags._replace(inputs=inputs))

    def with_derived_inputs(self, directions: dict[str, int]) -> dict[str, int]:
        """Add to the directions of `monotone` those of the inputs that rise with its columns."""
        names = {column.name for column in self.schema.columns}
        extended = dict(directions)
        for derived in (self.others.change_names(), self.others.deviation_names()):
            for source in directions.keys() & derived.keys():
                name = derived[source]
                while name in names:
                    name += "'"
                extended[name] = directions[source]
        return extended

    def _is_holiday(self, times: Floats) -> Bools:
        assert self.holidays is not None
        return self.holidays.is_holiday(self.step.local_times(times))

    @property
    def _reads_long_mean(self) -> bool:
        """Whether the history that is kept reaches back further than the window does."""
        return self.format_version > 2 and self.step.long_cycle > 0

    @cached_property
    def _calendar_parts(self) -> list[CalendarPart]:
        if self.step.unit == "number":
            return []
        parts: tuple[str, ...] = ("month",) if self.step.is_monthly else CalendarPart.kinds
        if not self.reads_year:
            parts = tuple(part for part in parts if part not in ("month", "day_of_year"))
        return [CalendarPart(0, part, self.step.zone) for part in parts]
