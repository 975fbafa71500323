"""LightGBM's `Dataset` and `Booster`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from gbdt_core.any_model.exchange import write_model
from gbdt_core.compat import booster, columns
from gbdt_core.compat.booster import plain_params, squeezed
from gbdt_core.compat.callbacks import Result
from gbdt_core.compat.evaluation import NamedMetric, evaluate
from gbdt_core.compat.keywords import as_list
from gbdt_core.compat.lightgbm.keywords import KEYWORDS, RESETTABLE, settings_of
from gbdt_core.compat.lightgbm.metrics import metrics_of
from gbdt_core.compat.lightgbm.objectives import learning_of
from gbdt_core.compat.refusals import LeftOut, refuse_given, unsupported
from gbdt_core.compat.rows import Rows, as_numbers
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Column, Encoded, Targets
from gbdt_core.estimators.tables import Array, Data
from gbdt_core.model import Model
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor


class Dataset(Rows):
    """Stands in for `lightgbm.Dataset`. It keeps its rows, and they are binned at each fit."""

    save_binary = LeftOut()

    def __init__(
        self,
        data: Data,
        label: Data = None,
        reference: "Dataset | None" = None,
        weight: Data = None,
        group: Data = None,
        init_score: Data = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        params: dict[str, Any] | None = None,
        free_raw_data: bool = True,
        position: Data = None,
    ) -> None:
        refuse_given(position=position)
        super().__init__(data, label, weight, init_score, group)
        self.params = dict(params or {})
        self.set_feature_name(feature_name)
        self.set_categorical_feature(categorical_feature)

    def construct(self) -> Self:
        """Return the dataset, which needs no construction."""
        return self

    def create_valid(self, data: Data, label: Data = None, **arrays: Any) -> "Dataset":
        """Return a dataset to validate on."""
        return Dataset(data, label, **arrays)

    def subset(self, used_indices: Data, params: dict[str, Any] | None = None) -> Self:
        """Return the rows at these positions, in their present order."""
        rows = self.take(np.sort(used_indices))
        if self.margin is not None:  # a flat one may hold several classes
            rows.margin = self.margin.reshape((len(self), -1), order="F")[np.sort(used_indices)]
        return rows

    def set_feature_name(self, feature_name: Any) -> Self:
        """Name the columns, unless given "auto"."""
        self.names = None if isinstance(feature_name, str) else list(map(str, feature_name))
        return self

    def set_categorical_feature(self, categorical_feature: Any) -> Self:
        """Declare the categories by name or by position. "auto" takes those of a frame."""
        self.categorical_feature = categorical_feature
        return self

    def set_init_score(self, init_score: Data) -> Self:
        """Set the raw scores from which boosting starts."""
        self.margin = as_numbers("init_score", init_score)
        return self

    def get_init_score(self) -> Floats | None:
        """Return the raw scores from which boosting starts."""
        return self.margin

    def get_weight(self) -> Floats | None:
        """Return the weights."""
        return self.weight

    def get_data(self) -> Data:
        """Return the table."""
        return self.data

    def get_feature_name(self) -> list[str]:
        """Return the names of the columns, as LightGBM writes them."""
        return _as_written(self.column_names())

    def num_data(self) -> int:
        """Return the number of rows."""
        return len(self)

    def num_feature(self) -> int:
        """Return the number of columns."""
        return int(self.data.shape[1])


class Booster(booster.Booster):
    """Stands in for `lightgbm.Booster`. Given a model and a `train_set`, it goes on boosting."""

    _handle = LeftOut()
    dump_model = LeftOut()
    trees_to_dataframe = LeftOut()
    refit = LeftOut()

    def __init__(
        self,
        params: dict[str, Any] | None = None,
        train_set: Dataset | None = None,
        model_file: Any = None,
        model_str: str | None = None,
    ) -> None:
        super().__init__()
        self.best_iteration = -1
        self.best_score: dict[str, dict[str, float]] = {}
        self.train_data_name = "training"
        if isinstance(model_file, Booster):
            self.set_model(model_file.model, model_file.names)
            self.set_model(self._rounds(0, None, model_file.best_iteration), self.names)
        elif model_file is not None or model_str is not None:
            source = model_file if model_str is None else model_str.encode()
            self.params = dict(self._load(source, "lightgbm").get("params", {}))
        if train_set is not None:
            self._start_training(train_set, train_set.params | (params or {}))

    # Training

    def _start_training(self, train_set: Dataset, params: dict[str, Any]) -> None:
        self._values = values = KEYWORDS.resolve(params)
        self.params = {name: "custom" if callable(v) else v for name, v in params.items()}
        self._goes_on = self.n_rounds > 0
        learning = learning_of(values, train_set)
        settings = settings_of(values, train_set.column_names(), values["num_class"])
        self._begin(train_set, learning, settings)
        if callable(values["objective"]):  # a function may be one that cannot be pickled
            values["objective"] = "custom"
        self._sets: list[tuple[str, Rows, Targets]] = []
        self._metrics: list[NamedMetric] | None = None

    def _columns_of(self, rows: Rows) -> tuple[Column, ...]:
        of_frame = columns.frame_categories(rows)
        names = rows.column_names()
        declared = _declared(getattr(rows, "categorical_feature", None), names)
        if declared is None:
            declared = [j for j, column in of_frame.items() if not column.is_ordered]
            declared += _declared(self._values["categorical_feature"], names) or []
        return columns.describe_columns(rows, of_frame, set(declared))

    def _raw_with_margin(self, rows: Rows, encoded: Encoded) -> Floats:
        """An earlier model's scores take the place of `init_score`."""
        margins = None if self._goes_on else rows.margins(self.n_outputs, order="F")
        return self._raw(encoded) if margins is None else self._raw(encoded) + margins

    def add_valid(self, data: Dataset, name: str) -> Self:
        """Add a dataset to those that `eval_valid` measures."""
        self._running_fit()
        self._sets.append((name, data, data.targets()))
        self._current_raw(data)
        return self

    def update(self, train_set: Dataset | None = None, fobj: Any = None) -> bool:
        """Boost one more round. An objective function belongs in the params."""
        refuse_given(train_set=train_set, fobj=fobj)
        self._running_fit().advance()
        return False

    def reset_parameter(self, params: dict[str, Any]) -> Self:
        """Change params of the trees for the rounds to come."""
        values = self._values | KEYWORDS.given(params)
        for name, value in values.items():
            if value != self._values[name] and name not in RESETTABLE:
                raise unsupported(name, value, "It cannot change during a training.")
        self._running_fit().set_params(settings_of(values, self.names, self.n_outputs).params)
        self._values = values
        self.params |= params
        return self

    def eval(self, data: Dataset, name: str, feval: Any = None) -> list[Result]:
        """Return the metrics of a dataset, and then those of the functions `feval`."""
        return self._evaluate(name, data, data.targets(), feval)

    def eval_train(self, feval: Any = None) -> list[Result]:
        """Return the metrics of the training set."""
        self._running_fit()
        rows = self._train_rows
        return self._evaluate(self.train_data_name, rows, rows.targets(), feval)

    def eval_valid(self, feval: Any = None) -> list[Result]:
        """Return the metrics of each dataset that was added."""
        self._running_fit()
        return [result for each in self._sets for result in self._evaluate(*each, feval)]

    def _evaluate(self, name: str, rows: Rows, targets: Targets, feval: Any) -> list[Result]:
        if getattr(self, "_metrics", None) is None:
            self._metrics = metrics_of(KEYWORDS.resolve(self.params))
        predicted = self._response(self._current_raw(rows))
        results = evaluate(name, self._metrics or [], targets, predicted)
        for function in as_list(feval):
            answer = function(predicted, rows)
            for metric, value, maximize in answer if isinstance(answer, list) else [answer]:
                results.append(Result(name, metric, value, maximize))
        return results

    def finish(self, n_rounds: int | None = None) -> None:
        super().finish(n_rounds)
        self._goes_on = False
        del self._sets, self._metrics

    def free_dataset(self) -> Self:
        """End any training that is under way."""
        if self._fit is not None:
            self.finish()
        return self

    # Predicting

    def _stop(self, first: int, n_rounds: int | None, best: int) -> int | None:
        """Return the round at which a range ends. Left to itself, it ends after the `best`."""
        if n_rounds is None:
            n_rounds = best if first <= 0 else 0
        return max(first, 0) + n_rounds if n_rounds > 0 else None

    def _rounds(self, first: int, n_rounds: int | None, best: int) -> Model:
        """Return the model of some rounds. The base value is part of the first round."""
        forest = self._forest(max(first, 0), self._stop(first, n_rounds, best))
        if first > 0:
            forest = replace(forest, base=np.zeros(self.n_outputs))
        return replace(self.model, forest=forest)

    def predict(
        self,
        data: Data,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        data_has_header: bool = False,
        validate_features: bool = False,
        **params: Any,
    ) -> Array:
        """Return predictions, raw scores, leaves, or SHAP values with the expected value last."""
        KEYWORDS.given(params)
        rows = self._reader.encode(data)
        if pred_leaf or pred_contrib:
            forest = self._rounds(start_iteration, num_iteration, self.best_iteration).forest
            if pred_leaf:
                nodes = Predictor(forest).leaves(rows) + forest.tree_starts[:-1]
                return np.asarray(_leaf_numbers(forest)[nodes])
            return self._contributions(forest, rows).reshape(len(rows.values), -1)
        stop = self._stop(start_iteration, num_iteration, self.best_iteration)
        raw = self._raw(rows, max(start_iteration, 0), stop)
        if start_iteration > 0:
            raw -= self.model.forest.base
        return squeezed(raw) if raw_score else self._response(raw)

    def explanation(self, X: Data) -> Any:
        """Return the SHAP values of `X` as a `shap.Explanation`, for that library's plots."""
        return self._explanation(X, self._stop(0, None, self.best_iteration))

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> Array:
        """Return each column's number of splits or their "gain", up to a round or to the best."""
        forest = self._rounds(0, iteration, self.best_iteration).forest
        if importance_type == "split":
            return self._split_sums(forest).astype(np.int32)
        if importance_type == "gain":
            return self._split_sums(forest, forest.nodes["gain"])
        raise unsupported("importance_type", importance_type, "Use split or gain.")

    def feature_name(self) -> list[str]:
        """Return the names of the columns, as LightGBM writes them."""
        return _as_written(self.names)

    def num_feature(self) -> int:
        """Return the number of columns."""
        return len(self.names)

    def current_iteration(self) -> int:
        """Return the number of rounds."""
        return self.n_rounds

    def num_trees(self) -> int:
        """Return the number of trees."""
        return self.n_rounds * self.n_outputs

    def num_model_per_iteration(self) -> int:
        """Return the number of trees in a round."""
        return self.n_outputs

    # Files

    def model_to_string(
        self, num_iteration: int | None = None, start_iteration: int = 0, importance_type: str = ""
    ) -> str:
        """Return some rounds, or those up to the best, in LightGBM's text format."""
        model = self._rounds(start_iteration, num_iteration, self.best_iteration)
        return write_model(model, "lightgbm").decode()

    def save_model(
        self,
        filename: Any,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "",
    ) -> Self:
        """Write LightGBM's text format or, to a file whose name ends in .json, our own JSON."""
        model = self._rounds(start_iteration, num_iteration, self.best_iteration)
        if Path(filename).suffix.lower() == ".json":
            data = self._as_json(model, {"params": plain_params(self.params)})
        else:
            data = write_model(model, "lightgbm")
        Path(filename).write_bytes(data)
        return self

    def model_from_string(self, model_str: str) -> Self:
        """Take the model in a text of LightGBM's format."""
        self._load(model_str.encode(), "lightgbm")
        return self


