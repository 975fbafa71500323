"""LightGBM's scikit-learn estimators: what its keywords, arguments and attributes mean here."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight

from gbdt_core.compat import base
from gbdt_core.compat.base import PeerEstimator, as_list, nth, squeezed, unsupported
from gbdt_core.compat.booster import Booster, Settings
from gbdt_core.compat.callbacks import Callback, early_stopping
from gbdt_core.compat.metrics import Metric, find_metric
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.tables import Array, Data


def _by_alias(groups: str) -> dict[str, str]:
    """Map every word of each line to the line's first."""
    return {word: line.split()[0] for line in groups.strip().splitlines() for word in line.split()}


_ALIASES = _by_alias("""
    boosting_type boosting boost
    objective objective_type app application loss
    n_estimators num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds
    n_estimators nrounds num_boost_round max_iter
    learning_rate shrinkage_rate eta
    num_leaves num_leaf max_leaves max_leaf max_leaf_nodes
    min_child_samples min_data_in_leaf min_data_per_leaf min_data min_samples_leaf
    min_child_weight min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian
    min_split_gain min_gain_to_split
    subsample bagging_fraction sub_row bagging
    subsample_freq bagging_freq
    colsample_bytree feature_fraction sub_feature
    colsample_bynode feature_fraction_bynode sub_feature_bynode
    reg_alpha lambda_l1 l1_regularization
    reg_lambda lambda_l2 lambda l2_regularization
    max_delta_step max_tree_output max_leaf_output
    max_bin max_bins
    random_state seed random_seed
    n_jobs num_threads num_thread nthread nthreads
    early_stopping_round early_stopping_rounds early_stopping n_iter_no_change
    monotone_constraints mc monotone_constraint monotonic_cst
    categorical_feature cat_feature categorical_column cat_column categorical_features
    is_unbalance unbalance unbalanced_sets
    metric metrics metric_types
    eval_at ndcg_eval_at ndcg_at
    num_class num_classes
""")
_OURS = {
    "n_estimators": "n_estimators",
    "learning_rate": "learning_rate",
    "num_leaves": "max_leaves",
    "min_child_weight": "min_child_weight",
    "min_split_gain": "min_split_gain",
    "colsample_bytree": "colsample_per_tree",
    "colsample_bynode": "colsample",
    "reg_alpha": "l1_regularization",
    "reg_lambda": "l2_regularization",
    "random_state": "random_state",
    "n_jobs": "n_jobs",
}
_HONOURED = {*_OURS, *_ALIASES.values(), "max_depth", "class_weight", "importance_type", "alpha"}
_HONOURED |= {"scale_pos_weight", "interaction_constraints", "tweedie_variance_power"}
_HONOURED |= {"first_metric_only", "boost_from_average", "early_stopping_min_delta"}
_HONOURED -= {"boosting_type"}
_FIXED = {
    "boosting_type": ("gbdt", "gbrt"),
    **dict.fromkeys(("extra_trees", "linear_tree", "zero_as_missing", "path_smooth"), (False,)),
    "use_missing": (True,),
    "data_sample_strategy": ("bagging",),
}
# These steer logging or hardware, or else binning and random numbers, which are our own.
_IGNORED = """verbose verbosity silent device device_type gpu_platform_id gpu_device_id gpu_use_dp
    force_col_wise force_row_wise deterministic histogram_pool_size metric_freq subsample_for_bin
    bin_construct_sample_cnt min_data_in_bin feature_pre_filter bagging_seed feature_fraction_seed
    data_random_seed""".split()  # noqa: SIM905
_NAMES = _by_alias("""
    l2 regression regression_l2 mean_squared_error mse
    rmse l2_root root_mean_squared_error
    l1 regression_l1 mean_absolute_error mae
    binary_logloss binary
    multi_logloss multiclass softmax
    ndcg lambdarank
""")
# By task, and then by the name of each objective's metric: our loss.
_LOSSES: dict[str, dict[str, str | None]] = {
    "regression": {
        **dict.fromkeys(("l2", "rmse", "huber"), "squared_error"),
        **{name: name for name in ("quantile", "poisson", "gamma", "tweedie")},
        "l1": "absolute_error",
    },
    "classification": dict.fromkeys(("binary_logloss", "multi_logloss")),
    "ranking": {"ndcg": None},
}


