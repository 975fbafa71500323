"""XGBoost's scikit-learn estimators: what its keywords, arguments and attributes mean here."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, RegressorMixin

from gbdt_core.compat import base
from gbdt_core.compat.base import PeerEstimator, as_list, nth, squeezed, unsupported
from gbdt_core.compat.booster import Booster, Settings
from gbdt_core.compat.callbacks import EarlyStopping, Result, Round, log_evaluation
from gbdt_core.compat.metrics import find_metric
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.data.table.cells import text_of
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.tables import Array, Data
from gbdt_core.params import MAX_LEAVES

_ALIASES = {"eta": "learning_rate", "min_split_loss": "gamma", "lambda": "reg_lambda"}
_ALIASES |= {"alpha": "reg_alpha", "seed": "random_state", "nthread": "n_jobs"}
# Each keyword's name here, and its default.
_OURS = {
    "n_estimators": ("n_estimators", 100),
    "learning_rate": ("learning_rate", 0.3),
    "gamma": ("min_split_gain", 0),
    "min_child_weight": ("min_child_weight", 1),
    "subsample": ("subsample", 1),
    "colsample_bytree": ("colsample_per_tree", 1),
    "colsample_bynode": ("colsample", 1),
    "reg_alpha": ("l1_regularization", 0),
    "reg_lambda": ("l2_regularization", 1),
    "random_state": ("random_state", 0),
    "n_jobs": ("n_jobs", None),
}
_LISTED = """objective max_depth max_leaves max_bin grow_policy max_delta_step scale_pos_weight
    base_score monotone_constraints interaction_constraints importance_type eval_metric
    early_stopping_rounds callbacks missing feature_types""".split()  # noqa: SIM905
_HONOURED = {
    *_OURS,
    *_LISTED,
    "quantile_alpha",
    "huber_slope",
    "tweedie_variance_power",
    "num_class",
}
_FIXED = {
    "booster": ("gbtree",),
    "sampling_method": ("uniform",),
    "multi_strategy": ("one_output_per_tree",),
    "lambdarank_pair_method": ("topk",),
    **dict.fromkeys(("colsample_bylevel", "num_parallel_tree"), (1,)),
}
# These steer logging or hardware, or else binning, which is our own.
_IGNORED = """verbosity device tree_method validate_parameters enable_categorical use_label_encoder
    gpu_id predictor""".split()  # noqa: SIM905
# By task and objective: our loss, and the objective's metric.
_LOSSES: dict[str, dict[str, tuple[str | None, str]]] = {
    "regression": {
        "reg:squarederror": ("squared_error", "rmse"),
        "reg:absoluteerror": ("absolute_error", "mae"),
        "reg:quantileerror": ("quantile", "quantile"),
        "reg:pseudohubererror": (None, "mphe"),
        "count:poisson": ("poisson", "poisson-nloglik"),
        "reg:gamma": ("gamma", "gamma-deviance"),
        "reg:tweedie": ("tweedie", "tweedie-nloglik"),
    },
    "classification": dict.fromkeys(
        ("binary:logistic", "multi:softprob", "multi:softmax"), (None, "logloss")
    ),
    "ranking": {"rank:ndcg": (None, "ndcg@32")},
}


class XGBModel(PeerEstimator):
    """What XGBoost's three estimators share."""

    _defaults: ClassVar[dict[str, Any]] = dict.fromkeys([*_OURS, *_LISTED]) | {"missing": np.nan}

    def fit(
        self,
        X: Data,
        y: Data,
        *,
        sample_weight: Data = None,
        base_margin: Data = None,
        group: Data = None,
        qid: Data = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        eval_metric: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        callbacks: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
    ) -> Self:
        """Fit the model. The arguments are XGBoost's."""
        given = {"eval_metric": eval_metric, "callbacks": callbacks} | self._given(
            _ALIASES, _HONOURED, _FIXED, _IGNORED
        )
        rows = self._rows(X, y, sample_weight, base_margin, group, qid)
        more = sample_weight_eval_set, base_margin_eval_set, eval_group, eval_qid
        eval_sets = {
            f"validation_{k}": self._rows(*pair, *(nth(each, k) for each in more))
            for k, pair in enumerate(eval_set or ())
        }
        rows, eval_sets = self._encode_classes(rows, eval_sets)
        if given.get("scale_pos_weight", 1) != 1 and getattr(self, "n_classes_", 2) == 2:
            factors = np.where(np.asarray(rows.y) == 1, given["scale_pos_weight"], 1.0)
            rows = rows._replace(
                weight=factors * (1 if rows.weight is None else np.asarray(rows.weight))
            )
        settings = self._settings(given, rows)
        categories = [j for j, kind in enumerate(given.get("feature_types", ())) if kind == "c"]
        constraints = given.get("monotone_constraints"), given.get("interaction_constraints")
        settings.params |= base.column_options(rows.X, categories, *constraints)
        settings.callbacks = [
            log_evaluation(int(verbose or 0)),
            *map(_as_callback, as_list(given["callbacks"])),
        ]
        if given.get("early_stopping_rounds"):
            settings.callbacks.append(EarlyStopping(given["early_stopping_rounds"], _last))
        if xgb_model is not None:
            settings.params = settings.params | base.continuing(xgb_model)
            settings.start = None
        return self._boost(settings, rows, eval_sets)

    def _rows(
        self, X: Data, y: Data, weight: Data, margin: Data, sizes: Data, qid: Data
    ) -> FitArguments:
        if self._task == "ranking" and "qid" in getattr(X, "columns", ()):
            qid = X["qid"]
        group = (
            base.group_ids(sizes)
            if qid is None
            else np.unique(np.asarray(qid), return_inverse=True)[1]
        )
        if group is not None and weight is not None:  # a ranker's weights are those of its queries
            weight = np.asarray(weight)[group]
        return FitArguments(self._features(X), y, weight, margin, group)

    def _features(self, X: Data) -> Data:
        """Return `X` without a column of queries, and with NaN for the value `missing`."""
        if self._task == "ranking" and "qid" in getattr(X, "columns", ()):
            X = X.drop(columns="qid")
        missing = self.get_params()["missing"]
        if missing is None or np.isnan(missing):
            return X
        if issparse(X):
            X = X.tocsr().astype(float)
            X.data[X.data == missing] = np.nan
            return X
        return (
            X.mask(missing == X)
            if hasattr(X, "iloc")
            else np.where(np.equal(X, missing), np.nan, X)
        )

    def _settings(self, given: dict[str, Any], rows: FitArguments) -> Settings:
        losses = _LOSSES[self._task]
        n_classes = getattr(self, "n_classes_", 0)
        objective = given.get("objective", next(iter(losses)))
        if not callable(objective) and objective not in losses:
            raise unsupported("objective", objective)
        loss, metric = losses.get(objective) or next(iter(losses.values()))
        depth = given.get("max_depth", 6)
        params: dict[str, Any] = {
            ours: given.get(name, usual) for name, (ours, usual) in _OURS.items()
        } | {
            "loss": loss,
            "max_depth": depth or None,
            "max_leaves": given.get("max_leaves") or min(2 ** (depth or 15), MAX_LEAVES),
            "by_depth": given.get("grow_policy") != "lossguide",
            "min_samples_leaf": 1,
            "max_bins": min(given.get("max_bin", 255), 255),
            "max_step": given.get("max_delta_step") or None,
        }
        settings = Settings(params, [], absent=np.nan)
        parameter = 0.0
        if not np.isnan(missing := given.get("missing", np.nan)):
            settings.missing_values = (text_of(missing),)
        if callable(objective):
            params["loss"] = base.weighted_loss(objective, rows)
            settings.start = 0.5 if self._task == "regression" else 0.0
        elif n_classes > 2:
            settings.hessian_factor = 2 * (n_classes - 1) / n_classes
        elif self._task == "ranking":
            settings.hessian_factor = 2.0
        elif loss == "poisson":
            params["max_step"] = step = given.get("max_delta_step", 0.7)
            settings.hessian_factor = math.exp(step)
        elif loss == "quantile":
            params["quantiles"] = np.atleast_1d(given.get("quantile_alpha", 0.5)).tolist()
            parameter = params["quantiles"][0]
        elif loss == "tweedie":
            params["tweedie_power"] = parameter = given.get("tweedie_variance_power", 1.5)
            metric += f"@{parameter:g}"
        elif metric == "mphe":
            params["loss"] = partial(_pseudo_huber, parameter := given.get("huber_slope", 1.0))
        if (mean := given.get("base_score")) is not None:
            settings.start = _raw_score(mean, loss, n_classes)
        wanted = as_list(given["eval_metric"]) or ["mlogloss" if n_classes > 2 else metric]
        settings.metrics = [
            partial(_own_metric, m) if callable(m) else find_metric(m, parameter) for m in wanted
        ]
        return settings

    def predict(
        self,
        X: Data,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: tuple[int, int] | None = None,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
    ) -> Array:
        """Return predictions, or else raw scores, leaves or SHAP values with the expected value
        last.
        """
        if pred_leaf:
            return self.apply(X, iteration_range)
        if pred_contribs:
            return squeezed(self._fitted().contributions(self._features(X), _stop(iteration_range)))
        raw = self._raw(X, base_margin, iteration_range)
        return squeezed(raw) if output_margin else self._prediction(raw)

    def apply(self, X: Data, iteration_range: tuple[int, int] | None = None) -> Array:
        """Return the node [row, tree] that each row ends in."""
        return self._fitted().leaves(
            self._features(X), _stop(iteration_range), counts_leaves_only=False
        )

    def _raw(self, X: Data, margin: Data, rounds: tuple[int, int] | None) -> Floats:
        """A margin takes the place of the base value, which later rounds alone have too."""
        booster = self._fitted()
        first, stop = rounds or (0, 0)
        raw = booster.raw(self._features(X), first, stop or None)
        start = booster.estimator._model.forest.base
        trees = raw if first else raw - start
        return np.asarray(trees + (start if margin is None else np.reshape(margin, (len(raw), -1))))

    def get_booster(self) -> Booster:
        """Return the fitted trees. Of XGBoost's `Booster`, they have `save_model`."""
        return self._fitted()

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Return the metrics of every round, by set and name."""
        return self._fitted().history

    evals_result_ = property(evals_result)

    @property
    def best_iteration(self) -> int:
        """The best round, counted from 0. Only a fit with early stopping has one."""
        if not (best := self._fitted().best):
            raise AttributeError("best_iteration is set only by early stopping.")
        return best[0]

    best_iteration_ = best_iteration

    @property
    def best_score(self) -> float:
        """The last metric of the last `eval_set`, at the best round."""
        [*_, by_name] = self.evals_result().values()
        return [*by_name.values()][-1][self.best_iteration]

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the mean gain, or of what `importance_type` names."""
        counts, gains = self._fitted().split_totals()
        kinds = {"gain": gains / np.maximum(counts, 1), "total_gain": gains, "weight": counts}
        if (kind := self.get_params()["importance_type"] or "gain") not in kinds:
            raise unsupported("importance_type", kind)
        return np.asarray(kinds[kind] / (kinds[kind].sum() or 1))


