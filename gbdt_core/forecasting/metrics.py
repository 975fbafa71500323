"""The metrics of a forecast, overall and by step ahead, beside those of the naive forecast."""

from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.data import Targets
from gbdt_core.forecasting.examples import Examples
from gbdt_core.metrics.base import measure
from gbdt_core.metrics.registry import FORECAST
from gbdt_core.metrics.regression import ForecastPredictions


def forecast_metrics(examples: Examples, actual: Floats, predicted: Floats) -> dict[str, Any]:
    """Measure the `predicted` values [example]. The `baseline` is the seasonal naive forecast."""
    baseline = _with_steps(examples, actual, examples.lags.naive)
    return _with_steps(examples, actual, predicted) | {"baseline": baseline}


def _with_steps(examples: Examples, actual: Floats, predicted: Floats) -> dict[str, Any]:
    def of_rows(rows: Bools | slice) -> dict[str, Any]:
        targets = Targets(actual[rows])
        scales = examples.lags.scales[rows]
        return measure(FORECAST, ForecastPredictions(targets, predicted[rows], scales=scales))

    steps = examples.steps
    by_step = [{"step": step, **of_rows(steps == step)} for step in np.unique(steps).tolist()]
    return of_rows(slice(None)) | {"by_step": by_step}
