"""The metrics of an `eval_set`, under the names that LightGBM and XGBoost give them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import gammaln

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.errors import GBDTError
from gbdt_core.metrics.roc import RocCurve

# Takes the targets and the predictions or probabilities, and gives a name, a value, and whether
# more
# is better.
Metric = Callable[[Targets, Floats], tuple[str, float, bool]]
_TINY = 1e-15


def _log_loss(y: Floats, p: Floats, _: float) -> Floats:
    own = np.where(y > 0, p, 1 - p) if p.ndim == y.ndim else p[np.arange(len(y)), y.astype(int)]
    return np.asarray(-np.log(own.clip(_TINY)))


def _error(y: Floats, p: Floats, _: float) -> Floats:
    return np.asarray((p > 0.5 if p.ndim == y.ndim else p.argmax(axis=1)) != y, float)


# Each row's term, given the labels, the predictions and the loss's own parameter.
_MEANS: dict[str, Callable[[Floats, Floats, float], Floats]] = {
    "l2": lambda y, p, _: (y - p) ** 2,
    "rmse": lambda y, p, _: (y - p) ** 2,
    "rmsle": lambda y, p, _: (np.log1p(y) - np.log1p(p)) ** 2,
    **dict.fromkeys(("l1", "mae"), lambda y, p, _: np.abs(y - p)),
    "mape": lambda y, p, least: np.abs(y - p) / np.maximum(np.abs(y), least),
    "quantile": lambda y, p, a: np.maximum(a * (y - p), (a - 1) * (y - p)),
    "huber": lambda y, p, a: (
        np.minimum(abs(y - p), a) * (abs(y - p) - np.minimum(abs(y - p), a) / 2)
    ),
    "mphe": lambda y, p, a: a**2 * (np.sqrt(1 + ((y - p) / a) ** 2) - 1),
    "poisson": lambda y, p, _: p - y * np.log(p),
    "poisson-nloglik": lambda y, p, _: p - y * np.log(p) + gammaln(y + 1),
    **dict.fromkeys(("gamma", "gamma-nloglik"), lambda y, p, _: y / p + np.log(p)),
    "gamma-deviance": lambda y, p, _: 2 * (np.log(p / y) + y / p - 1),
    **dict.fromkeys(
        ("tweedie", "tweedie-nloglik"),
        lambda y, p, a: p ** (2 - a) / (2 - a) - y * p ** (1 - a) / (1 - a),
    ),
    **dict.fromkeys(("binary_logloss", "multi_logloss", "logloss", "mlogloss"), _log_loss),
    **dict.fromkeys(("binary_error", "multi_error", "error", "merror"), _error),
}
_CURVES = {
    "auc": RocCurve.auc,
    **dict.fromkeys(("average_precision", "aucpr"), RocCurve.average_precision),
}


def find_metric(name: str, parameter: float) -> Metric:
    """Return the metric with this name. `parameter` is that of the loss, such as its quantile."""
    kind, _, after = name.partition("@")
    if kind == "ndcg":
        return partial(_ndcg, name, int(after or 2**31))
    if kind in _MEANS and (not after or kind.startswith("tweedie")):
        return partial(_mean, name, kind, float(after or parameter))
    if name in _CURVES:
        return partial(_of_curve, name)
    known = ", ".join([*_MEANS, *_CURVES, "ndcg"])
    raise GBDTError(
        "unsupported_keyword", f'The eval_metric "{name}" is not supported. These are: {known}.'
    )


def _mean(
    name: str, kind: str, parameter: float, targets: Targets, p: Floats
) -> tuple[str, float, bool]:
    terms = _MEANS[kind](targets.labels, p, parameter)
    value = float(np.average(terms, axis=0, weights=targets.weight).mean())
    return name, value**0.5 if kind.startswith("rms") else value, False


def _of_curve(name: str, targets: Targets, p: Floats) -> tuple[str, float, bool]:
    """Of many classes, take the mean of each against the rest, weighted by its size."""
    y = targets.labels
    weight = targets.weights()
    pairs = [(p, y)] if p.ndim == 1 else [(each, y == k) for k, each in enumerate(p.T)]
    values = [_CURVES[name](RocCurve.of(s, t * weight, (1 - t) * weight)) or 0.0 for s, t in pairs]
    return (
        name,
        float(np.average(values, weights=[(t * weight).sum() + _TINY for _, t in pairs])),
        True,
    )


def _ndcg(name: str, cutoff: int, targets: Targets, scores: Floats) -> tuple[str, float, bool]:
    """As in both libraries, ties keep their order, and a query with no relevant row counts as 1."""
    y = targets.labels
    group = np.asarray(targets.group)

    def gains(key: Floats) -> Floats:
        order = np.lexsort((-key, group))
        ranks = np.arange(len(y)) - np.searchsorted(group[order], group[order])
        return np.bincount(
            group[order], (2 ** y[order] - 1) / np.log2(2 + ranks) * (ranks < cutoff)
        ).astype(float)

    ideal = gains(y)
    return (
        name,
        float(np.divide(gains(scores), ideal, out=np.ones(len(ideal)), where=ideal > 0).mean()),
        True,
    )
