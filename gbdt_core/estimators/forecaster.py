"""The estimator for forecasts. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import polars as pl

from gbdt_core.any_model.evaluation import evaluate
from gbdt_core.backends.local import LocalBackend
from gbdt_core.estimators.base import Estimator
from gbdt_core.estimators.notices import warn
from gbdt_core.estimators.tables import Data, to_table
from gbdt_core.forecasting import ForecastModel
from gbdt_core.forecasting.planning import plan_forecast
from gbdt_core.forecasting.training import train_forecast
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTForecaster(Estimator):
    """Boosted trees that continue many series. `target`, `time` and `series` name their columns."""

    target: str | None = None
    horizon: int | None = None
    series: str | Sequence[str] | None = None
    season: int | None = None

    _tasks = ("forecast",)

    def fit(self, table: Data, *, callbacks: Sequence[Listener] | None = None) -> Self:
        """Fit a model to a table with one row for each series and time."""
        backend = LocalBackend(to_table(table), None, self._n_threads())
        options = self._train_options(task="forecast")
        with self._progress_listener(callbacks) as listener:
            model = train_forecast(backend, options, DEFAULT_LIMITS, listener, self._extras())
        names = [column.name for column in model.model.schema.columns]
        self._set_fitted_attributes(model, names, None)
        warn(self._model.report.warnings)
        return self

    def forecast(
        self,
        table: Data = None,
        horizon: int | None = None,
        *,
        interval: float | None = None,
        series_ids: Sequence[Any] | None = None,
    ) -> pl.DataFrame:
        """Return a Polars frame of the series, the time, `prediction`, and any `low` and `high`.

        A `table` may hold newer history, as rows with a target, and the steps to forecast, as rows
        without one. `interval` is a coverage, and `series_ids` keeps only those series.
        """
        model = cast(ForecastModel, self._fitted_whole_model())
        rows = None if table is None else to_table(table)
        forecast = plan_forecast(model, rows, horizon, series_ids)
        warn(forecast.warnings)
        fields = forecast.fields(interval, n_threads=self._n_threads())
        return pl.DataFrame(forecast.columns(fields), strict=False)

    def evaluate(self, table: Data) -> dict[str, Any]:
        """Return the metrics of the forecasts for a table of later, true values."""
        return dict(evaluate(self._fitted_whole_model(), to_table(table))["metrics"])
