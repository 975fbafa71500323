"""XGBoost's `DMatrix` and `Booster`."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from gbdt_core.any_model.exchange import write_model
from gbdt_core.compat import booster, columns
from gbdt_core.compat.booster import plain_params, squeezed
from gbdt_core.compat.callbacks import Result
from gbdt_core.compat.evaluation import NamedMetric, evaluate
from gbdt_core.compat.keywords import Values, as_list
from gbdt_core.compat.refusals import LeftOut, refuse_given, unsupported
from gbdt_core.compat.rows import Rows, as_numbers, require_rows
from gbdt_core.compat.xgboost.keywords import KEYWORDS, RESETTABLE, settings_of
from gbdt_core.compat.xgboost.metrics import metrics_of
from gbdt_core.compat.xgboost.objectives import learning_of
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Column, Encoded
from gbdt_core.data.table.cells import text_of
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.tables import Array, Data
from gbdt_core.model.predict import Predictor

Params = Mapping[str, Any] | Iterable[tuple[str, Any]]


class DMatrix(Rows):
    """Stands in for `xgboost.DMatrix`. It keeps its rows, and they are binned at each fit."""

    handle = LeftOut()
    save_binary = LeftOut()

    def __init__(
        self,
        data: Data,
        label: Data = None,
        *,
        weight: Data = None,
        base_margin: Data = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        nthread: int | None = None,
        group: Data = None,
        qid: Data = None,
        enable_categorical: bool = False,
        **others: Any,
    ) -> None:
        refuse_given(**others)
        super().__init__(data, label, weight, base_margin, group)
        self.missing = None if missing is None or np.isnan(missing) else missing
        if self.missing is not None:
            self.data = _with_nan_for(self.missing, self.data)
        if qid is not None:
            self.queries = np.unique(np.asarray(qid), return_inverse=True)[1]
        self.feature_names = feature_names
        self.feature_types = feature_types

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns, if they have any."""
        return None if columns.are_unnamed(self.column_names()) else self.column_names()

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self.names = None if names is None else list(map(str, names))

    def row_weights(self) -> Floats | None:
        """Where there are queries, the weights are theirs."""
        if self.weight is None or self.queries is None:
            return self.weight
        if len(self.weight) != self.queries.max() + 1:
            message = "With queries, weight needs one entry for each query, and not for each row."
            raise GBDTError("invalid_weight", f"{message} Give those.")
        return self.weight[self.queries]

    def get_weight(self) -> Floats:
        """Return the weights, or an empty array."""
        return np.zeros(0) if self.weight is None else self.weight

    def get_base_margin(self) -> Floats:
        """Return the raw scores from which boosting starts, or an empty array."""
        return np.zeros(0) if self.margin is None else self.margin

    def set_base_margin(self, margin: Data) -> None:
        """Set the raw scores from which boosting starts."""
        self.margin = as_numbers("base_margin", margin)

    def slice(self, rindex: Data, allow_groups: bool = False) -> Self:
        """Return the rows at these positions."""
        rows = self.take(rindex)
        if self.margin is not None:  # a flat one may hold several classes
            rows.margin = self.margin.reshape(len(self), -1)[rindex]
        return rows

    def num_row(self) -> int:
        """Return the number of rows."""
        return len(self)

    def num_col(self) -> int:
        """Return the number of columns."""
        return int(self.data.shape[1])


class QuantileDMatrix(DMatrix):
    """Stands in for `xgboost.QuantileDMatrix`. The params of a training say how it is binned."""

    def __init__(
        self, data: Data, label: Data = None, *, ref: Any = None, max_bin: Any = None, **rest: Any
    ) -> None:
        super().__init__(data, label, **rest)


