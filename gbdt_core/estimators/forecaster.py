"""The estimator for forecasts. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from gbdt_core.backends.local import LocalBackend
from gbdt_core.estimators.base import Estimator
from gbdt_core.estimators.listening import listening
from gbdt_core.estimators.tables import Data, to_table, warn
from gbdt_core.model import Model
from gbdt_core.model.evaluate import evaluate
from gbdt_core.model.forecasts import plan_forecast
from gbdt_core.training import train
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTForecaster(Estimator):
    """Boosted trees that continue many series. `target`, `time` and `series` name their columns."""

    target: str | None = None
    horizon: int | None = None
    series: str | Sequence[str] | None = None
    season: int | None = None

    _tasks = ("forecast",)

    def fit(self, table: Data, *, callbacks: Sequence[Listener] | None = None) -> Self:  # type: ignore[override]
        """Fit a model to a table with one row for each series and time."""
        backend = LocalBackend(to_table(table), None, self._n_threads())
        with listening((self.verbose or 0) > 0, callbacks or ()) as listener:
            model = train(
                backend,
                self._train_options(task="forecast"),
                progress=listener,
                given=self._given(),
            )
        self._set_fitted_attributes(model, [column.name for column in model.schema.columns], None)
        warn(model.report.warnings)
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

        In a `table`, rows with a target are newer history, and rows without one the steps to
        forecast.
        """
        model: Model = self._fitted_model()
        forecast = plan_forecast(
            model, None if table is None else to_table(table), horizon, series_ids
        )
        warn(forecast.warnings)
        return pl.DataFrame(
            forecast.columns(forecast.fields(interval, False, self._n_threads())), strict=False
        )

    def evaluate(self, table: Data) -> dict[str, Any]:
        """Return the metrics of the forecasts for a table of later, true values."""
        return dict(evaluate(self._fitted_model(), to_table(table))["metrics"])
