"""What the regressor and the classifier share: their parameters, fitting, explaining and saving."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import ValidationError
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from tqdm import tqdm

from gbdt_core.backends.local import LocalBackend
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import available_threads
from gbdt_core.errors import GBDTError
from gbdt_core.estimators import keywords, partitioned
from gbdt_core.estimators.partitioned import by_partition
from gbdt_core.estimators.tables import (
    Array,
    Data,
    Reader,
    free_name,
    to_column,
    to_table,
    warn,
    with_outcomes,
)
from gbdt_core.model import Model, Prediction, explain
from gbdt_core.model.explain.effects import split_totals
from gbdt_core.model.formats import exchange
from gbdt_core.model.formats.importing import Names
from gbdt_core.model.formats.stored import from_stored, to_stored
from gbdt_core.params import Params
from gbdt_core.training import Progress, TrainOptions, TrainParams, train


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base class of both estimators.

    Its fields are the service's `params`, then its table options. None leaves the choice to
    training.
    """

    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: int | None = None
    l2_regularization: float | None = None
    subsample: float | None = None
    colsample: float | None = None
    max_bins: int | None = None
    init: Literal["mean", "zero"] | None = None
    early_stopping_rounds: int | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    monotone: Mapping[str, int] | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    quantiles: Sequence[float] | None = None
    huber_delta: float | None = None
    folds: int | None = None
    effort: Literal["fast", "balanced", "best"] | None = None
    derived: Literal["auto", "none"] | None = None
    time_limit: float | None = None
    loss: str | None = None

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
    missing_values: Sequence[Any] | None = None
    drop_missing_target: bool = False

    n_jobs: int | None = None
    verbose: bool | int = False

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        validation: tuple[Data, ...] | None = None,
    ) -> Self:
        """Fit a model to the table `X` [row, column] and the labels `y` [row].

        `validation` is `(X, y)` or `(X, y, sample_weight)`, and is used for early stopping. Dask
        frames or arrays are fitted on the cluster of the current `distributed.Client`.
        """
        if validation is not None and len(validation) not in (2, 3):
            message = "validation must be (X, y) or (X, y, sample_weight). Give one such tuple."
            raise GBDTError("invalid_option", message)
        on_cluster = partitioned.is_partitioned(X)
        features = partitioned.header_of(X) if on_cluster else to_table(X)
        names = features.names
        if features.n_rows == 1 and self.n_estimators is None:
            message = "X has 1 sample, so none can be held out. Add rows, or give n_estimators."
            raise GBDTError("needs_held_out_rows", message)
        is_series = not hasattr(y, "chunks")  # a Dask array's name is only its key
        target = free_name(str((is_series and getattr(y, "name", None)) or "target"), names)
        is_weighted = sample_weight is not None or len(validation or ()) > 2
        weight = free_name("weight", [target, *names]) if is_weighted else None
        labels = partitioned.distinct_labels(y) if on_cluster else to_column(y, warn=True)
        options = self._train_options(target=target, weight=weight, task=self._task(labels))
        with _progress_bar((self.verbose or 0) > 0) as show:
            if on_cluster:
                data = X, y, sample_weight
                model = partitioned.train_on_cluster(data, options, validation, show)
            else:
                table = with_outcomes(features, target, weight, labels, sample_weight)
                held_out = None
                if validation is not None:
                    X_held_out, *outcomes = validation
                    held_out = with_outcomes(to_table(X_held_out, names), target, weight, *outcomes)
                backend = LocalBackend(table, held_out, self._n_threads())
                model = train(backend, options, progress=show)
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
        forest, values = self._fitted_model().forest, self._reader.encode(X).values
        effects = np.zeros((len(values), forest.n_outputs, self.n_features_in_))
        effects[:, :, self._reader.used] = explain.shap_values(
            forest, values, self._n_threads(), len(self._reader.used)
        )
        return effects[:, 0] if forest.n_outputs == 1 else effects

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

    def save(self, path: str | PathLike[str], format: exchange.ExportFormat | None = None) -> None:
        """Write the model to a file in `format`, or else in the format that its suffix names.

        The default is our own JSON, which `load` and the service read.
        """
        suffix = Path(path).suffix.lower().removeprefix(".")
        format = format or (suffix if suffix in exchange.WRITERS else "json")
        model = keywords.with_keywords(self._current_model(), self.get_params(), self._reader.names)
        Path(path).write_bytes(exchange.write_model(model, format))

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
    ) -> Self:
        """Return a fitted estimator from a model file of ours, of LightGBM's or of XGBoost's.

        The keywords supply what those two libraries' files leave out: the names of the columns,
        the classes, each category's levels in the order of their codes, and the column that holds
        the `base_margin` or `init_score`.
        """
        labels = None if classes is None else np.asarray(classes).tolist()
        levels = {name: np.asarray(each).tolist() for name, each in (level_order or {}).items()}
        features = None if feature_names is None else list(feature_names)
        names = Names(None, features, labels, levels, offset)
        model, estimator = exchange.read_model(Path(path).read_bytes(), format, names), cls()
        schema = model.schema
        if is_classifier(estimator) != bool(schema.target.classes):
            other = "GBDTRegressor" if is_classifier(estimator) else "GBDTClassifier"
            message = f"The file holds a {schema.target.task} model. Open it with {other}.load."
            raise GBDTError("wrong_task", message)
        given, known = keywords.keywords_of(model), estimator.get_params()
        estimator.set_params(**{key: value for key, value in given.items() if key in known})
        estimator._set_fitted_attributes(model, keywords.columns_of(model), None)
        warn(model.report.warnings if format != "json" else ())
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as plain arrays, without its caches.

        Released pickles hold `_model` and `_reader` in this form, so it must stay readable.
        """
        state = dict(super().__getstate__())
        if "_model" in state:
            state.update(_model=to_stored(self._model), _reader=self._reader.names)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._set_model(from_stored(state["_model"]), state["_reader"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _train_options(self, **more: Any) -> TrainOptions:
        """Return the options of training that the parameters stand for, together with `more`."""
        given = {key: value for key, value in vars(self).items() if value is not None}
        for key in given.keys() & {"columns", "ignore", "quantiles", "missing_values"}:
            given[key] = [given[key]] if np.isscalar(given[key]) else given[key]
        if isinstance(self.class_weight, Mapping):
            given["class_weight"] = {str(label): w for label, w in self.class_weight.items()}
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            given["random_state"] = int.from_bytes(self.random_state.bytes(4))
        options = {key: given[key] for key in TrainOptions.model_fields if key in given}
        params = {key: given[key] for key in Params.model_fields if key in given}
        try:
            return TrainOptions(params=TrainParams(**params), **options, **more)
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

    def _set_fitted_attributes(self, model: Model, names: list[str], y: Array | None) -> None:
        """Keep a model. `names` are the columns of `X`, and `y` its labels if they are known."""
        self._set_model(model, names)
        self.n_features_in_ = len(names)
        self.feature_names_in_ = np.array(names, dtype=object)
        self.base_value_ = _number_or_array(model.forest.base.copy())
        self.n_rounds_ = model.forest.n_rounds
        self.chosen_ = model.report.chosen
        self.metrics_ = model.report.metrics
        self.history_ = model.report.history

    def _set_model(self, model: Model, names: Sequence[str]) -> None:
        self._model = model
        self._reader = Reader(model, names, type(self).__name__)

    def _fitted_model(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _current_model(self) -> Model:
        """Return the fitted model under those keywords that may change without a new fit."""
        return self._fitted_model()

    def _predict(self, X: Data, **options: Any) -> Prediction:
        model = self._fitted_model()
        return model.predict(self._reader.encode(X), n_threads=self._n_threads(), **options)


def _number_or_array(by_output: Floats) -> float | Floats:
    return float(by_output[0]) if len(by_output) == 1 else by_output


@contextmanager
def _progress_bar(is_wanted: bool) -> Iterator[Callable[[Progress], None] | None]:
    """Yield a callback that shows progress in a bar, or None if no bar is wanted."""
    if not is_wanted:
        yield None
        return
    layout = "{desc:<12} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=100, bar_format=layout) as bar:

        def show(progress: Progress) -> None:
            bar.set_description_str(progress.stage, refresh=False)
            bar.update(int(100 * progress.fraction) - bar.n)

        yield show
        bar.update(100 - bar.n)
