"""XGBoost's objectives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_core.compat import losses
from gbdt_core.compat.keywords import Values
from gbdt_core.compat.losses import Formula, Learning, learning_by, mean_start, target_of
from gbdt_core.compat.refusals import unsupported
from gbdt_core.compat.rows import Rows
from gbdt_core.compat.xgboost.keywords import max_step
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.objectives import Objective, regression
from gbdt_core.objectives.proportion import Proportion
from gbdt_core.objectives.several import MultiGamma

_FUNCTION_BASE_SCORE = 0.5  # XGBoost estimates none under an objective function
_LEAST_SHARE = 1e-6  # added to each class's share, and the least hessian of the squared log error
_WITH_SEVERAL_TARGETS = ("reg:squarederror", "binary:logistic", "count:poisson", "reg:gamma")


def learning_of(values: Values, rows: Rows, function: Any) -> Learning:
    """Return what is learnt from these rows under the keywords, or by an objective `function`."""
    name = values["objective"]
    if name not in OBJECTIVES:
        raise unsupported("objective", name, f"Use a function, or one of {', '.join(OBJECTIVES)}.")
    if rows.targets().labels.ndim > 1 and name not in _WITH_SEVERAL_TARGETS:
        remedy = f"With several targets, use one of {', '.join(_WITH_SEVERAL_TARGETS)}."
        raise unsupported("objective", name, remedy)
    learning = OBJECTIVES[name](values, rows)
    objective = learning.objective
    if values["num_class"] > 1 and values["num_class"] != objective.n_outputs:
        raise unsupported("num_class", values["num_class"], "Use the objective multi:softprob.")
    base_score = values["base_score"]
    if function is not None:
        by_function = losses.by_function(function, rows, objective.n_outputs, order="C")
        learning = learning._replace(loss=by_function.loss, fitted_to=by_function.fitted_to)
        base_score = base_score or [_FUNCTION_BASE_SCORE]
    if base_score is None:
        return learning
    with np.errstate(all="ignore"):
        base = objective.link.forward(np.array(base_score))
    if len(base) not in (1, objective.n_outputs) or not np.isfinite(base).all():
        raise unsupported("base_score", base_score, f"Give a prediction that {name} could make.")
    return learning._replace(base=np.resize(base, objective.n_outputs))


def gains_of(values: Values, labels: Floats) -> Floats:
    """Return the gain of each relevance."""
    return 2**labels - 1 if values["ndcg_exp_gain"] else labels


class _Quantile(losses.QuantileRule):
    """XGBoost's quantile, which lies between two rows unless they have weights."""

    def __call__(self, residuals: Floats, weight: Floats | None = None) -> float:
        n_rows = len(residuals)
        if weight is None:
            place = self.level * (n_rows + 1) - 1
            return float(np.interp(place, range(n_rows), np.sort(residuals)))
        order = np.argsort(residuals, kind="stable")
        below = weight[order].cumsum()
        return float(residuals[order[np.searchsorted(below, self.level * below[-1])]])


def _n_targets(rows: Rows) -> int:
    labels = rows.targets().labels
    return 1 if labels.ndim == 1 else labels.shape[1]


def _from_one_step(learning: Learning) -> Learning:
    """Return a learning that starts one Newton step from zero."""
    targets = learning.targets
    pairs, _ = learning.loss.gradients_at(targets, np.zeros((1, len(targets))))
    weight = targets.weights()
    return learning._replace(base=-(pairs["gradient"] @ weight) / (pairs["hessian"] @ weight))


def _with_positive_weight(values: Values, rows: Rows) -> Targets:
    """Return the targets with `scale_pos_weight` on those whose label is 1."""
    targets = rows.targets()
    factor = values["scale_pos_weight"]
    if factor != 1 and _n_targets(rows) > 1:
        raise unsupported("scale_pos_weight", factor, "With several targets, leave it out.")
    return losses.reweighted(targets, np.where(targets.labels == 1, factor, 1.0))


def _from_mean(objective: Objective, values: Values, rows: Rows) -> Learning:
    """Return the learning by an objective that takes `scale_pos_weight`."""
    targets = _with_positive_weight(values, rows)
    learning = learning_by(objective, targets, mean_start(objective.link, targets))
    return learning if values["scale_pos_weight"] == 1 else _from_one_step(learning)


def _by_formula(formula: Formula, rows: Rows, targets: Targets) -> Learning:
    objective = losses.objective_with("identity", 1, rows)
    return _from_one_step(learning_by(objective, targets, 0.0, formula=formula))


