"""Measure a forecast model on a table of later, true values."""

from functools import partial
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Table, Targets
from gbdt_core.forecasting.forecast import Forecast
from gbdt_core.forecasting.metrics import (
    MEASURED_COVERAGE,
    Outcomes,
    forecast_metrics,
    naive_errors,
)
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.planning import plan_evaluation
from gbdt_core.forecasting.segments import segments_of
from gbdt_core.metrics.evaluators import actual_and_predicted
from gbdt_core.metrics.registry import MASE
from gbdt_core.metrics.regression import DECILES
from gbdt_core.model.evaluate import Scored


def score_forecast(model: ForecastModel, table: Table, n_threads: int = 1) -> Scored:
    """Forecast the values that a table holds, so that `measure` can compare the two."""
    forecast, actual = plan_evaluation(model, table)
    outcomes = _outcomes(forecast, actual, n_threads)

    def metrics(rows: Ints) -> dict[str, Any]:
        return forecast_metrics(outcomes.take(rows))

    targets = Targets(actual, outcomes.weights, group=forecast.series)
    segments = partial(segments_of, forecast, table)
    row_values = partial(actual_and_predicted, targets, outcomes.predicted)
    return Scored(
        model.model, targets, None, metrics, segments, row_values, forecast.warnings, MASE.name
    )


def _outcomes(forecast: Forecast, actual: Floats, n_threads: int) -> Outcomes:
    answers = forecast.answers(MEASURED_COVERAGE, n_threads=n_threads, quantiles=DECILES)
    assert answers.intervals is not None
    assert answers.quantiles is not None
    return Outcomes(
        steps=forecast.steps,
        actual=actual,
        weights=forecast.panel.weights_at(forecast.origins + forecast.steps),
        scales=_naive_errors(forecast)[forecast.series],
        naive=answers.naive,
        predicted=answers.predictions,
        bounds=answers.intervals,
        deciles=answers.quantiles,
    )


def _naive_errors(forecast: Forecast) -> Floats:
    """Return the MASE's scale [series]: from training, or else from before the first forecast."""
    model, panel = forecast.model, forecast.panel
    first_origins = panel.last_cells.copy()
    np.minimum.at(first_origins, forecast.series, forecast.origins)
    is_past = np.arange(len(panel.values)) <= np.repeat(first_origins, panel.lengths)
    errors = naive_errors(panel, model.season, is_past)
    if model.naive_errors is None:
        return errors
    positions = model.history.panel.positions_of(panel.keys)
    return np.where(positions >= 0, model.naive_errors[positions], errors)
