"""The metrics that LightGBM and XGBoost define, and that none of our tasks reports.

`gbdt_core.compat` offers them, beside those of the registry, under each library's names. One that
takes a parameter is a function that returns the metric.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Targets
from gbdt_core.metrics import classification, regression
from gbdt_core.metrics.base import Metric, Predictions
from gbdt_core.metrics.classification import ClassPredictions
from gbdt_core.metrics.roc import RocCurve

_LEAST_MEAN = 1e-10  # a deviance takes any lower prediction for this one


def _mean(name: str, term: Callable[[Floats, Floats], Floats]) -> Metric:
    """Return the weighted mean of a `term` of the labels and the predictions."""
    return Metric(name, [lambda rows: term(rows.targets.labels, rows.predicted)])


# Numbers

MSE = Metric("mse", [regression.squared_error])
RMSLE = Metric(
    "rmsle",
    [lambda rows: (np.log1p(rows.targets.labels) - np.log1p(rows.predicted)) ** 2],
    formula=math.sqrt,
)


def percentage_error(least_label: float) -> Metric:
    """Return the mean error as a share of the label, which counts as `least_label` or more."""
    return _mean("mape", lambda y, p: np.abs(y - p) / np.maximum(np.abs(y), least_label))


def pinball_loss(levels: Sequence[float]) -> Metric:
    """Return the pinball loss of predictions that take their turns at these quantiles."""

    def term(labels: Floats, predicted: Floats) -> Floats:
        level = np.resize(levels, len(labels))
        shortfalls = labels - predicted
        return np.asarray(np.maximum(level * shortfalls, (level - 1) * shortfalls))

    return _mean("pinball", term)


def huber_loss(delta: float) -> Metric:
    """Return the loss that is squared for errors up to `delta`, and linear beyond."""

    def term(labels: Floats, predicted: Floats) -> Floats:
        errors = np.abs(labels - predicted)
        capped = np.minimum(errors, delta)
        return capped * (errors - capped / 2)

    return _mean("huber", term)


def pseudo_huber_loss(slope: float) -> Metric:
    """Return the smooth counterpart of Huber's loss."""
    return _mean("pseudo_huber", lambda y, p: slope * (np.hypot(slope, y - p) - slope))


def fair_loss(scale: float) -> Metric:
    """Return Fair's loss, which turns from squared to linear for errors of about `scale`."""
    return _mean("fair", lambda y, p: scale * (abs(y - p) - scale * np.log1p(abs(y - p) / scale)))


def tweedie_loss(power: float) -> Metric:
    """Return Tweedie's negative log-likelihood, less the part that no prediction changes."""

    def term(labels: Floats, predicted: Floats) -> Floats:
        means = np.maximum(predicted, _LEAST_MEAN)
        return means ** (2 - power) / (2 - power) - labels * means ** (1 - power) / (1 - power)

    return _mean("tweedie", term)


def _poisson_term(labels: Floats, predicted: Floats) -> Floats:
    means = np.maximum(predicted, _LEAST_MEAN)
    return means - labels * np.log(means)


def _total_weight(predictions: Predictions) -> float:
    return float(predictions.targets.weights().sum())


POISSON_LOSS = _mean("poisson", _poisson_term)
POISSON_LIKELIHOOD = _mean("poisson_likelihood", lambda y, p: _poisson_term(y, p) + gammaln(y + 1))
GAMMA_LOSS = _mean("gamma", lambda y, p: y / p + np.log(p))
GAMMA_DEVIANCE = _mean("gamma_deviance", lambda y, p: 2 * (np.log(p / y) + y / p - 1))
TOTAL_GAMMA_DEVIANCE = Metric(
    "total_gamma_deviance", GAMMA_DEVIANCE.terms, _total_weight, formula=operator.mul
)

# Classes


def precision_recall_area(curve: RocCurve) -> float | None:
    """Return the area under the precision-recall curve, interpolated (Keilwagen et al. 2014)."""
    hits = curve.positive[::-1]
    misses = curve.negative[::-1]
    if not (hits.any() and misses.any()):
        return None
    has_hits = hits > 0
    hits_before = (hits.cumsum() - hits)[has_hits]
    rows_before = hits_before + (misses.cumsum() - misses)[has_hits]
    rows = (hits + misses)[has_hits]
    precision = hits[has_hits] / rows
    # Among rows of one score the hits come evenly, so the integral of the precision is closed.
    growth = np.log1p(rows / np.where(rows_before > 0, rows_before, np.inf))
    areas = precision * (hits[has_hits] + (hits_before - precision * rows_before) * growth)
    return float(areas.sum() / hits.sum())