def _squared_error(values: Values, rows: Rows) -> Learning:
    if _n_targets(rows) > 1:
        return _from_mean(losses.objective_with("identity", _n_targets(rows), rows), values, rows)
    return _from_mean(regression.SquaredError(target_of(rows)), values, rows)


def _squared_log_error(values: Values, rows: Rows) -> Learning:
    def formula(labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
        shifted = np.maximum(scores + 1, _LEAST_SHARE)
        errors = np.log(shifted) - np.log1p(labels)
        return errors / shifted, np.maximum((1 - errors) / shifted**2, _LEAST_SHARE)

    losses.require_labels(rows.targets().labels > -1, "above -1")
    return _by_formula(formula, rows, _with_positive_weight(values, rows))


def _pseudo_huber(values: Values, rows: Rows) -> Learning:
    def formula(labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
        root = np.hypot(1, (scores - labels) / values["huber_slope"])
        return (scores - labels) / root, 1 / root**3

    return _by_formula(formula, rows, rows.targets())


def _absolute_error(values: Values, rows: Rows) -> Learning:
    targets = rows.targets()
    rule = _Quantile(0.5)
    objective = regression.AbsoluteError(target_of(rows))
    return learning_by(objective, targets, rule(targets.labels, targets.weight), leaf_rules=[rule])


def _quantiles(values: Values, rows: Rows) -> Learning:
    levels = values["quantile_alpha"] or [0.5]
    return losses.by_quantiles(rows, [_Quantile(level) for level in levels])


def _poisson(values: Values, rows: Rows) -> Learning:
    objective: Objective = regression.Poisson(target_of(rows))
    if _n_targets(rows) > 1:
        objective = losses.objective_with("log", _n_targets(rows), rows)
    base = mean_start(objective.link, rows.targets())
    return learning_by(objective, rows.targets(), base, hessian_factor=math.exp(max_step(values)))


def _gamma(values: Values, rows: Rows) -> Learning:
    objective: Objective = regression.Gamma(target_of(rows))
    if _n_targets(rows) > 1:
        objective = MultiGamma(losses.objective_with("log", _n_targets(rows), rows).target)
    return _from_mean(objective, values, rows)


def _tweedie(values: Values, rows: Rows) -> Learning:
    objective = regression.Tweedie(target_of(rows), values["tweedie_variance_power"])
    return learning_by(objective, rows.targets(), mean_start(objective.link, rows.targets()))


def _share(values: Values, rows: Rows) -> Learning:
    return _from_mean(Proportion(target_of(rows), is_loss_known=False), values, rows)


def _binary(values: Values, rows: Rows) -> Learning:
    labels = rows.targets().labels
    losses.require_labels((labels >= 0) & (labels <= 1), "from 0 to 1")
    if _n_targets(rows) > 1:
        return _from_mean(losses.objective_with("logit", _n_targets(rows), rows), values, rows)
    return _from_mean(losses.classifier(rows), values, rows)


def _softmax(values: Values, rows: Rows) -> Learning:
    n_classes = values["num_class"]
    objective = losses.classifier(rows, n_classes)
    logs = np.log(losses.class_shares(rows.targets(), n_classes) + _LEAST_SHARE)
    hessian_factor = 2 * (n_classes - 1) / n_classes
    return learning_by(objective, rows.targets(), logs - logs.mean(), hessian_factor=hessian_factor)


def _ndcg(values: Values, rows: Rows) -> Learning:
    """The weights of the queries are scaled to a mean of 1."""
    labels = rows.targets().labels
    losses.require_labels(labels >= 0, "0 or more")
    n_leading = values["lambdarank_num_pair_per_sample"]
    learning = losses.by_pairs(rows, gains_of(values, labels), n_leading, hessian_factor=2.0)
    if rows.weight is None:
        return learning
    targets = losses.reweighted(learning.targets, np.full(len(rows), 1 / rows.weight.mean()))
    return learning._replace(targets=targets, fitted_to=targets)


OBJECTIVES: dict[str, Callable[[Values, Rows], Learning]] = {
    "reg:squarederror": _squared_error,
    "reg:linear": _squared_error,
    "reg:squaredlogerror": _squared_log_error,
    "reg:pseudohubererror": _pseudo_huber,
    "reg:absoluteerror": _absolute_error,
    "reg:quantileerror": _quantiles,
    "count:poisson": _poisson,
    "reg:gamma": _gamma,
    "reg:tweedie": _tweedie,
    "reg:logistic": _share,
    "binary:logistic": _binary,
    "multi:softprob": _softmax,
    "multi:softmax": _softmax,
    "rank:ndcg": _ndcg,
}
