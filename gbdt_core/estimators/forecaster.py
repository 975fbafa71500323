"""The estimator for forecasts. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

import numpy as np

from gbdt_core.any_model.evaluation import evaluate
from gbdt_core.backends.local import LocalBackend
from gbdt_core.compute.arrays import Floats
from gbdt_core.estimators.base import Estimator
from gbdt_core.estimators.frames import POLARS_STYLE, style_of, to_frame
from gbdt_core.estimators.notices import warn
from gbdt_core.estimators.tables import Data, to_table
from gbdt_core.forecasting import ForecastModel
from gbdt_core.forecasting.forecast import Forecast
from gbdt_core.forecasting.planning import plan_forecast
from gbdt_core.forecasting.training import train_forecast
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTForecaster(Estimator):
    """Boosted trees that continue many series. `target`, `time` and `series` name their columns."""

    target: str | None = None
    targets: Sequence[str] | None = None
    time: str | Sequence[str] | None = None  # type: ignore[assignment]
    time_in: Literal["header"] | None = None
    horizon: int | None = None
    series: str | Sequence[str] | None = None
    season: int | None = None
    known_ahead: str | Sequence[str] | None = None
    gaps: Literal["zero", "missing"] | None = None
    holidays: str | None = None
    weight: str | None = None
    effort: Literal["fast", "balanced", "best"] | None = None
    tweedie_power: float | None = None

    _tasks = ("forecast",)
    _frame_style = POLARS_STYLE  # that of the fitted table, which a model file does not keep

    def fit(self, table: Data, *, callbacks: Sequence[Listener] | None = None) -> Self:
        """Fit a model to a table of series.

        It has a row for each series and time, unless `targets` or `time_in` say otherwise.
        """
        backend = LocalBackend(to_table(table), None, self._n_threads())
        options = self._train_options(task="forecast")
        with self._progress_listener(callbacks) as listener:
            model = train_forecast(backend, options, DEFAULT_LIMITS, listener, self._extras())
        names = [column.name for column in model.model.schema.columns]
        self._set_fitted_attributes(model, names, None)
        self._frame_style = style_of(table, model.maker.time, POLARS_STYLE)
        warn(self._model.report.warnings)
        return self

    def forecast(
        self,
        table: Data = None,
        horizon: int | None = None,
        *,
        interval: float | None = None,
        quantiles: float | Sequence[float] | None = None,
        series_ids: Sequence[Any] | None = None,
    ) -> Data:
        """Return a frame of the series, the time and the `prediction`.

        A `table` may hold newer history, as rows with a target, and the steps to forecast, as rows
        without one. `interval` is a coverage, and adds `low` and `high`. `quantiles` adds a column
        `quantile_<q>` for each, and `series_ids` keeps only those series.

        The frame and its times are of the kinds that `table` has, or else the fitted table had.
        """
        levels = None if quantiles is None else np.atleast_1d(quantiles).tolist()
        forecast = self._planned(table, horizon, series_ids)
        fields = forecast.fields(interval, n_threads=self._n_threads(), quantiles=levels)

        time = forecast.model.maker.time
        step = forecast.panel.step
        columns = forecast.columns(fields, levels) | {time: step.moments(forecast.times)}
        style = style_of(table, time, self._frame_style)
        return to_frame(columns, time, step.written_zone, style)

    def shap_values(
        self,
        table: Data = None,
        horizon: int | None = None,
        *,
        series_ids: Sequence[Any] | None = None,
    ) -> Floats:
        """Return what each input adds to each row of `forecast`, in the target's units.

        The shape is [row, input], and `feature_names_in_` names the inputs. With `shap_offsets`,
        they add up to the forecast.
        """
        explanation, _ = self._planned(table, horizon, series_ids).explain(self._n_threads())
        return explanation.effects[:, 0]

    def shap_offsets(
        self,
        table: Data = None,
        horizon: int | None = None,
        *,
        series_ids: Sequence[Any] | None = None,
    ) -> Floats:
        """Return the value [row] from which `shap_values` start. It differs from step to step."""
        _, offsets = self._planned(table, horizon, series_ids).explain(self._n_threads())
        return offsets

    def evaluate(self, table: Data, *, by: str | None = None) -> dict[str, Any]:
        """Return the metrics of the forecasts for a table of later, true values.

        `by` names a column, "series" or "step". The entry "by" then lists each value's metrics.
        """
        result = evaluate(self._fitted_whole_model(), to_table(table), by=by)
        metrics = dict(result["metrics"])
        if by is not None:
            metrics["by"] = result["by"]
        return metrics

    def _planned(
        self, table: Data, horizon: int | None, series_ids: Sequence[Any] | None
    ) -> Forecast:
        """Return the steps that these arguments ask for, and issue their warnings."""
        model = cast(ForecastModel, self._fitted_whole_model())
        rows = None if table is None else to_table(table)
        forecast = plan_forecast(model, rows, horizon, series_ids)
        warn(forecast.warnings)
        return forecast
