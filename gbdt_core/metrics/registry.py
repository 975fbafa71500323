"""Every metric, listed under the task that reports it.

A new entry is all that a new metric needs. It then appears in a model's report, in evaluations, in
their segments and comparisons, and as a choice for the param `metric`. The metrics that no task
reports, but that `gbdt_core.compat` offers, are in `peers`.
"""

import math
from operator import itemgetter

from gbdt_core.metrics import classification, durations, queries, regression
from gbdt_core.metrics.base import Metric, training_loss
from gbdt_core.metrics.roc import ClassCurves, RocCurve

RMSE = Metric("rmse", [regression.squared_error], formula=math.sqrt)
MAE = Metric("mae", [regression.absolute_error])
LOG_LOSS = Metric("log_loss", [classification.log_loss])
CONCORDANCE = Metric("concordance", summary=durations.concordance_of, greater_is_better=True)
MASE = Metric("mase", summary=regression.mean_absolute_scaled_error)

R2 = Metric(
    "r2",
    [regression.squared_error, regression.squared_deviation],
    formula=regression.explained_share,
    greater_is_better=True,
)

REGRESSION = (RMSE, MAE, R2)

FORECAST = (
    MASE,
    MAE,
    Metric(
        "wape", [regression.absolute_error, regression.absolute_label], formula=regression.share
    ),
    Metric("bias", [regression.error]),
)

# These judge a forecast's quantiles and intervals.
FORECAST_RANGES = (
    Metric("pinball", [regression.pinball_loss]),
    Metric("coverage", [regression.is_covered]),
)

CLASSIFICATION = (
    LOG_LOSS,
    Metric("accuracy", [classification.is_correct], greater_is_better=True),
    Metric("brier", [classification.squared_errors]),
)

AUC = Metric("auc", summary=classification.roc_curve, formula=RocCurve.auc, greater_is_better=True)
AVERAGE_PRECISION = Metric(
    "average_precision",
    summary=classification.roc_curve,
    formula=RocCurve.average_precision,
    greater_is_better=True,
)

TWO_CLASSES = (
    *CLASSIFICATION,
    AUC,
    AVERAGE_PRECISION,
    Metric("ks", summary=classification.roc_curve, formula=RocCurve.ks, greater_is_better=True),
)

MEAN_AUC = Metric(
    "auc", summary=classification.class_curves, formula=ClassCurves.mean_auc, greater_is_better=True
)
MANY_CLASSES = (*CLASSIFICATION, MEAN_AUC)

# It is computed like a metric, but is a table, so no training can be steered by it.
CONFUSION_MATRIX = Metric(
    "confusion_matrix", summary=classification.confusion, formula=classification.Confusion.as_lists
)

RANKING = tuple(
    Metric(name, summary=queries.query_means, formula=itemgetter(name), greater_is_better=True)
    for name in queries.NAMES
)

SURVIVAL = (CONCORDANCE, Metric("brier", summary=durations.brier_at_median))

_ALL = (*REGRESSION, *FORECAST, *TWO_CLASSES, *MANY_CLASSES, *RANKING, *SURVIVAL)


def greater_is_better(name: str) -> bool:
    """Say whether more of the metric with this name is better. Of a loss, less always is."""
    return any(metric.greater_is_better for metric in _ALL if metric.name == name)


def loss_metric(name: str) -> Metric:
    """Return the metric that reports the mean of an objective's own loss under this name."""
    if name == RMSE.name:
        return Metric(name, [training_loss], formula=RMSE.formula)
    return Metric(name, [training_loss])
