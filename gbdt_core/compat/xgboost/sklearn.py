"""XGBoost's scikit-learn estimators, on top of `train`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from gbdt_core.compat.base import PeerEstimator, nth
from gbdt_core.compat.keywords import as_list
from gbdt_core.compat.refusals import refuse_given, unsupported
from gbdt_core.compat.xgboost.callback import EvalsLog
from gbdt_core.compat.xgboost.core import Booster, DMatrix
from gbdt_core.compat.xgboost.training import train
from gbdt_core.compute.arrays import Floats
from gbdt_core.estimators.tables import Array, Data

ESTIMATOR_KEYWORDS = (  # those that are no params of `train`
    *("n_estimators", "early_stopping_rounds", "callbacks", "importance_type"),
    *("missing", "enable_categorical", "feature_types"),
)
_LISTED_PARAMS = (
    *("objective", "base_score", "booster", "colsample_bylevel", "colsample_bynode"),
    *("colsample_bytree", "device", "eval_metric", "feature_weights", "gamma", "grow_policy"),
    *("interaction_constraints", "learning_rate", "max_bin", "max_cat_threshold"),
    *("max_cat_to_onehot", "max_delta_step", "max_depth", "max_leaves", "min_child_weight"),
    *("monotone_constraints", "multi_strategy", "n_jobs", "num_parallel_tree", "random_state"),
    *("reg_alpha", "reg_lambda", "sampling_method", "scale_pos_weight", "subsample"),
    *("tree_method", "validate_parameters", "verbosity"),
)
_USUAL_ROUNDS = 100

Rounds = tuple[int, int] | None


class XGBModel(PeerEstimator):
    """What XGBoost's three estimators share."""

    _defaults: ClassVar[dict[str, Any]] = {
        **dict.fromkeys([*_LISTED_PARAMS, *ESTIMATOR_KEYWORDS]),
        "missing": np.nan,
        "enable_categorical": False,
    }
    _usual_objective: ClassVar[str] = "reg:squarederror"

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
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        feature_weights: Data = None,
    ) -> Self:
        """Fit the model. The arguments are XGBoost's."""
        refuse_given(feature_weights=feature_weights)
        keywords = self.get_params()
        self._note_labels(y)
        arrays = {"weight": sample_weight, "base_margin": base_margin, "group": group, "qid": qid}
        rows = self._rows(X, self._labels(y), **arrays)
        rows.classes = self.classes_.tolist() if hasattr(self, "classes_") else None
        listed = sample_weight_eval_set, base_margin_eval_set, eval_group, eval_qid
        evals = []
        for k, (other_X, other_y) in enumerate(eval_set or ()):
            of_set = {name: nth(each, k) for name, each in zip(arrays, listed, strict=True)}
            evals.append((self._rows(other_X, self._labels(other_y), **of_set), f"validation_{k}"))

        metrics = as_list(keywords["eval_metric"] or eval_metric)
        names = [each for each in metrics if not callable(each)]
        objective = keywords["objective"]
        history: EvalsLog = {}
        booster = train(
            self.get_xgb_params() | {"eval_metric": names or None},
            rows,
            self.get_num_boosting_rounds(),
            evals,
            obj=partial(_call_with_labels, objective) if callable(objective) else None,
            early_stopping_rounds=keywords["early_stopping_rounds"],
            evals_result=history,
            verbose_eval=not isinstance(self, XGBRanker) if verbose is None else verbose,
            xgb_model=xgb_model.get_booster() if isinstance(xgb_model, XGBModel) else xgb_model,
            callbacks=keywords["callbacks"] or callbacks,
            custom_metric=partial(self._measure, [each for each in metrics if callable(each)]),
        )
        self.evals_result_ = history
        return self._set_booster(booster)

    def _note_labels(self, y: Data) -> None:
        """Note what a fitted estimator must know of the training labels."""

    def _labels(self, y: Data) -> Data:
        """Return the labels as the booster takes them."""
        return y

    def _rows(self, X: Data, y: Data = None, **arrays: Any) -> DMatrix:
        keywords = self.get_params()
        types = keywords["feature_types"]
        return DMatrix(X, y, missing=keywords["missing"], feature_types=types, **arrays)

    def _measure(self, functions: list[Any], predicted: Floats, rows: DMatrix) -> list[Any]:
        """Return the name and the value of each metric function."""
        return [(each.__name__, _call_with_labels(each, predicted, rows)) for each in functions]

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the keywords that are params of `train`."""
        params = {
            name: value
            for name, value in self.get_params().items()
            if name not in ESTIMATOR_KEYWORDS and not callable(value)
        }
        return params | {"objective": params.get("objective") or self._usual_objective}

    def get_num_boosting_rounds(self) -> int:
        """Return the number of rounds that a fit makes."""
        n_rounds = self.get_params()["n_estimators"]
        return _USUAL_ROUNDS if n_rounds is None else int(n_rounds)

    def _convert_booster_of_0_2(self, old: Any) -> None:
        self._booster = booster = Booster()
        schema = replace(old.model.schema, absent_is_missing=True)
        booster.set_model(replace(old.model, schema=schema), old.names)
        booster.missing = self._rows(np.zeros((1, 1))).missing
        if old.best:
            booster.set_attr(best_iteration=old.best[0], best_score=old.best[1][-1][2])
        self.evals_result_ = old.history

    def _rounds(self, wanted: Rounds = None) -> tuple[int, int]:
        """Return the range of rounds to predict with, which left to itself ends after the best."""
        if wanted is not None and wanted[1] != 0:
            return wanted
        return 0, getattr(self.get_booster(), "best_iteration", -1) + 1

    def _up_to_best(self) -> Booster:
        booster = self.get_booster()
        part = booster[: self._rounds()[1] or None]
        part.set_attr(**booster.attributes())
        return part

    def predict(
        self,
        X: Data,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: Rounds = None,
    ) -> Array:
        """Return predictions, or raw scores."""
        rounds = self._rounds(iteration_range)
        rows = self._rows(X, base_margin=base_margin)
        return self.get_booster().predict(rows, output_margin=output_margin, iteration_range=rounds)

    def apply(self, X: Data, iteration_range: Rounds = None) -> Array:
        """Return the node [row, tree] that each row ends in."""
        rounds = self._rounds(iteration_range)
        return self.get_booster().predict(self._rows(X), pred_leaf=True, iteration_range=rounds)

    def explanation(self, X: Data) -> Any:
        """Return the SHAP values of `X` as a `shap.Explanation`, for that library's plots."""
        return self._up_to_best().explanation(self._rows(X))

    def model_to_string(self) -> str:
        """Return the rounds up to the best in LightGBM's text format."""
        return self._up_to_best().model_to_string()

    def save_model(self, fname: Any) -> None:
        """Write the rounds up to the best as our own JSON, which the service imports."""
        self._up_to_best().save_model(fname)

    def load_model(self, fname: Any) -> None:
        """Take the model in a file, of our own format or of XGBoost's."""
        self._set_booster(Booster(model_file=fname))

    def get_booster(self) -> Booster:
        """Return the fitted booster."""
        booster: Booster = self._fitted()
        return booster

    def evals_result(self) -> EvalsLog:
        """Return the metrics of every round, by set and name."""
        self._fitted()
        return self.evals_result_

    @property
    def best_iteration(self) -> int:
        """The best round, counted from 0. Only a fit with early stopping has one."""
        return self.get_booster().best_iteration

    best_iteration_ = best_iteration

    @property
    def best_score(self) -> float:
        """The metric that early stopping watched, at the best round."""
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the mean gain, or of what `importance_type` names."""
        booster = self.get_booster()
        scores = booster.get_score(importance_type=self.get_params()["importance_type"] or "gain")
        names = booster.feature_names or [f"f{j}" for j in range(booster.num_features())]
        importances = np.array([scores.get(name, 0.0) for name in names])
        return np.asarray(importances / (importances.sum() or 1))


class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """Stands in for `xgboost.XGBRegressor`."""


class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """Stands in for `xgboost.XGBClassifier`. Its classes may be any labels, such as words."""

    _usual_objective = "binary:logistic"

    def _note_labels(self, y: Data) -> None:
        self._set_classes(y)

    def _labels(self, y: Data) -> Data:
        return self._class_positions(y)

    def get_xgb_params(self) -> dict[str, Any]:
        params = super().get_xgb_params()
        if getattr(self, "n_classes_", 0) > 2:
            params["num_class"] = self.n_classes_
            if params["objective"] != "multi:softmax":
                params["objective"] = "multi:softprob"
        return params

    def load_model(self, fname: Any) -> None:
        super().load_model(fname)
        self.classes_ = np.array(self.get_booster().model.schema.target.classes or (0, 1))
        self.n_classes_ = len(self.classes_)

    def _has_several_targets(self) -> bool:
        return bool(self.get_booster().model.schema.target.parts)

    def predict(
        self,
        X: Data,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: Rounds = None,
    ) -> Array:
        """Return the likeliest classes, or raw scores."""
        if output_margin:
            return self._margins(X, base_margin, iteration_range)
        probabilities = self.predict_proba(X, True, base_margin, iteration_range)
        if self._has_several_targets():
            return (probabilities > 0.5).astype(np.int64)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(
        self,
        X: Data,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: Rounds = None,
    ) -> Floats:
        """Return the probabilities [row, class], or those [row, target] of several targets."""
        if self.get_booster().n_outputs > 1 and not self._has_several_targets():
            return np.asarray(softmax(self._margins(X, base_margin, iteration_range), axis=1))
        answer = XGBModel.predict(self, X, base_margin=base_margin, iteration_range=iteration_range)
        return answer if answer.ndim == 2 else np.column_stack([1 - answer, answer])

    def _margins(self, X: Data, base_margin: Data, rounds: Rounds) -> Floats:
        arguments = {"base_margin": base_margin, "iteration_range": rounds}
        return XGBModel.predict(self, X, output_margin=True, **arguments)


class XGBRanker(XGBModel):
    """Stands in for `xgboost.XGBRanker`. A frame may hold the queries in its column `qid`."""

    _usual_objective = "rank:ndcg"

    def _rows(self, X: Data, y: Data = None, **arrays: Any) -> DMatrix:
        if hasattr(X, "iloc") and "qid" in X.columns:
            arrays["qid"] = X["qid"]
            X = X.drop(columns="qid")
        return super()._rows(X, y, **arrays)

    def _measure(self, functions: list[Any], predicted: Floats, rows: DMatrix) -> list[Any]:
        """Call each function on each query, and weigh the queries by their sizes."""
        if not functions:
            return []
        if rows.queries is None:
            raise unsupported("eval_metric", functions[0], "A ranker's function needs the queries.")
        labels = rows.targets().labels
        sizes = np.bincount(rows.queries)
        queries = np.split(np.argsort(rows.queries, kind="stable"), sizes.cumsum()[:-1])
        results = []
        for function in functions:
            values = [function(labels[q], predicted[q]) if len(q) > 1 else 1.0 for q in queries]
            results.append((function.__name__, np.average(values, weights=sizes)))
        return results

    def score(self, X: Data, y: Data) -> float:
        """Return the last metric, for a frame that has the column `qid`."""
        functions = [each for each in as_list(self.get_params()["eval_metric"]) if callable(each)]
        sets = [(self._rows(X, y), "eval")]
        results = self.get_booster().evaluate(sets, partial(self._measure, functions))
        return results[-1].metric_value


def _call_with_labels(function: Callable[..., Any], predicted: Floats, rows: DMatrix) -> Any:
    """Call a function of the labels and the predictions, with `sample_weight` if there is any."""
    if rows.weight is None:
        return function(rows.label, predicted)
    return function(rows.label, predicted, sample_weight=rows.weight)
