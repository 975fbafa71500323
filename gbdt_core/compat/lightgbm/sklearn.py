"""LightGBM's scikit-learn estimators, on top of `train`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight

from gbdt_core.compat.base import PeerEstimator, nth
from gbdt_core.compat.keywords import as_list
from gbdt_core.compat.lightgbm.basic import Booster, Dataset
from gbdt_core.compat.lightgbm.callback import Callback, record_evaluation
from gbdt_core.compat.lightgbm.engine import train
from gbdt_core.compat.lightgbm.keywords import KEYWORDS
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Target
from gbdt_core.estimators.tables import Array, Data
from gbdt_core.objectives.registry import imported_objective

ESTIMATOR_KEYWORDS = ("n_estimators", "class_weight", "importance_type")  # `train` has none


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
        eval_class_weight: Any = None,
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
        keywords = self.get_params()
        self._note_labels(y)
        weight = _weights(y, sample_weight, keywords["class_weight"])
        columns = feature_name, categorical_feature
        rows = Dataset(X, self._labels(y), None, weight, group, init_score, *columns)
        rows.classes = self.classes_.tolist() if hasattr(self, "classes_") else None
        sets = []
        for k, (other_X, other_y) in enumerate(_pairs(eval_set, eval_X, eval_y)):
            if other_X is X and other_y is y:
                sets.append(rows)
                continue
            weight = _weights(other_y, nth(eval_sample_weight, k), nth(eval_class_weight, k))
            arrays = weight, nth(eval_group, k), nth(eval_init_score, k)
            sets.append(Dataset(other_X, self._labels(other_y), rows, *arrays))

        params = self._train_params(as_list(eval_metric), eval_at)
        functions = [_of_dataset(each) for each in as_list(eval_metric) if callable(each)]
        history: dict[str, dict[str, list[float]]] = {}
        booster = train(
            params,
            rows,
            keywords["n_estimators"],
            sets,
            eval_names,
            functions,
            init_model.booster_ if isinstance(init_model, LGBMModel) else init_model,
            callbacks=[*(callbacks or ()), record_evaluation(history)],
        )
        self.evals_result_ = history
        self._has_own_loss = callable(params["objective"])
        return self._set_booster(booster)

    def _note_labels(self, y: Data) -> None:
        """Note what a fitted estimator must know of the training labels."""

    def _labels(self, y: Data) -> Data:
        """Return the labels as the booster takes them."""
        return y

    def _usual_objective(self) -> str:
        return "regression"

    def _metric_name(self, name: str) -> str:
        """Return the metric that a name in `eval_metric` stands for."""
        return name

    def _train_params(self, eval_metric: list[Any], eval_at: Sequence[int]) -> dict[str, Any]:
        """Return the params of `train`. The metrics of `fit` come before those of the keywords."""
        params = {k: v for k, v in self.get_params().items() if k not in ESTIMATOR_KEYWORDS}
        given = KEYWORDS.given(params)
        objective = given.get("objective", self._usual_objective())
        usual_metric = self._usual_objective() if callable(objective) else objective
        metrics = as_list(given.get("metric", usual_metric))
        further = [self._metric_name(each) for each in eval_metric if isinstance(each, str)]
        params["metric"] = [name for name in further if name not in metrics] + metrics
        params["objective"] = _of_dataset(objective) if callable(objective) else objective
        params["eval_at"] = given.get("eval_at", eval_at)
        if getattr(self, "n_classes_", 0) > 2:
            params["num_class"] = self.n_classes_
        return params

    def _convert_booster_of_0_2(self, old: Any) -> None:
        model = old.model
        if self._has_own_loss:  # it answers with raw scores
            target = Target(model.schema.target.name, "regression")
            objective = imported_objective("identity", model.forest.n_outputs, target, None)
            schema = replace(model.schema, target=objective.target)
            model = replace(model, schema=schema, objective=objective)
        self._booster = booster = Booster()
        booster.set_model(model, old.names)
        booster.best_iteration = old.best[0] + 1 if old.best else 0
        for set_name, metric_name, value, *_ in old.best[1] if old.best else old.results:
            booster.best_score.setdefault(set_name, {})[metric_name] = value
        self.evals_result_ = old.history

    def predict(
        self,
        X: Data,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **params: Any,
    ) -> Array:
        """Return predictions, raw scores, leaves, or SHAP values with the expected value last."""
        kinds = raw_score, pred_leaf, pred_contrib
        return self.booster_.predict(X, start_iteration, num_iteration, *kinds, **params)

    def explanation(self, X: Data) -> Any:
        """Return the SHAP values of `X` as a `shap.Explanation`, for that library's plots."""
        return self.booster_.explanation(X)

    def save_model(self, filename: Any) -> None:
        """Do what the booster's `save_model` does."""
        self.booster_.save_model(filename)

    @property
    def booster_(self) -> Booster:
        """The fitted booster."""
        booster: Booster = self._fitted()
        return booster

    @property
    def best_iteration_(self) -> int:
        """How many rounds early stopping kept, or 0 without it."""
        return self.booster_.best_iteration

    @property
    def best_score_(self) -> dict[str, dict[str, float]]:
        """The metrics of the best round, or of the last, by set and name."""
        return self.booster_.best_score

    @property
    def feature_importances_(self) -> Array:
        """Each column's number of splits or, with `importance_type="gain"`, their gain."""
        return self.booster_.feature_importance(self.get_params()["importance_type"])

    @property
    def feature_name_(self) -> list[str]:
        """The names of the columns, as LightGBM writes them."""
        return self.booster_.feature_name()

    @property
    def n_estimators_(self) -> int:
        """How many rounds the model has."""
        return self.booster_.current_iteration()

    n_iter_ = n_estimators_

    @property
    def n_features_(self) -> int:
        """How many columns it was fitted on."""
        return self.booster_.num_feature()

    @property
    def objective_(self) -> Any:
        """The objective that it was fitted by."""
        self._fitted()
        return self.get_params()["objective"] or self._usual_objective()


