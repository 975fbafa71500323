"""XGBoost's names for the metrics of `gbdt_core.metrics`."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from gbdt_core.compat.evaluation import (
    Form,
    NamedMetric,
    as_classes,
    as_numbers,
    as_queries,
    as_two_classes,
)
from gbdt_core.compat.keywords import Values, as_list
from gbdt_core.compat.refusals import unsupported
from gbdt_core.compat.xgboost.objectives import gains_of
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.metrics import peers, registry
from gbdt_core.metrics.base import Metric, Predictions

WITH_PARAMETER = ("error@t", "tweedie-nloglik@p", "ndcg@k", "ndcg@k-", "map@k", "map@k-")
_ALL_RANKS = 2**31
_OF_OBJECTIVE = {
    "reg:squaredlogerror": "rmsle",
    "reg:pseudohubererror": "mphe",
    "reg:absoluteerror": "mae",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson-nloglik",
    "reg:gamma": "gamma-deviance",
    "reg:tweedie": "tweedie-nloglik@{tweedie_variance_power:g}",
    "binary:logistic": "logloss",
    "multi:softprob": "mlogloss",
    "multi:softmax": "mlogloss",
    "rank:ndcg": "ndcg@{lambdarank_num_pair_per_sample}",
}


def metrics_of(values: Values) -> list[NamedMetric]:
    """Return the metrics that the keywords ask for, or else that of the objective."""
    names = as_list(values["eval_metric"])
    if not (names or values["disable_default_eval_metric"]):
        names = [_OF_OBJECTIVE.get(values["objective"], "rmse").format(**values)]
    return [NamedMetric(name, *_find(name, values)) for name in dict.fromkeys(names)]


def metric_table(values: Values) -> dict[str, tuple[Metric, Form]]:
    """Return the metrics whose names take no parameter."""
    table: dict[str, tuple[Metric, Form]] = {
        "rmse": (registry.RMSE, as_numbers),
        "rmsle": (peers.RMSLE, as_numbers),
        "mae": (registry.MAE, as_numbers),
        "mape": (peers.percentage_error(least_label=0.0), as_numbers),
        "mphe": (peers.pseudo_huber_loss(values["huber_slope"]), as_numbers),
        "quantile": (peers.pinball_loss(values["quantile_alpha"] or [0.5]), as_numbers),
        "poisson-nloglik": (peers.POISSON_LIKELIHOOD, as_numbers),
        "gamma-nloglik": (peers.GAMMA_LOSS, as_numbers),
        "gamma-deviance": (peers.GAMMA_DEVIANCE, as_numbers),
        "logloss": (registry.LOG_LOSS, as_two_classes),
        "error": (peers.ERROR_RATE, as_two_classes),
        "mlogloss": (registry.LOG_LOSS, as_classes),
        "merror": (peers.ERROR_RATE, as_classes),
        "auc": (registry.AUC, _as_one_curve),
        "aucpr": (peers.PR_AUC, _as_one_curve),
    }
    if values["num_class"] > 1:
        table["auc"] = peers.WEIGHTED_AUC, as_classes
        table["aucpr"] = peers.MEAN_PR_AUC, as_classes
    return table


def _find(name: str, values: Values) -> tuple[Metric, Form]:
    known = metric_table(values)
    if name in known:
        return known[name]
    if found := re.fullmatch(r"error@([0-9]*\.?[0-9]+)", str(name)):
        return peers.ERROR_RATE, partial(as_two_classes, threshold=float(found[1]))
    if found := re.fullmatch(r"tweedie-nloglik@(1\.[0-9]*[1-9][0-9]*)", str(name)):
        return peers.tweedie_loss(float(found[1])), as_numbers
    if found := re.fullmatch(r"(ndcg|map)(?:@([1-9][0-9]*))?(-?)", str(name)):
        cutoff = int(found[2] or _ALL_RANKS)
        if_none_relevant = 0.0 if found[3] else 1.0
        if found[1] == "map":
            return peers.mean_average_precision(cutoff, if_none_relevant), _as_queries
        return peers.ndcg(cutoff, partial(gains_of, values), if_none_relevant), _as_queries
    remedy = f"Use a function, or one of {', '.join([*known, *WITH_PARAMETER])}."
    raise unsupported("eval_metric", name, remedy)


def _as_one_curve(targets: Targets, predicted: Floats) -> Predictions | None:
    """XGBoost has other kinds of curve for queries and for several targets, which we lack."""
    is_plain = targets.group is None and predicted.ndim == 1
    return as_two_classes(targets, predicted) if is_plain else None


def _as_queries(targets: Targets, predicted: Floats) -> Predictions | None:
    """Take rows that have no queries for a single one."""
    if targets.group is None:
        targets = replace(targets, weight=None, group=np.zeros(len(targets), np.int64))
    return as_queries(targets, predicted)
