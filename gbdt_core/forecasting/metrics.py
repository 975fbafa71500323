"""The metrics of a forecast, overall and by step ahead, beside those of the naive forecast."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Targets
from gbdt_core.forecasting.panel import Panel
from gbdt_core.metrics.base import measure
from gbdt_core.metrics.registry import FORECAST, FORECAST_RANGES
from gbdt_core.metrics.regression import ForecastPredictions, RangePredictions

MEASURED_COVERAGE = 0.9


class Outcomes(NamedTuple):
    """Forecasts beside what came true. The first axis of each array is the forecast step."""

    steps: Ints  # after the origin
    actual: Floats
    weights: Floats
    scales: Floats  # of the MASE, as `naive_errors` gives them for the step's series
    naive: Floats  # the seasonal naive forecast
    predicted: Floats
    bounds: Floats  # [step, (low, high)], of the `MEASURED_COVERAGE`
    deciles: Floats  # [step, decile]

    def take(self, rows: Ints) -> "Outcomes":
        """Return the outcomes at these positions."""
        arrays: list[Any] = [array[rows] for array in self]
        return Outcomes(*arrays)


def forecast_metrics(outcomes: Outcomes) -> dict[str, Any]:
    """Measure some forecasts. The `baseline` is the seasonal naive forecast."""
    return _with_steps(outcomes, _of_model) | {"baseline": _with_steps(outcomes, _of_naive)}


def naive_errors(panel: Panel, season: int, is_past: Bools | None = None) -> Floats:
    """Return the MASE's scale [series]: the mean absolute change over a season in all its history.

    That is the cells that `is_past` [cell] marks, or else all. A series that is too short for a
    season takes the change over a step. One that never changes has the scale 0.
    """
    values = panel.values if is_past is None else np.where(is_past, panel.values, np.nan)
    n_earlier = np.arange(len(values)) - np.repeat(panel.starts[:-1], panel.lengths)
    errors = np.zeros(len(panel.keys))
    for lag in sorted({1, season}):
        changes = np.abs(values - np.roll(values, lag))
        is_known = (n_earlier >= lag) & ~np.isnan(changes)
        changes[~is_known] = 0
        counts = np.add.reduceat(is_known, panel.starts[:-1], dtype=np.int64)
        np.divide(np.add.reduceat(changes, panel.starts[:-1]), counts, out=errors, where=counts > 0)
    return errors


def _with_steps(outcomes: Outcomes, of: Callable[[Outcomes], dict[str, Any]]) -> dict[str, Any]:
    order = np.argsort(outcomes.steps, kind="stable")
    steps, starts = np.unique(outcomes.steps[order], return_index=True)
    pairs = zip(steps.tolist(), np.split(order, starts[1:]), strict=True)
    by_step = [{"step": step, **of(outcomes.take(rows))} for step, rows in pairs]
    return of(outcomes) | {"by_step": by_step}


def _of_model(outcomes: Outcomes) -> dict[str, Any]:
    predictions = RangePredictions(
        Targets(outcomes.actual, outcomes.weights),
        outcomes.predicted,
        scales=outcomes.scales,
        bounds=outcomes.bounds,
        deciles=outcomes.deciles,
    )
    return measure((*FORECAST, *FORECAST_RANGES), predictions)


def _of_naive(outcomes: Outcomes) -> dict[str, Any]:
    targets = Targets(outcomes.actual, outcomes.weights)
    return measure(FORECAST, ForecastPredictions(targets, outcomes.naive, scales=outcomes.scales))
