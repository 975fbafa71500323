"""Turn steps of some series into examples: the rows that a forecast model's trees read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Column, Schema
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.lags import Lags, input_names, lags_of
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

    Their columns are the lags of the target, the calendar parts of the time, the change in each
    number that is known ahead, and then the table's other columns as they are.
    """

    schema: Schema  # of the user's table: the time, and then the other columns
    step: Step
    season: int
    is_fixed: Bools  # [other column]: whether it never changes within a series

    @property
    def time(self) -> str:
        """The name of the column of times."""
        return self.schema.columns[0].name

    @property
    def others(self) -> tuple[Column, ...]:
        """The columns of the user's table beside the time, the series and the target."""
        return self.schema.columns[1:]

    @property
    def known_ahead(self) -> list[int]:
        """The positions among `others` of those whose future values the caller is to give."""
        return [position for position, is_fixed in enumerate(self.is_fixed) if not is_fixed]

    def columns(self) -> tuple[Column, ...]:
        """Return the columns of the examples, under names that all differ."""
        names = input_names(self.schema.target.name, self.step, self.season)
        names += [part.name(self.time) for part in self._calendar_parts]
        names += [f"change in {self.others[position].name}" for position in self._changing]
        taken = {column.name for column in self.schema.columns}
        derived = []
        for name in names:
            while name in taken:
                name += "'"
            taken.add(name)
            derived.append(Column(name, "number", has_missing=True))
        return (*derived, *self.others)

    def make(
        self, panel: Panel, origins: Ints, steps: Ints, ahead: Floats, n_threads: int = 1
    ) -> Examples:
        """Return the examples for these `steps` [example] after the cells `origins` [example].

        `ahead` [example, other column] has the other columns at the steps that are forecast.
        """
        lags = lags_of(panel, self.season, origins, steps, n_threads)
        times = panel.times_after(origins, steps)
        calendar = [part.transform(times[None]) for part in self._calendar_parts]
        at_origin = panel.others[origins]
        others = np.where(self.is_fixed & ~np.isnan(at_origin), at_origin, ahead)
        changes = (others - at_origin)[:, self._changing]
        inputs = np.column_stack([lags.inputs, *calendar, changes, others])
        return Examples(panel, origins, steps, times, lags._replace(inputs=inputs))

    @cached_property
    def _calendar_parts(self) -> list[CalendarPart]:
        if self.step.unit == "number":
            return []
        parts = ("month",) if self.step.is_monthly else CalendarPart.kinds
        return [CalendarPart(0, part, self.step.zone) for part in parts]

    @cached_property
    def _changing(self) -> list[int]:
        """The positions among `others` of the numbers that change within a series."""
        return [position for position in self.known_ahead if self.others[position].type == "number"]