def _curves(predictions: ClassPredictions) -> list[RocCurve]:
    return list(classification.class_curves(predictions).curves)


def _auc_weighted_by_class(curves: Sequence[RocCurve]) -> float:
    sizes = [curve.positive.sum() for curve in curves]
    return float(np.average(np.array([curve.auc() for curve in curves], float), weights=sizes))


def _mean_precision_recall_area(curves: Sequence[RocCurve]) -> float:
    return float(np.array(list(map(precision_recall_area, curves)), float).mean())


ERROR_RATE = Metric("error_rate", [classification.is_correct], formula=lambda right: 1 - right)
PR_AUC = Metric("pr_auc", (), classification.roc_curve, precision_recall_area, True)
MEAN_PR_AUC = Metric("pr_auc", (), _curves, _mean_precision_recall_area, True)
WEIGHTED_AUC = Metric("auc", (), _curves, _auc_weighted_by_class, True)

# Queries


class Ranking(NamedTuple):
    """Rows query by query, from the highest score down. Rows that tie keep their order."""

    labels: Floats  # [row]
    best_labels: Floats  # [row]: in the best order that there is
    ranks: Ints  # [row], from 0
    firsts: Ints  # [query]: its first row
    weights: Floats  # [query]: the mean of its rows'

    def sums(self, values: Floats, cutoff: int) -> Floats:
        """Return the sum [query] of `values` [row] over the first `cutoff` ranks."""
        return np.add.reduceat(values * (self.ranks < cutoff), self.firsts)


def _best_ranking(targets: Targets) -> Ranking:
    if "best ranking" not in targets.cache:
        group = np.asarray(targets.group)
        order = np.lexsort((-targets.labels, group))
        firsts = np.flatnonzero(np.diff(group[order], prepend=-1))
        sizes = np.diff(firsts, append=len(order))
        ranks = np.arange(len(order)) - np.repeat(firsts, sizes)
        weights = np.add.reduceat(targets.weights()[order], firsts) / sizes
        labels = targets.labels[order]
        targets.cache["best ranking"] = Ranking(labels, labels, ranks, firsts, weights)
    ranking: Ranking = targets.cache["best ranking"]
    return ranking


def _ranking(predictions: Predictions) -> Ranking:
    targets = predictions.targets
    order = np.lexsort((-predictions.predicted, np.asarray(targets.group)))
    return _best_ranking(targets)._replace(labels=targets.labels[order])


def ndcg(cutoff: int, gain_of: Callable[[Floats], Floats], if_none_relevant: float) -> Metric:
    """Return the NDCG of the first ranks. `gain_of` turns labels into their gains.

    A query with no relevant row adds `if_none_relevant` to the weighted sum, whatever its weight.
    """

    def formula(ranking: Ranking) -> float:
        discounts = 1 / np.log2(2 + ranking.ranks)
        gains = ranking.sums(gain_of(ranking.labels) * discounts, cutoff)
        ideal = ranking.sums(gain_of(ranking.best_labels) * discounts, cutoff)
        parts = np.full(len(ideal), if_none_relevant)
        np.divide(gains * ranking.weights, ideal, out=parts, where=ideal > 0)
        return float(parts.sum() / ranking.weights.sum())

    return Metric("ndcg", summary=_ranking, formula=formula, greater_is_better=True)


def mean_average_precision(cutoff: int, if_none_relevant: float) -> Metric:
    """Return the MAP of the first ranks. A row is relevant if its label is above one half."""

    def formula(ranking: Ranking) -> float:
        is_hit = (ranking.labels > 0.5).astype(float)
        before = is_hit.cumsum() - is_hit
        query_starts = np.arange(len(is_hit)) - ranking.ranks
        precisions = (before - before[query_starts] + 1) / (ranking.ranks + 1)
        most_hits = ranking.sums((ranking.best_labels > 0.5).astype(float), cutoff)
        means = np.full(len(most_hits), if_none_relevant)
        sums = ranking.sums(is_hit * precisions, cutoff)
        np.divide(sums, most_hits, out=means, where=most_hits > 0)
        return float(np.average(means, weights=ranking.weights))

    return Metric("map", summary=_ranking, formula=formula, greater_is_better=True)