class Booster(booster.Booster):
    """Stands in for `xgboost.Booster`. Its `params` are by their main names."""

    absent_is_missing = True

    handle = LeftOut()
    get_dump = LeftOut()
    dump_model = LeftOut()
    trees_to_dataframe = LeftOut()
    save_config = LeftOut()

    def __init__(
        self, params: Params | None = None, cache: Any = None, model_file: Any = None
    ) -> None:
        super().__init__()
        self._attributes: dict[str, str] = {}
        self.missing: float | None = None  # the number that stood for a gap in training
        if isinstance(model_file, Booster):
            self.set_model(model_file.model, model_file.names)
            self.params = dict(model_file.params)
            self._attributes = model_file.attributes()
        elif model_file is not None:
            self.load_model(model_file)
        self.set_param(params or {})

    # Training

    def set_param(self, params: Params | str, value: Any = None) -> None:
        """Set params, given as a dict, as pairs, or as a name and a value."""
        changed = KEYWORDS.given({params: value} if isinstance(params, str) else as_dict(params))
        for name, given in changed.items():
            if self._fit is not None and name not in RESETTABLE and given != self._values()[name]:
                raise unsupported(name, given, "It cannot change during a training.")
        self.params |= changed
        self._n_jobs = self.params.get("nthread", 0)
        if self._fit is None or "eval_metric" in changed:
            self._metrics: list[NamedMetric] | None = None
        if self._fit is not None:
            self._fit.set_params(settings_of(self._values(), self.names).params)

    def _values(self) -> Values:
        return KEYWORDS.resolve(self.params)

    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: Any = None) -> None:
        """Boost one more round on these rows, by the objective or by the function `fobj`."""
        if self._fit is None or dtrain is not self._train_rows:
            self.start_training(dtrain, fobj)
        self._running_fit().advance()

    def start_training(self, dtrain: DMatrix, fobj: Any = None) -> None:
        """Bin the rows, and get ready to add trees."""
        require_rows(DMatrix, dtrain)
        values = self._values()
        self.missing = dtrain.missing
        learning = learning_of(values, dtrain, fobj)
        self._begin(dtrain, learning, settings_of(values, dtrain.column_names()))

    def _columns_of(self, rows: Rows) -> tuple[Column, ...]:
        of_frame = columns.frame_categories(rows)
        types = as_list(getattr(rows, "feature_types", None))
        declared = {j for j, kind in enumerate(types) if kind == "c"}
        return columns.describe_columns(rows, of_frame, declared | of_frame.keys())

    def _raw_with_margin(
        self, rows: Rows, encoded: Encoded, first: int = 0, stop: int | None = None
    ) -> Floats:
        """A margin takes the place of the base value."""
        raw = self._raw(encoded, first, stop)
        margins = rows.margins(self.n_outputs, order="C")
        return raw if margins is None else raw - self.model.forest.base + margins

    def evaluate(
        self, evals: Sequence[tuple[DMatrix, str]], function: Any = None, gets_margins: bool = False
    ) -> list[Result]:
        """Return the metrics of each named set of rows, and those of a metric `function`."""
        results = []
        for rows, name in evals:
            require_rows(DMatrix, rows)
            if getattr(self, "_metrics", None) is None:
                self._metrics = metrics_of(self._values())
            raw = self._current_raw(rows)
            results += evaluate(name, self._metrics or [], rows.targets(), self._response(raw))
            if function is not None:
                answer = function(squeezed(raw) if gets_margins else self._prediction(raw), rows)
                for metric, value in answer if isinstance(answer, list) else [answer]:
                    # XGBoost passes a function's value on as a text with six decimals.
                    results.append(Result(name, metric, round(float(value), 6), False))
        return results

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """Return the metrics of some rows as a line of text."""
        figures = (f"{name}-{each[1]}:{each[2]}" for each in self.evaluate([(data, name)]))
        return "\t".join([f"[{iteration}]", *figures])

    # Attributes

    def attr(self, key: str) -> str | None:
        """Return an attribute, or None."""
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """Return all attributes."""
        return dict(self._attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Set attributes, which are saved with the model as text. None removes one."""
        merged = self._attributes | attributes
        self._attributes = {key: str(value) for key, value in merged.items() if value is not None}

    def _of_early_stopping(self, key: str) -> str:
        if key not in self._attributes:
            raise AttributeError(f"{key} is set only by early stopping.")
        return self._attributes[key]

    @property
    def best_iteration(self) -> int:
        """The best round, counted from 0."""
        return int(self._of_early_stopping("best_iteration"))

    @property
    def best_score(self) -> float:
        """The metric that early stopping watched, at the best round."""
        return float(self._of_early_stopping("best_score"))

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns, if they have any."""
        return None if columns.are_unnamed(self.names) else list(self.names)

    def num_boosted_rounds(self) -> int:
        """Return the number of rounds."""
        return self.n_rounds

    def num_features(self) -> int:
        """Return the number of columns."""
        return len(self.names)

    def __getitem__(self, rounds: int | slice) -> "Booster":
        """Return a booster of some successive rounds."""
        chosen = range(self.n_rounds)[rounds]
        chosen = range(chosen, chosen + 1) if isinstance(chosen, int) else chosen
        if chosen.step != 1:
            raise unsupported("step", chosen.step, "Take successive rounds.")
        part = Booster(model_file=self)
        part.set_model(
            replace(self.model, forest=self._forest(chosen.start, chosen.stop)), self.names
        )
        part.set_attr(best_iteration=None, best_score=None)
        part.missing = self.missing
        return part

    def copy(self) -> Self:
        """Return a copy."""
        return copy(self)

    # Predicting

    def _prediction(self, raw: Floats) -> Floats:
        if self.params.get("objective") == "multi:softmax":
            return np.asarray(raw.argmax(axis=1), np.float64)
        return self._response(raw)

    def predict(
        self,
        data: DMatrix,
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        **others: Any,
    ) -> Array:
        """Return predictions, or raw scores, leaves, or SHAP values with the expected value last.

        All rounds are used, also those after the best, unless `iteration_range` says otherwise.
        """
        refuse_given(**others)
        require_rows(DMatrix, data)
        first = iteration_range[0]
        stop = iteration_range[1] or self.n_rounds
        if not 0 <= first <= stop <= self.n_rounds:
            remedy = f"The model has {self.n_rounds} rounds. Ask for some of those."
            raise unsupported("iteration_range", iteration_range, remedy)
        rows = self._reader.encode(data.data)
        if pred_leaf:
            return Predictor(self._forest(first, stop)).leaves(rows)
        if pred_contribs:
            effects = self._contributions(self._forest(first, stop), rows)
            if (margins := data.margins(self.n_outputs, order="C")) is not None:
                effects[:, :, -1] += margins - self.model.forest.base
            return squeezed(effects)
        raw = self._raw_with_margin(data, rows, first, stop)
        return squeezed(raw) if output_margin else self._prediction(raw)

    def inplace_predict(
        self,
        data: Data,
        *,
        predict_type: str = "value",
        missing: float = np.nan,
        base_margin: Data = None,
        **arguments: Any,
    ) -> Array:
        """Return the predictions or the "margin" of a table that is no `DMatrix`."""
        rows = DMatrix(data, missing=missing, base_margin=base_margin)
        return self.predict(rows, output_margin=predict_type == "margin", **arguments)

    def explanation(self, X: Data) -> Any:
        """Return the SHAP values of `X` as a `shap.Explanation`, for that library's plots."""
        rows = X if isinstance(X, DMatrix) else DMatrix(X, missing=self.missing)
        return self._explanation(rows.data, None)

    def get_score(self, fmap: str = "", importance_type: str = "weight") -> dict[str, float]:
        """Return the importance of each column that has a split, by its name."""
        refuse_given(fmap=fmap or None)
        forest = self.model.forest
        counts = self._split_sums(forest)
        totals = {
            "weight": counts,
            "total_gain": self._split_sums(forest, forest.nodes["gain"]),
            "total_cover": self._split_sums(forest, forest.node_weights),
        }
        for name in ("gain", "cover"):
            totals[name] = totals[f"total_{name}"] / counts.clip(1)
        if importance_type not in totals:
            raise unsupported("importance_type", importance_type, f"Use {', '.join(totals)}.")
        names = self.feature_names or [f"f{j}" for j in range(len(counts))]
        return {names[j]: float(totals[importance_type][j]) for j in np.flatnonzero(counts)}

    def get_fscore(self, fmap: str = "") -> dict[str, float]:
        """Return each column's number of splits."""
        return self.get_score(fmap)

    # Files

    def save_raw(self, raw_format: str = "json") -> bytearray:
        """Return the model as our own JSON, whatever `raw_format` says."""
        model = self.model
        if self.missing is not None:  # the service that imports it is given no keywords
            schema = replace(model.schema, missing_values=(text_of(self.missing),))
            model = replace(model, schema=schema)
        kept = {"params": plain_params(self.params), "attributes": self._attributes}
        return bytearray(self._as_json(model, kept))

    def save_model(self, fname: Any) -> None:
        """Write the model as our own JSON, which `load_model` and the service read."""
        Path(fname).write_bytes(self.save_raw())

    def load_model(self, fname: Any) -> None:
        """Take the model in a file or in bytes, of our own format or of XGBoost's."""
        kept = self._load(fname, "xgboost")
        self._attributes = dict(kept.get("attributes", {}))
        self.set_param(kept.get("params", {}))
        if self.params.get("objective", "").startswith("multi:"):
            self.set_param("num_class", self.n_outputs)

    def model_to_string(self) -> str:
        """Return the model in LightGBM's text format, which XGBoost itself has no method for."""
        if self.missing is not None:
            remedy = "LightGBM's format knows only NaN as missing. Train with that in its place."
            raise unsupported("missing", self.missing, remedy)
        return write_model(self.model, "lightgbm").decode()


def as_dict(params: Params) -> dict[str, Any]:
    """Return params that may be pairs, among which `eval_metric` may be repeated, as a dict."""
    if isinstance(params, Mapping):
        return dict(params)
    pairs = list(params)
    metrics = [each for name, value in pairs if name == "eval_metric" for each in as_list(value)]
    return dict(pairs) | {"eval_metric": metrics or None}


def _with_nan_for(missing: float, data: Data) -> Data:
    """Return a table with NaN in place of the number `missing`."""
    if issparse(data):
        data = data.astype(float)
        data.data[data.data == missing] = np.nan
        return data
    if hasattr(data, "iloc"):
        return data.mask(data == missing)
    return np.where(np.equal(data, missing), np.nan, data)
