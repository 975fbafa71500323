"""LightGBM's names for the metrics of `gbdt_core.metrics`."""

from dataclasses import replace
from functools import partial

from gbdt_core.compat.evaluation import (
    Form,
    NamedMetric,
    as_classes,
    as_numbers,
    as_queries,
    as_two_classes,
)
from gbdt_core.compat.keywords import Values, as_list
from gbdt_core.compat.lightgbm.objectives import by_alias, gains_of, objective_name
from gbdt_core.compat.refusals import unsupported
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.metrics import peers, registry
from gbdt_core.metrics.base import Metric, Predictions
from gbdt_core.metrics.classification import ClassPredictions

RANKING_METRICS = ("ndcg", "map")
# An objective's name stands for its metric.
_ALIASES = by_alias("""
    l2 regression regression_l2 mean_squared_error mse
    rmse l2_root root_mean_squared_error
    l1 regression_l1 mean_absolute_error mae
    mape mean_absolute_percentage_error
    binary_logloss binary
    multi_logloss multiclass softmax
    cross_entropy xentropy
    ndcg lambdarank
    map mean_average_precision
    custom none null na
""")


def metrics_of(values: Values) -> list[NamedMetric]:
    """Return the metrics that the keywords ask for, or else that of the objective."""
    words = ",".join(map(str, as_list(values["metric"]))).lower().replace(",", " ").split()
    names = dict.fromkeys(_ALIASES.get(word, word) for word in words or [objective_name(values)])
    known = metric_table(values)
    cutoffs = sorted(set(values["eval_at"]))
    metrics = []
    for name in names:
        if name in known:
            metrics.append(NamedMetric(name, *known[name]))
        elif name in RANKING_METRICS:
            metrics += [_of_ranking(name, cutoff, values) for cutoff in cutoffs]
        elif name != "custom":
            remedy = f"Use a function, or one of {', '.join([*known, *RANKING_METRICS])}."
            raise unsupported("metric", name, remedy)
    return metrics


def metric_table(values: Values) -> dict[str, tuple[Metric, Form]]:
    """Return each metric but those of rankings by its name, with the keywords' parameters."""
    return {
        "l1": (registry.MAE, _as_one_number),
        "l2": (peers.MSE, _as_one_number),
        "rmse": (registry.RMSE, _as_one_number),
        "r2": (registry.R2, _as_one_number),
        "mape": (peers.percentage_error(least_label=1.0), _as_one_number),
        "quantile": (peers.pinball_loss([values["alpha"]]), _as_one_number),
        "huber": (peers.huber_loss(values["alpha"]), _as_one_number),
        "fair": (peers.fair_loss(values["fair_c"]), _as_one_number),
        "poisson": (peers.POISSON_LOSS, _as_one_number),
        "gamma": (peers.GAMMA_LOSS, _as_one_number),
        "gamma_deviance": (peers.TOTAL_GAMMA_DEVIANCE, _as_one_number),
        "tweedie": (peers.tweedie_loss(values["tweedie_variance_power"]), _as_one_number),
        "cross_entropy": (registry.LOG_LOSS, as_two_classes),
        "binary_logloss": (registry.LOG_LOSS, _as_positive_or_not),
        "binary_error": (peers.ERROR_RATE, _as_positive_or_not),
        "auc": (registry.AUC, _as_positive_or_not),
        "average_precision": (registry.AVERAGE_PRECISION, _as_positive_or_not),
        "multi_logloss": (registry.LOG_LOSS, as_classes),
        "multi_error": (peers.ERROR_RATE, _as_classes_without_ties),
    }


def _of_ranking(name: str, cutoff: int, values: Values) -> NamedMetric:
    if name == "ndcg":
        metric = peers.ndcg(cutoff, partial(gains_of, values), if_none_relevant=1.0)
    else:
        metric = peers.mean_average_precision(cutoff, if_none_relevant=1.0)
    return NamedMetric(f"{name}@{cutoff}", metric, as_queries)


def _as_one_number(targets: Targets, predicted: Floats) -> Predictions | None:
    return as_numbers(targets, predicted) if predicted.ndim == 1 else None


def _as_classes_without_ties(targets: Targets, predicted: Floats) -> Predictions | None:
    """Decide on no class where two are the likeliest."""
    predictions = as_classes(targets, predicted)
    if isinstance(predictions, ClassPredictions):
        n_likeliest = (predicted == predicted.max(axis=1, keepdims=True)).sum(axis=1)
        predictions.decided[n_likeliest > 1] = -1
    return predictions


def _as_positive_or_not(targets: Targets, predicted: Floats) -> Predictions | None:
    """Take every label above 0 for the positive class."""
    return as_two_classes(replace(targets, labels=(targets.labels > 0).astype(float)), predicted)