def _declared(given: Any, names: list[str]) -> list[int] | None:
    """Return the positions that `categorical_feature` gives, or None if it leaves them open."""
    if given is None or (isinstance(given, str) and given == "auto"):
        return None
    if isinstance(given, str):  # such as "0,1" or "name:a,b"
        words = [word for word in given.removeprefix("name:").split(",") if word]
        given = [
            int(word) if word.strip().isdecimal() and word not in names else word for word in words
        ]
    return columns.positions_of("categorical_feature", as_list(given), names)


def _as_written(names: list[str]) -> list[str]:
    if columns.are_unnamed(names):
        return [f"Column_{j}" for j in range(len(names))]
    return [name.replace(" ", "_") for name in names]


def _leaf_numbers(forest: Forest) -> Ints:
    """Return each leaf's number [node]. A first child keeps its parent's, and a second is new."""
    numbers = np.zeros(len(forest.nodes), np.int64)
    for index, root in enumerate(forest.tree_starts[:-1]):
        nodes = forest.tree(index)
        splits = np.flatnonzero(nodes["input"] >= 0)
        first_child = np.minimum(nodes["left"], nodes["right"])
        second_child = np.maximum(nodes["left"], nodes["right"])
        for count, split in enumerate(splits[np.argsort(first_child[splits])], start=1):
            numbers[root + first_child[split]] = numbers[root + split]
            numbers[root + second_child[split]] = count
    return numbers
