"""A forecast model: trees that have learnt from examples, and the series that they continue."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from gbdt_core.data import Schema
from gbdt_core.forecasting.examples import ExampleMaker
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.intervals import StepIntervals
from gbdt_core.forecasting.reading import SeriesReader
from gbdt_core.forecasting.reshaping import TableShape
from gbdt_core.model import Model
from gbdt_core.model.sharing import without_extremes, without_rows


@dataclass(frozen=True, eq=False)
class ForecastModel:
    """All that it takes to forecast. Several threads may use one at once."""

    model: Model  # a regression on the columns that `maker` makes
    maker: ExampleMaker
    series_names: tuple[str, ...]  # the columns that say which series a row belongs to
    horizon: int
    history: History
    intervals: StepIntervals
    shape: TableShape | None = None  # of the training table, since format version 3

    @property
    def schema(self) -> Schema:
        """The schema of the user's table. That of the examples is `model.schema`."""
        return self.maker.schema

    @property
    def season(self) -> int:
        """The number of steps in a cycle."""
        return self.maker.season

    @cached_property
    def reader(self) -> SeriesReader:
        """Turns later tables into rows of series."""
        return SeriesReader(self.schema, self.series_names, self.maker.step, self.shape)

    def describe(self) -> dict[str, Any]:
        """Return the part of a model's document that training has settled."""
        maker = self.maker
        forecast = {
            "time": maker.time,
            "series": list(self.series_names),
            "horizon": self.horizon,
            "n_series": len(self.history.panel.keys),
            "known_ahead": [maker.others[position].name for position in maker.known_ahead],
        }
        return self.model.describe() | {"has_intervals": True, "forecast": forecast}

    def without_rows(self) -> Self:
        """Return a model that holds no history, and no more of its table than a forecast takes."""
        return replace(
            self,
            model=without_rows(self.model),
            maker=replace(self.maker, schema=without_extremes(self.schema)),
            history=History.empty(self.maker.step, len(self.maker.others)),
        )
