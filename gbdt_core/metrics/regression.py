"""The errors of predicted numbers, from which the metrics of regressions and forecasts follow."""

from dataclasses import dataclass

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import mean
from gbdt_core.metrics.base import Predictions

DECILES = tuple(k / 10 for k in range(1, 10))


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastPredictions(Predictions):
    """Forecasts, each with the scale of its series."""

    scales: Floats  # [row]: the mean absolute error of the naive forecast in the series' history


@dataclass(frozen=True, eq=False, kw_only=True)
class RangePredictions(ForecastPredictions):
    """Forecasts with their intervals and quantiles."""

    bounds: Floats  # [row, (low, high)]
    deciles: Floats  # [row, decile]


def error(predictions: Predictions) -> Floats:
    """Return by how much each row's prediction is too high."""
    return predictions.predicted - predictions.targets.labels


def absolute_error(predictions: Predictions) -> Floats:
    """Return each row's distance between prediction and label."""
    return np.abs(error(predictions))


def absolute_label(predictions: Predictions) -> Floats:
    """Return the size of each row's label."""
    return np.abs(predictions.targets.labels)


def share(part: float, whole: float) -> float | None:
    """Return one mean as a share of another, unless that is 0."""
    return part / whole if whole else None


def pinball_loss(predictions: RangePredictions) -> Floats:
    """Return each row's pinball loss, as a mean over its deciles."""
    levels = np.array(DECILES)
    shortfalls = predictions.targets.labels[:, None] - predictions.deciles
    return np.asarray(np.maximum(levels * shortfalls, (levels - 1) * shortfalls).mean(axis=1))


def is_covered(predictions: RangePredictions) -> Floats:
    """Return 1 for each row whose label lies in its interval, and 0 for the others."""
    low, high = predictions.bounds.T
    labels = predictions.targets.labels
    return np.asarray((low <= labels) & (labels <= high), np.float64)


def squared_error(predictions: Predictions) -> Floats:
    """Return the square of each row's error."""
    return error(predictions) ** 2


def squared_deviation(predictions: Predictions) -> Floats:
    """Return the squared distance of each row's label from the mean label of the whole table."""
    labels = predictions.targets.labels
    centre = predictions.table_mean
    if centre is None:
        # Rounding must not give a constant target a variance.
        centre = np.clip(mean(labels, predictions.targets.weight), labels.min(), labels.max())
    return (labels - centre) ** 2


def explained_share(mean_squared_error: float, variance: float) -> float | None:
    """Return R², the share of the labels' variance that the predictions explain."""
    return 1 - mean_squared_error / variance if variance else None


def mean_absolute_scaled_error(predictions: ForecastPredictions) -> float | None:
    """Return the MASE (Hyndman and Koehler 2006). Series that have no scale are left out."""
    has_scale = predictions.scales > 0
    if not has_scale.any():
        return None
    errors = absolute_error(predictions)[has_scale] / predictions.scales[has_scale]
    return float(np.average(errors, weights=predictions.targets.weights()[has_scale]))
