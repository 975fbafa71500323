"""The estimator for forecasts. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, cast

import polars as pl

from gbdt_core.any_model import tree_model
from gbdt_core.any_model.evaluation import evaluate
from gbdt_core.any_model.training import train
from gbdt_core.backends.local import LocalBackend
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.base import Estimator
from gbdt_core.estimators.notices import warn
from gbdt_core.estimators.tables import Data, to_table
from gbdt_core.forecasting import ForecastModel
from gbdt_core.forecasting.planning import plan_forecast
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
        with self._progress_listener(callbacks) as listener:
            model = train(
                backend,
                self._train_options(task="forecast"),
                listener=listener,
                extras=self._extras(),
            )
        names = [column.name for column in tree_model(model).schema.columns]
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

        In a `table`, rows with a target are newer history, and rows without one the steps to
        forecast.
        """
        model = cast(ForecastModel, self._fitted_whole_model())
        forecast = plan_forecast(
            model, None if table is None else to_table(table), horizon, series_ids
        )
        warn(forecast.warnings)
        return pl.DataFrame(
            forecast.columns(forecast.fields(interval, False, self._n_threads())), strict=False
        )

    def evaluate(self, table: Data) -> dict[str, Any]:
        """Return the metrics of the forecasts for a table of later, true values."""
        return dict(evaluate(self._fitted_whole_model(), to_table(table))["metrics"])

    def tree_contributions(self, X: Data) -> NoReturn:
        """Refuse, since the trees do not read the rows of a table."""
        raise _scores_no_rows()

    def shap_values(self, X: Data) -> NoReturn:
        """Refuse, since the trees do not read the rows of a table."""
        raise _scores_no_rows()


def _scores_no_rows() -> GBDTError:
    return GBDTError("wrong_task", "This is a forecast model, so it scores no rows. Call forecast.")