class LGBMModel(PeerEstimator):
    """What LightGBM's three estimators share."""

    _defaults: ClassVar[dict[str, Any]] = {
        "boosting_type": "gbdt",
        "num_leaves": 31,
        "max_depth": -1,
        "learning_rate": 0.1,
        "n_estimators": 100,
        "subsample_for_bin": 200_000,
        "objective": None,
        "class_weight": None,
        "min_split_gain": 0.0,
        "min_child_weight": 1e-3,
        "min_child_samples": 20,
        "subsample": 1.0,
        "subsample_freq": 0,
        "colsample_bytree": 1.0,
        "reg_alpha": 0.0,
        "reg_lambda": 0.0,
        "random_state": None,
        "n_jobs": None,
        "importance_type": "split",
    }

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        init_score: Data = None,
        *,
        group: Data = None,
        eval_set: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
        eval_names: Sequence[str] | None = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        eval_at: Sequence[int] = (1, 2, 3, 4, 5),
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Sequence[Callback] | None = None,
        init_model: Any = None,
    ) -> Self:
        """Fit the model. The arguments are LightGBM's."""
        given = {"eval_at": eval_at} | self._given(_ALIASES, _HONOURED, _FIXED, _IGNORED)
        if eval_X is not None:
            eval_set = (
                list(zip(eval_X, eval_y, strict=True))
                if isinstance(eval_X, tuple)
                else (eval_X, eval_y)
            )
        eval_sets = {}
        for k, (other_X, other_y) in enumerate(
            [eval_set] if isinstance(eval_set, tuple) else eval_set or ()
        ):
            name = nth(eval_names, k) or (
                "training" if other_X is X and other_y is y else f"valid_{k}"
            )
            more = (
                nth(eval_sample_weight, k),
                nth(eval_init_score, k),
                base.group_ids(nth(eval_group, k)),
            )
            eval_sets[name] = FitArguments(other_X, other_y, *more)
        if given.get("class_weight") is not None:
            by_class = compute_sample_weight(given["class_weight"], y)
            sample_weight = by_class if sample_weight is None else by_class * sample_weight
        rows = FitArguments(X, y, sample_weight, init_score, base.group_ids(group))
        rows, eval_sets = self._encode_classes(rows, eval_sets)
        as_given = rows
        rows = _with_positive_weight(rows, given)
        settings = self._settings(given, rows, eval_metric)
        if rows is not as_given and settings.start is None:  # LightGBM starts without those weights
            share = np.average(as_given.y, weights=as_given.weight)
            settings.start = math.log(share / (1 - share))
        names = base.column_names(X) if isinstance(feature_name, str) else list(feature_name)
        categories = given.get("categorical_feature", categorical_feature)
        categories = [] if isinstance(categories, str) and categories == "auto" else categories
        positions = [names.index(each) if isinstance(each, str) else each for each in categories]
        constraints = given.get("monotone_constraints"), given.get("interaction_constraints")
        settings.params |= base.column_options(X, positions, *constraints)
        settings.callbacks[:0] = callbacks or ()
        if init_model is not None:
            settings.params = settings.params | base.continuing(init_model)
            settings.start = None
        self.feature_name_ = names
        self._has_own_loss = callable(given.get("objective"))
        return self._boost(settings, rows, eval_sets)

    def _settings(self, given: dict[str, Any], rows: FitArguments, eval_metric: Any) -> Settings:
        params = {ours: given[name] for name, ours in _OURS.items() if name in given}
        params |= {
            "max_depth": given["max_depth"] if given.get("max_depth", 0) > 0 else None,
            "min_samples_leaf": max(given.get("min_child_samples", 20), 1),
            "subsample": given.get("subsample") if given.get("subsample_freq") else None,
            "max_bins": min(given.get("max_bin", 255), 255),
            "max_step": max(given.get("max_delta_step", 0), 0) or None,
        }
        usual = (
            "multi_logloss"
            if getattr(self, "n_classes_", 0) > 2
            else next(iter(_LOSSES[self._task]))
        )
        objective = given.get("objective", usual)
        alpha = given.get("alpha", 0.9)
        name = usual if callable(objective) else _NAMES.get(objective, objective)
        if name not in _LOSSES[self._task]:
            raise unsupported("objective", objective)
        name = usual if self._task == "classification" else name
        settings = Settings(params | {"loss": _LOSSES[self._task][name]}, [])
        if callable(objective):
            settings.params["loss"] = base.weighted_loss(objective, rows)
        elif name == "huber":  # its leaves take Newton steps, unlike those of our own
            settings.params["loss"] = lambda y, raw: (
                (raw - y).clip(-alpha, alpha),
                np.ones(len(y)),
            )
        elif name == "quantile":
            settings.params["quantiles"] = [alpha]
        elif name == "tweedie":
            settings.params["tweedie_power"] = alpha = given.get("tweedie_variance_power", 1.5)
        elif name == "poisson":
            settings.hessian_factor = math.exp(0.7)
        if callable(objective) or not given.get("boost_from_average", True):
            settings.start = 0.0
        wanted = [*as_list(eval_metric), *as_list(given.get("metric", name))]
        settings.metrics = self._metrics(wanted, given["eval_at"], alpha, callable(objective))
        if given.get("early_stopping_round", 0) > 0:
            first_only = given.get("first_metric_only", False)
            least = given.get("early_stopping_min_delta", 0.0)
            settings.callbacks.append(
                early_stopping(given["early_stopping_round"], first_only, False, least)
            )
        return settings

    def _metrics(
        self, wanted: list[Any], cutoffs: Sequence[int], alpha: float, is_raw: bool
    ) -> list[Metric]:
        kind = "multi" if getattr(self, "n_classes_", 0) > 2 else "binary"
        names = []
        for text in (
            word.strip() for each in wanted if isinstance(each, str) for word in each.split(",")
        ):
            name = _NAMES.get(text, text)
            if name.endswith(("logloss", "error")):
                name = f"{kind}_{name.rpartition('_')[2]}"
            if name.lower() not in ("none", "null", "custom", "na"):
                names += [f"ndcg@{k}" for k in as_list(cutoffs)] if name == "ndcg" else [name]
        metrics = [
            find_metric(name, 1.0 if name == "mape" else alpha) for name in dict.fromkeys(names)
        ]
        is_raw &= self._task == "classification"
        return metrics + [partial(_own_metric, each, is_raw) for each in wanted if callable(each)]

    def predict(
        self,
        X: Data,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
    ) -> Array:
        """Return predictions, or else raw scores, leaves or SHAP values with the expected value
        last.
        """
        arguments = start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib
        return self._answer(self._prediction, X, *arguments)

    def _answer(
        self,
        finish: Callable[[Floats], Array],
        X: Data,
        first: int,
        n_rounds: int | None,
        is_raw: bool,
        leaf: bool,
        contrib: bool,
    ) -> Array:
        booster = self._fitted()
        stop = first + n_rounds if n_rounds and n_rounds > 0 else None
        if first and (leaf or contrib):
            raise unsupported("start_iteration", f"{first}, with pred_leaf or pred_contrib")
        if leaf:
            return booster.leaves(X, stop, counts_leaves_only=True)
        if contrib:
            effects = booster.contributions(X, stop)
            return effects.reshape(len(effects), -1)
        raw = booster.raw(X, first, stop)
        return squeezed(raw) if is_raw or self._has_own_loss else finish(raw)

    @property
    def booster_(self) -> Booster:
        """The fitted trees. Of LightGBM's `Booster`, they have `save_model`."""
        return self._fitted()

    @property
    def best_iteration_(self) -> int:
        """How many rounds early stopping kept, or 0 without it."""
        return best[0] + 1 if (best := self._fitted().best) else 0

    @property
    def best_score_(self) -> dict[str, dict[str, float]]:
        """The metrics of the best round, or of the last, by set and name."""
        booster = self._fitted()
        scores: dict[str, dict[str, float]] = {}
        for rows, name, value, *_ in booster.best[1] if booster.best else booster.results:
            scores.setdefault(rows, {})[name] = value
        return scores

    @property
    def evals_result_(self) -> dict[str, dict[str, list[float]]]:
        """The metrics of every round, by set and name."""
        return self._fitted().history

    @property
    def feature_importances_(self) -> Array:
        """Each column's number of splits or, with `importance_type="gain"`, their gain."""
        if (kind := self.get_params()["importance_type"]) not in ("split", "gain"):
            raise unsupported("importance_type", kind)
        return self._fitted().split_totals()[kind == "gain"]

    @property
    def n_estimators_(self) -> int:
        """How many rounds the model has."""
        return self._fitted().n_rounds

    n_iter_ = n_estimators_

    @property
    def n_features_(self) -> int:
        """How many columns it was fitted on."""
        return int(self._fitted().estimator.n_features_in_)


