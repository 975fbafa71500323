"""A forecast model: trees that have learnt from examples, and the series that they continue."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdt_core.data import Schema
from gbdt_core.forecasting.examples import Forecaster
from gbdt_core.model import Model
from gbdt_core.model.sharing import without_extremes, without_rows


@dataclass(frozen=True, eq=False)
class ForecastModel:
    """All that it takes to forecast. Several threads may use one at once."""

    model: Model  # its columns are those of the examples
    forecaster: Forecaster

    @property
    def schema(self) -> Schema:
        """How the user's table is read."""
        return self.forecaster.schema

    @property
    def season(self) -> int:
        """The number of steps in a cycle."""
        return self.forecaster.season

    def describe(self) -> dict[str, Any]:
        """Return the part of a model's document that training has settled."""
        forecast = self.forecaster.describe()
        return self.model.describe() | {"has_intervals": True, "forecast": forecast}

    def without_rows(self) -> "ForecastModel":
        """Return a model that holds no history, and no more of its table than a forecast takes."""
        no_series = np.zeros(0, np.int64)
        forecaster = replace(
            self.forecaster,
            schema=without_extremes(self.schema),
            history=self.forecaster.history.recent(1, no_series),
            never_negative=self.forecaster.never_negative[no_series],
        )
        return ForecastModel(without_rows(self.model), forecaster)
