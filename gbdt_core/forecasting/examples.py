"""What a forecast model keeps beside its trees, and how that turns series into their examples."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Column, Schema, Table
from gbdt_core.data.dataset import require_rows
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.parse.columns import parse, resolve
from gbdt_core.data.parse.missing import blank_missing_values
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import Notice
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.forecasting.lags import Lags, input_names, lags_of
from gbdt_core.forecasting.panel import Panel, SeriesRows


class Examples(NamedTuple):
    """Steps to forecast. Each array is [example]."""

    panel: Panel
    origins: Ints  # cells of the panel
    steps: Ints
    times: Floats
    lags: Lags  # its `inputs` are all the model's columns

    def take(self, rows: Ints) -> "Examples":
        """Return the examples at these positions."""
        lags = Lags(*(each[rows] for each in self.lags))
        return Examples(self.panel, self.origins[rows], self.steps[rows], self.times[rows], lags)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """How a model's series are read, their recent history, and its errors in the backtest."""

    schema: Schema  # of the user's table: the time, and then the other columns
    series: tuple[str, ...]
    season: int
    horizon: int
    is_fixed: Bools  # [other column]: whether it never changes within a series
    history: Panel
    never_negative: Bools  # [series]
    widths: Floats  # [step]: the mean absolute error, over the scale
    ratios: Floats  # rising quantiles of the errors over those widths

    @property
    def time(self) -> str:
        """The name of the column of times."""
        return self.schema.columns[0].name

    def describe(self) -> dict[str, Any]:
        """Return what a model's document says of its series."""
        others = zip(self.schema.columns[1:], self.is_fixed, strict=True)
        return {
            "time": self.time,
            "series": list(self.series),
            "horizon": self.horizon,
            "n_series": len(self.history.keys),
            "known_ahead": [column.name for column, is_fixed in others if not is_fixed],
        }

    def columns(self) -> list[Column]:
        """Return the columns of the examples, under names that all differ."""
        names = input_names(self.schema.target.name, self.history.step, self.season)
        names += [part.name(self.time) for part in self._calendar]
        names += [f"change in {self.schema.columns[1 + j].name}" for j in self._changing]
        others, taken = list(self.schema.columns[1:]), {c.name for c in self.schema.columns}
        for k, name in enumerate(names):
            while name in taken:
                name += "'"
            taken.add(name)
            names[k] = name
        return [*(Column(name, "number", has_missing=True) for name in names), *others]

    def examples(
        self, panel: Panel, origins: Ints, steps: Ints, ahead: Floats, n_threads: int = 1
    ) -> Examples:
        """Return the examples for these steps, given the other columns there [example, column]."""
        lags, times = (
            lags_of(panel, self.season, origins, steps, n_threads),
            panel.times_after(origins, steps),
        )
        latest = panel.others[origins]
        others = np.where(self.is_fixed & ~np.isnan(latest), latest, ahead)
        calendar = [part.transform(times[None]) for part in self._calendar]
        inputs = np.column_stack(
            [lags.inputs, *calendar, (others - latest)[:, self._changing], others]
        )
        return Examples(panel, origins, steps, times, lags._replace(inputs=inputs))

    def read(self, table: Table) -> tuple[SeriesRows, list[Notice]]:
        """Read a later table. It needs the series and the times, and may lack any other column."""
        schema, target = self.schema, self.schema.target.name
        table = blank_missing_values(require_rows(table), schema.missing_values)
        [time] = table.require([self.time], "which holds the times")
        names = [column.name for column in schema.columns] + [target]
        for name, position in zip(names, table.locate(names), strict=True):
            if position is None:
                table = table.with_column(name, np.full(table.n_rows, np.nan))
        rows = self._encoder.encode(table)
        table.raw_column(time).check_complete("time", rows.values[:, 0])
        [position] = table.require([target], "which is the target")
        parsed = parse(schema.raw_column(table, position, target), "number")
        resolve([parsed])
        if len(parsed.invalid) or np.isinf(parsed.values).any():
            row = parsed.invalid[0] if len(parsed.invalid) else np.isinf(parsed.values).argmax()
            raise parsed.raw.error(
                "invalid_target", int(row), f"{{}} is no value of {shown(target)}. Correct it."
            )
        found = SeriesRows.read(
            table, self.series, rows.values[:, 0], parsed.values, rows.values[:, 1:]
        )
        found.check_grid(self.history.step)
        return found, [each for each in rows.warnings if each.code != "absent_column"]

    @cached_property
    def _encoder(self) -> Encoder:
        """Later dates and gaps are what a forecast is for, so this warns of neither."""
        columns = (
            replace(c, has_missing=True, high=None if c.type == "datetime" else c.high)
            for c in self.schema.columns
        )
        return Encoder(replace(self.schema, columns=tuple(columns), offered=()))

    @cached_property
    def _calendar(self) -> list[CalendarPart]:
        step = self.history.step
        parts = {"number": (), "month": ("month",), "month end": ("month",)}
        zone = self.schema.date_style(self.time).calendar_zone
        return [CalendarPart(0, part, zone) for part in parts.get(step.unit, CalendarPart.kinds)]

    @cached_property
    def _changing(self) -> list[int]:
        others = enumerate(self.schema.columns[1:])
        return [j for j, column in others if column.type == "number" and not self.is_fixed[j]]