class LGBMRegressor(RegressorMixin, LGBMModel):  # type: ignore[misc]
    """Stands in for `lightgbm.LGBMRegressor`."""

    _task = "regression"


class LGBMClassifier(ClassifierMixin, LGBMModel):  # type: ignore[misc]
    """Stands in for `lightgbm.LGBMClassifier`."""

    _task = "classification"

    def predict_proba(
        self,
        X: Data,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
    ) -> Array:
        """Return probabilities [row, class]. Under an objective function, they are raw scores."""
        arguments = start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib
        return self._answer(self._response, X, *arguments)


class LGBMRanker(LGBMModel):
    """Stands in for `lightgbm.LGBMRanker`."""

    _task = "ranking"


def _with_positive_weight(rows: FitArguments, given: dict[str, Any]) -> FitArguments:
    """Fold `scale_pos_weight` or `is_unbalance`, which raises the rarer class, into the weights."""
    if (
        not (given.get("is_unbalance") or given.get("scale_pos_weight", 1) != 1)
        or np.max(rows.y) != 1
    ):
        return rows
    counts = np.bincount(rows.y)
    by_class = (
        counts.max() / counts
        if given.get("is_unbalance")
        else np.array([1, given["scale_pos_weight"]])
    )
    return rows._replace(
        weight=by_class[rows.y] * (1 if rows.weight is None else np.asarray(rows.weight))
    )


def _own_metric(function: Callable[..., Any], is_raw: bool, targets: Targets, p: Floats) -> Any:
    """Call a user's metric function. Under an objective function, it expects raw scores."""
    if is_raw:
        p = np.log(p / (1 - p)) if p.ndim == 1 else np.log(p)
    sizes = None if targets.group is None else np.bincount(targets.group)
    return function(
        *(targets.labels, p, targets.weight, sizes)[: len(signature(function).parameters)]
    )
