"""LightGBM's objectives."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gbdt_core.compat import losses
from gbdt_core.compat.keywords import Values
from gbdt_core.compat.losses import Formula, Learning, learning_by, mean_start, target_of
from gbdt_core.compat.refusals import unsupported
from gbdt_core.compat.rows import Rows
from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import GBDTError
from gbdt_core.objectives import Objective, regression
from gbdt_core.objectives.proportion import Proportion


def by_alias(groups: str) -> dict[str, str]:
    """Map every word of each line to the line's first."""
    return {word: line.split()[0] for line in groups.strip().splitlines() for word in line.split()}


_ALIASES = by_alias("""
    regression regression_l2 l2 mean_squared_error mse l2_root root_mean_squared_error rmse
    regression_l1 l1 mean_absolute_error mae
    multiclass softmax
    cross_entropy xentropy
""")


def objective_name(values: Values) -> str:
    """Return the main name of the objective, which is "custom" for a function."""
    objective = values["objective"]
    if callable(objective):
        return "custom"
    return _ALIASES.get(str(objective).lower(), str(objective).lower())


def learning_of(values: Values, rows: Rows) -> Learning:
    """Return what is learnt from these rows under the keywords."""
    name = objective_name(values)
    if rows.targets().labels.ndim > 1:
        raise GBDTError("invalid_target", "LightGBM takes one column of labels. Give one.")
    if callable(values["objective"]):
        return losses.by_function(values["objective"], rows, values["num_class"], order="F")
    if name not in OBJECTIVES:
        remedy = f"Use a function, or one of {', '.join(OBJECTIVES)}."
        raise unsupported("objective", values["objective"], remedy)
    learning = OBJECTIVES[name](values, rows)
    if values["num_class"] != learning.objective.n_outputs:
        raise unsupported("num_class", values["num_class"], "Use the objective multiclass.")
    if rows.margin is not None or not values["boost_from_average"]:
        return learning._replace(base=np.zeros_like(learning.base))
    return learning


def gains_of(values: Values, labels: Floats) -> Floats:
    """Return the gain of each relevance."""
    table = np.array(values["label_gain"] or 2.0 ** np.arange(31) - 1)
    if (np.diff(table) < 0).any():
        raise unsupported("label_gain", values["label_gain"], "Give gains that never fall.")
    is_valid = np.isin(labels, np.arange(len(table)))
    losses.require_labels(is_valid, f"whole numbers below {len(table)}, the size of label_gain")
    return np.asarray(table[labels.astype(np.int64)], np.float64)


class _Percentile(losses.QuantileRule):
    """LightGBM's quantile, which lies between two rows."""

    def __call__(self, residuals: Floats, weight: Floats | None = None) -> float:
        n_rows = len(residuals)
        if weight is None:
            return float(np.interp(self.level * (n_rows - 1), range(n_rows), np.sort(residuals)))
        order = np.argsort(residuals, kind="stable")
        below = weight[order].cumsum()
        wanted = self.level * below[-1]
        place = min(int(np.searchsorted(below, wanted, "right")), n_rows - 1)
        upper = float(residuals[order[place]])
        if place in (0, n_rows - 1):
            return upper
        lower = float(residuals[order[place - 1]])
        step = below[place] - below[place - 1]
        if step < 1:
            return lower
        return float(lower + (wanted - below[place - 1]) / step * (upper - lower))


def _from_mean(objective: Objective, rows: Rows, hessian_factor: float = 1.0) -> Learning:
    base = mean_start(objective.link, rows.targets())
    return learning_by(objective, rows.targets(), base, hessian_factor=hessian_factor)


def _plain(kind: type[Objective], values: Values, rows: Rows) -> Learning:
    return _from_mean(kind(target_of(rows)), rows)


def _by_formula(formula: Formula, rows: Rows) -> Learning:
    objective = losses.objective_with("identity", 1, rows)
    base = mean_start(objective.link, rows.targets())
    return learning_by(objective, rows.targets(), base, formula=formula)


def _absolute_error(values: Values, rows: Rows) -> Learning:
    targets = rows.targets()
    rule = _Percentile(0.5)
    objective = regression.AbsoluteError(target_of(rows))
    return learning_by(objective, targets, rule(targets.labels, targets.weight), leaf_rules=[rule])


def _quantile(values: Values, rows: Rows) -> Learning:
    if values["alpha"] >= 1:
        raise unsupported("alpha", values["alpha"], "Give a quantile below 1.")
    return losses.by_quantiles(rows, [_Percentile(values["alpha"])])


def _huber(values: Values, rows: Rows) -> Learning:
    delta = values["alpha"]
    return _by_formula(lambda labels, scores: ((scores - labels).clip(-delta, delta), 1.0), rows)


def _fair(values: Values, rows: Rows) -> Learning:
    def formula(labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
        damping = values["fair_c"] / (np.abs(scores - labels) + values["fair_c"])
        return (scores - labels) * damping, damping**2

    return _by_formula(formula, rows)


def _poisson(values: Values, rows: Rows) -> Learning:
    hessian_factor = math.exp(values["poisson_max_delta_step"])
    return _from_mean(regression.Poisson(target_of(rows)), rows, hessian_factor)


def _tweedie(values: Values, rows: Rows) -> Learning:
    return _from_mean(regression.Tweedie(target_of(rows), values["tweedie_variance_power"]), rows)


def _cross_entropy(values: Values, rows: Rows) -> Learning:
    return _from_mean(Proportion(target_of(rows), is_loss_known=False), rows)


def _binary(values: Values, rows: Rows) -> Learning:
    """The base value takes no account of the classes' weights."""
    if values["is_unbalance"] and values["scale_pos_weight"] != 1:
        raise unsupported("is_unbalance", True, "Set that or scale_pos_weight, but not both.")
    objective = losses.classifier(rows)
    classes = (rows.targets().labels > 0).astype(np.int64)
    targets = replace(rows.targets(), labels=classes.astype(np.float64))
    counts = np.bincount(classes, minlength=2)
    class_weights = np.array([1.0, values["scale_pos_weight"]])
    if values["is_unbalance"] and counts.all():
        class_weights = counts.max() / counts
    weighted = losses.reweighted(targets, class_weights[classes])
    return learning_by(objective, weighted, mean_start(objective.link, targets))


def _multiclass(values: Values, rows: Rows) -> Learning:
    objective = losses.classifier(rows, values["num_class"])
    shares = losses.class_shares(rows.targets(), values["num_class"])
    return learning_by(objective, rows.targets(), np.log(shares))


def _lambdarank(values: Values, rows: Rows) -> Learning:
    gains = gains_of(values, rows.targets().labels)
    return losses.by_pairs(rows, gains, values["lambdarank_truncation_level"], hessian_factor=1.0)


OBJECTIVES: dict[str, Callable[[Values, Rows], Learning]] = {
    "regression": partial(_plain, regression.SquaredError),
    "regression_l1": _absolute_error,
    "huber": _huber,
    "fair": _fair,
    "quantile": _quantile,
    "poisson": _poisson,
    "gamma": partial(_plain, regression.Gamma),
    "tweedie": _tweedie,
    "binary": _binary,
    "cross_entropy": _cross_entropy,
    "multiclass": _multiclass,
    "lambdarank": _lambdarank,
}