class LGBMRegressor(RegressorMixin, LGBMModel):  # type: ignore[misc]
    """Stands in for `lightgbm.LGBMRegressor`."""


class LGBMClassifier(ClassifierMixin, LGBMModel):  # type: ignore[misc]
    """Stands in for `lightgbm.LGBMClassifier`. Under an objective function, it gives raw scores."""

    def _note_labels(self, y: Data) -> None:
        self._set_classes(y)

    def _labels(self, y: Data) -> Data:
        return self._class_positions(y)

    def _usual_objective(self) -> str:
        return "multiclass" if self.n_classes_ > 2 else "binary"

    def _metric_name(self, name: str) -> str:
        kind = name.removeprefix("binary_").removeprefix("multi_")
        if kind not in ("logloss", "error"):
            return name
        is_multiclass = self.n_classes_ > 2 or self.get_params().get("num_class") == 2
        return f"multi_{kind}" if is_multiclass else f"binary_{kind}"

    def predict(
        self,
        X: Data,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **params: Any,
    ) -> Array:
        """Return the likeliest classes, or what the other arguments ask for."""
        rounds = start_iteration, num_iteration
        answer = self.predict_proba(X, raw_score, *rounds, pred_leaf, pred_contrib, **params)
        if raw_score or pred_leaf or pred_contrib or self._has_own_loss:
            return answer
        return np.asarray(self.classes_[answer.argmax(axis=1)])

    def predict_proba(
        self,
        X: Data,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **params: Any,
    ) -> Array:
        """Return the probabilities [row, class], or what the other arguments ask for."""
        kinds = raw_score, pred_leaf, pred_contrib
        answer = self.booster_.predict(X, start_iteration, num_iteration, *kinds, **params)
        if any(kinds) or self._has_own_loss or answer.ndim == 2:
            return answer
        return np.column_stack([1 - answer, answer])

    def decision_function(self, X: Data, **arguments: Any) -> Array:
        """Return the raw scores."""
        return self.booster_.predict(X, raw_score=True, **arguments)


class LGBMRanker(LGBMModel):
    """Stands in for `lightgbm.LGBMRanker`."""

    def _usual_objective(self) -> str:
        return "lambdarank"


def _pairs(eval_set: Any, eval_X: Any, eval_y: Any) -> list[Any]:
    """Return the (X, y) of each evaluation set, however they were given."""
    if isinstance(eval_X, tuple):
        return list(zip(eval_X, eval_y, strict=True))
    if eval_X is not None:
        return [(eval_X, eval_y)]
    return [eval_set] if isinstance(eval_set, tuple) else list(eval_set or ())


def _weights(y: Data, sample_weight: Data, class_weight: Any) -> Data:
    if class_weight is None:
        return sample_weight
    by_class = compute_sample_weight(class_weight, y)
    return by_class if sample_weight is None else by_class * np.asarray(sample_weight)


def _of_dataset(function: Callable[..., Any]) -> Callable[[Floats, Dataset], Any]:
    """Adapt a function of the labels, the predictions, and perhaps the weights and the queries."""
    n_arguments = len(signature(function).parameters)

    def adapted(predicted: Floats, rows: Dataset) -> Any:
        arguments = rows.label, predicted, rows.weight, rows.get_group()
        return function(*arguments[:n_arguments])

    return adapted