class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """Stands in for `xgboost.XGBRegressor`."""

    _task = "regression"


class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """Stands in for `xgboost.XGBClassifier`."""

    _task = "classification"

    def predict_proba(
        self,
        X: Data,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Floats:
        """Return the probabilities [row, class]."""
        return self._response(self._raw(X, base_margin, iteration_range))


class XGBRanker(XGBModel):
    """Stands in for `xgboost.XGBRanker`."""

    _task = "ranking"


def _stop(rounds: tuple[int, int] | None) -> int | None:
    if rounds and rounds[0]:
        raise unsupported("iteration_range", f"{rounds}, for leaves or contributions")
    return (rounds[1] or None) if rounds else None


def _last(results: list[Result]) -> list[Result]:
    return results[-1:]


def _as_callback(callback: Any) -> Callable[[Round], object]:
    """Adapt one of XGBoost's callbacks, which has `after_iteration`. Ours are taken as they are."""
    if callable(callback):
        return callback  # type: ignore[no-any-return]
    if type(callback).__name__ == "EarlyStopping":
        if callback.metric_name or callback.data or callback.maximize is not None:
            raise unsupported("callbacks", "EarlyStopping with metric_name, data_name or maximize")
        return EarlyStopping(callback.rounds, _last, min_delta=callback._min_delta)
    if type(callback).__name__ in ("LearningRateScheduler", "TrainingCheckPoint"):
        raise unsupported("callbacks", type(callback).__name__)
    return lambda now: bool(callback.after_iteration(now.model, now.iteration, now.model.history))


def _own_metric(
    function: Callable[..., Any], targets: Targets, p: Floats
) -> tuple[str, float, bool]:
    weights = {} if targets.weight is None else {"sample_weight": targets.weight}
    return function.__name__, float(function(targets.labels, p, **weights)), False


def _pseudo_huber(slope: float, y: Floats, raw: Floats) -> tuple[Floats, Floats]:
    root = np.sqrt(1 + ((raw - y) / slope) ** 2)
    return (raw - y) / root, 1 / root**3


def _raw_score(mean: float, loss: Any, n_classes: int) -> float:
    """Return the raw score at which a model of this loss predicts `mean`."""
    if n_classes > 2:
        return 0.0
    if n_classes == 2:
        return math.log(mean / (1 - mean))
    return math.log(mean) if loss in ("poisson", "gamma", "tweedie") else mean
