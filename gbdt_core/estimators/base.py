"""What the estimators share: their parameters, fitting, explaining and saving."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ValidationError
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from gbdt_core.any_model import AnyModel, exchange, tree_model, with_tree_model
from gbdt_core.any_model.stored import from_stored, to_stored
from gbdt_core.any_model.training import model_to_continue
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import available_threads
from gbdt_core.data.table.cells import as_list, text_of
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.estimators import keywords, partitioned
from gbdt_core.estimators.listening import listening
from gbdt_core.estimators.partitioned import by_partition
from gbdt_core.estimators.rows import Rows
from gbdt_core.estimators.tables import (
    Array,
    Data,
    Reader,
    to_table,
    warn,
)
from gbdt_core.limits import Limits
from gbdt_core.metrics.validation import MetricFunction
from gbdt_core.model import Model, Prediction, explain
from gbdt_core.model.explain.effects import split_totals
from gbdt_core.model.formats.importing import Names
from gbdt_core.objectives.custom import LossFunction
from gbdt_core.training import Extras, TrainOptions, TrainParams, train
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base class of the estimators.

    Its fields are the service's `params`, then its table options. None leaves the choice to
    training.
    """

    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: int | None = None
    l2_regularization: float | None = None
    l1_regularization: float | None = None
    min_child_weight: float | None = None
    min_split_gain: float | None = None
    subsample: float | None = None
    colsample: float | None = None
    max_bins: int | None = None
    init: Literal["mean", "zero"] | None = None
    early_stopping_rounds: int | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    monotone: Mapping[str, int] | None = None
    interactions: Literal["none"] | Sequence[Sequence[str]] | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    quantiles: Sequence[float] | None = None
    huber_delta: float | None = None
    tweedie_power: float | None = None
    metric: str | MetricFunction | None = None
    continue_from: "Estimator | str | PathLike[str] | None" = None  # fitted, or a saved file
    folds: int | None = None
    effort: Literal["fast", "balanced", "best"] | None = None
    derived: Literal["auto", "none"] | None = None
    time_limit: float | None = None
    loss: str | LossFunction | None = None

    columns: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    types: Mapping[str, str] | None = None
    level_order: Mapping[str, Sequence[Any]] | None = None
    offset: str | None = None
    group: str | None = None
    time: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    timezone: str | None = None
    spelling: str | None = None
    latest_year: int | None = None
    missing_values: Sequence[Any] | None = None
    drop_missing_target: bool = False

    n_jobs: int | None = None
    verbose: bool | int = False

    _tasks: ClassVar[tuple[str, ...]]  # those of the models that it opens
    _params_type: ClassVar[type[TrainParams]] = TrainParams
    _absent: ClassVar[float] = 0.0  # what an entry that a sparse matrix leaves out stands for

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        validation: tuple[Data, ...] | None = None,
        callbacks: Sequence[Listener] | None = None,
    ) -> Self:
        """Fit a model to the table `X` [row, column] and the labels `y` [row] or [row, target].

        `validation` is `(X, y)` or `(X, y, sample_weight)`, and is used for early stopping. Each of
        the `callbacks` sees every round, and ends the fit by returning True. Dask frames or arrays
        are fitted on the cluster of the current `distributed.Client`.
        """
        return self._fit(Rows(X, y, sample_weight), Rows.of_tuple(validation), callbacks)

    def _fit(self, rows: Rows, held_out: Rows | None, callbacks: Sequence[Listener] | None) -> Self:
        on_cluster = partitioned.is_partitioned(rows.X)
        features = partitioned.header_of(rows.X) if on_cluster else rows.features()
        if features.n_rows == 1 and self.n_estimators is None:
            message = "X has 1 sample, so none can be held out. Add rows, or give n_estimators."
            raise GBDTError("needs_held_out_rows", message)
        names = features.names
        labels = (
            partitioned.distinct_labels(rows.y)
            if on_cluster
            else rows.labels(not get_tags(self).target_tags.multi_output)
        )
        roles = rows.roles(names, labels, held_out)
        given = self._given()
        options = self._train_options(task=self._task(labels), **roles)
        with listening((self.verbose or 0) > 0, callbacks or ()) as listener:
            if on_cluster:
                model = partitioned.train_on_cluster(rows, options, held_out, listener, given)
            else:
                backend = rows.backend(
                    features, labels, roles, held_out, self._absent, self._n_threads()
                )
                model = train(backend, options, listener=listener, extras=given)
        if features.n_unnamed and given.earlier:  # it was read by position, under those names
            names = list(model.schema.offered or (each.name for each in model.schema.columns))
        self._set_fitted_attributes(model, list(names), labels)
        if features.n_unnamed:
            del self.feature_names_in_
        warn(self._model.report.warnings)
        return self

    @by_partition
    def tree_contributions(self, X: Data) -> Floats:
        """Return what each tree adds to `base_value_`, as [row, round] or [row, output, round]."""
        parts = self._predict(X, contributions=True).contributions
        assert parts is not None
        return parts

    @by_partition
    def shap_values(self, X: Data) -> Floats:
        """Return what each column adds to `expected_value_`.

        The shape is [row, column], or [row, output, column] if there are several outputs. The
        columns are those of the fitted `X`, and one that the model left out has no effect.
        """
        model = self._fitted_model()
        forest = model.forest
        rows = self._reader.encode(X)
        if isinstance(rows.values, SparseRows):
            rows.values = rows.values.dense()  # as the answer is
        effects = np.zeros((len(rows.values), forest.n_outputs, self.n_features_in_))
        effects[:, :, self._reader.used] = explain.shap_values(
            forest, rows, self._n_threads(), model.background
        )
        return effects[:, 0] if forest.n_outputs == 1 else effects

    def explanation(self, X: Data) -> Any:
        """Return the SHAP values of `X` as a `shap.Explanation`, for that library's plots."""
        if find_spec("shap") is None:
            raise GBDTError(
                "missing_extra", "explanation needs shap. Install it with: pip install shap"
            )
        import shap

        effects, table = (
            self.shap_values(X),
            to_table(X.toarray() if issparse(X) else X, self._reader.names),
        )
        cells = [
            [None] * len(effects) if at is None else as_list(table.column(at))
            for at in table.locate(self._reader.names)
        ]
        data = np.array(cells, object).T
        with suppress(TypeError, ValueError):  # plots colour their points only by numbers
            data = data.astype(float)
        starts = np.full(effects.shape[:-1], self.expected_value_)
        return shap.Explanation(
            np.moveaxis(effects, -1, 1), starts, data, feature_names=self._reader.names
        )

    @property
    def expected_value_(self) -> float | Floats:
        """The raw score from which SHAP values start: one number, or an array [output]."""
        return _number_or_array(explain.expected_value(self._fitted_model().forest))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share [column] of the gain of all splits."""
        model, shares = self._fitted_model(), np.zeros(self.n_features_in_)
        shares[self._reader.used] = split_totals(model.forest, len(model.schema.columns))[2]
        return shares

    def save(
        self, path: str | PathLike[str], format: exchange.ExportFormat | None = None, **options: Any
    ) -> None:
        """Write the model to a file in `format`, or else in the format that its suffix names.

        The default is our own JSON, which `load` and the service read. It holds no training rows
        unless `with_rows=True` is among the `options`. Those of a SQL export are `dialect` and the
        like.
        """
        suffix = Path(path).suffix.lower().removeprefix(".")
        format = format or (suffix if suffix in exchange.WRITERS else "json")
        model = keywords.with_keywords(self._current_model(), self.get_params(), self._reader.names)
        Path(path).write_bytes(
            exchange.write_model(with_tree_model(self._whole_model, model), format, **options)
        )

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        format: exchange.ImportFormat = "json",
        *,
        feature_names: Sequence[str] | None = None,
        classes: Sequence[Any] | None = None,
        level_order: Mapping[str, Sequence[Any]] | None = None,
        offset: str | None = None,
        missing_values: Sequence[Any] | None = None,
    ) -> Self:
        """Return a fitted estimator from a model file of ours, of LightGBM's or of XGBoost's.

        The keywords supply what those two libraries' files leave out: the names of the columns,
        the classes, each category's levels in the order of their codes, the column that holds
        the `base_margin` or `init_score`, and the cells that mean missing.
        """
        labels = None if classes is None else np.asarray(classes).tolist()
        levels = {name: np.asarray(each).tolist() for name, each in (level_order or {}).items()}
        features = None if feature_names is None else list(feature_names)
        task = {} if format == "json" else cls._imported_task()
        missing = () if missing_values is None else np.atleast_1d(missing_values).tolist()
        names = Names(None, features, labels, levels, offset, **task)
        whole = _read(path, format, replace(names, missing_values=tuple(map(text_of, missing))))
        model = tree_model(whole)
        estimator = cls()
        if (found := model.schema.target.task) not in cls._tasks:
            other = next(k for k in Estimator.__subclasses__() if found in k._tasks).__name__
            raise GBDTError(
                "wrong_task", f"The file holds a {found} model. Open it with {other}.load."
            )
        given, known = keywords.keywords_of(model), estimator.get_params()
        estimator.set_params(**{key: value for key, value in given.items() if key in known})
        estimator._set_fitted_attributes(whole, keywords.columns_of(model), None)
        warn(model.report.warnings if format != "json" else ())
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as plain arrays, without its caches.

        Released pickles hold `_model` and `_reader` in this form, so it must stay readable.
        """
        state = dict(super().__getstate__())
        if "_model" in state:
            state.update(_model=to_stored(state.pop("_whole_model")), _reader=self._reader.names)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._set_model(from_stored(state["_model"]), state["_reader"])

    def __sklearn_clone__(self) -> Self:
        """Clone it as scikit-learn does, but keep the estimator that it continues from fitted."""
        earlier, bare = self.continue_from, copy(self)
        bare.continue_from = None
        cloned: Self = BaseEstimator.__sklearn_clone__(bare)
        cloned.continue_from = earlier
        return cloned

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = self.n_estimators is not None and not self.folds
        return tags

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        """Return the fields of `Names` that make another library's model one of this class's."""
        return {}

    def _given(self) -> Extras:
        """Return those of the parameters that options cannot hold."""
        source, earlier = self.continue_from, None
        if source is not None:
            is_fitted = hasattr(source, "_fitted_model")
            whole = source._fitted_whole_model() if is_fitted else _read(source, "json", None)  # type: ignore[union-attr]
            earlier = model_to_continue(whole)
        loss, metric = self.loss, self.metric
        return Extras(
            earlier, loss if callable(loss) else None, metric if callable(metric) else None
        )

    def _train_options(self, **more: Any) -> TrainOptions:
        """Return the options of training that the parameters stand for, together with `more`."""
        given = {key: value for key, value in vars(self).items() if value is not None}
        given = {key: value for key, value in given.items() if not callable(value)}
        given.pop("continue_from", None)
        for key in given.keys() & {"columns", "ignore", "quantiles", "missing_values", "series"}:
            given[key] = [given[key]] if np.isscalar(given[key]) else given[key]
        if isinstance(self.class_weight, Mapping):
            given["class_weight"] = {str(label): w for label, w in self.class_weight.items()}
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            given["random_state"] = int.from_bytes(self.random_state.bytes(4))
        options = {key: given[key] for key in TrainOptions.model_fields if key in given}
        params = {key: given[key] for key in self._params_type.model_fields if key in given}
        try:
            return TrainOptions(params=self._params_type(**params), **options | more)
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"{fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}."
            raise GBDTError("invalid_option", message) from None

    def _n_threads(self) -> int:
        """Return the threads that `n_jobs` asks for. As in joblib, -1 is all and -2 all but one."""
        if not self.n_jobs:
            return available_threads()
        return self.n_jobs if self.n_jobs > 0 else max(1, available_threads() + 1 + self.n_jobs)

    def _task(self, y: Array) -> str:
        """Return the task to train for, given the labels."""
        raise NotImplementedError

    def _set_fitted_attributes(self, whole: AnyModel, names: list[str], y: Array | None) -> None:
        """Keep a model. `names` are the columns of `X`, and `y` its labels if they are known."""
        self._set_model(whole, names)
        model = self._model
        self.n_features_in_ = len(names)
        self.feature_names_in_ = np.array(names, dtype=object)
        self.base_value_ = _number_or_array(model.forest.base.copy())
        self.n_rounds_ = model.forest.n_rounds
        self.chosen_ = model.report.chosen
        self.metrics_ = model.report.metrics
        self.history_ = model.report.history

    def _set_model(self, model: AnyModel, names: Sequence[str]) -> None:
        self._whole_model = model
        self._model = tree_model(model)
        self._reader = Reader(self._model, names, type(self).__name__, self._absent)

    def _fitted_model(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _fitted_whole_model(self) -> AnyModel:
        """Return the fitted model with all that it keeps beside its trees."""
        self._fitted_model()
        return self._whole_model

    def _current_model(self) -> Model:
        """Return the fitted model under those keywords that may change without a new fit."""
        return self._fitted_model()

    def _predict(self, X: Data, **options: Any) -> Prediction:
        model = self._fitted_model()
        return model.predict(self._reader.encode(X), n_threads=self._n_threads(), **options)


def _number_or_array(by_output: Floats) -> float | Floats:
    return float(by_output[0]) if len(by_output) == 1 else by_output


def _read(path: str | PathLike[str], format: str, names: Names | None) -> AnyModel:
    """Read a model file. A sparse matrix may have given it more columns than a table may have."""
    return exchange.read_model(Path(path).read_bytes(), format, names, Limits(max_columns=2**24))
