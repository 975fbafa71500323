"""What all estimators share: the keywords of every task, the fitted model, saving and loading.

*Keywords* are the arguments of an estimator's constructor, which scikit-learn calls its params.
Here, *params* are only those of them that set the boosting, and the rest are *options*.

A fitted estimator holds `_whole_model`, which is what training returned, and `_model`, the trees
within it. The two differ for a forecast, which also keeps the history of its series.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ValidationError
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from gbdt_core.any_model import AnyModel, exchange, tree_model, with_tree_model
from gbdt_core.any_model.stored import from_stored, to_stored
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import available_threads
from gbdt_core.data.table.cells import text_of
from gbdt_core.errors import GBDTError
from gbdt_core.estimators import keywords
from gbdt_core.estimators.chosen import ChosenKeywords
from gbdt_core.estimators.notices import warn
from gbdt_core.estimators.progress import progress_listener
from gbdt_core.estimators.reader import Reader
from gbdt_core.estimators.tables import Array
from gbdt_core.limits import Limits
from gbdt_core.model import Model, explain
from gbdt_core.model.formats.importing import Names
from gbdt_core.objectives.custom import LossFunction
from gbdt_core.training import Extras, TrainOptions, TrainParams
from gbdt_core.training.progress import Listener

# These keywords take a list, or one value in its place.
_LIST_KEYWORDS = (
    "columns",
    "ignore",
    "quantiles",
    "missing_values",
    "series",
    "targets",
    "known_ahead",
)
# A sparse matrix may have given a model more columns than a table may have.
_FILE_LIMITS = Limits(max_columns=2**24)


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base class of the estimators.

    Its fields are the params and then the table options that every task takes. A subclass adds
    those that `gbdt_core.capabilities` lists for its own tasks. None leaves the choice to training.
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
    split_search: str | None = None
    init: Literal["mean", "zero"] | None = None
    early_stopping_rounds: int | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    monotone: Mapping[str, int] | None = None
    interactions: Literal["none"] | Sequence[Sequence[str]] | None = None
    derived: Literal["auto", "none"] | None = None
    time_limit: float | None = None
    loss: str | LossFunction | None = None

    columns: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    types: Mapping[str, str] | None = None
    level_order: Mapping[str, Sequence[Any]] | None = None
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

    _tasks: ClassVar[tuple[str, ...]] = ()  # those that it fits, and whose models it opens

    @property
    def chosen_(self) -> ChosenKeywords:
        """What training chose for the keywords that were left out."""
        return ChosenKeywords(self._fitted_model().report.chosen, self.get_params(deep=False))

    @property
    def expected_value_(self) -> float | Floats:
        """The raw score from which SHAP values start: one number, or an array [output]."""
        return _number_or_array(explain.expected_value(self._fitted_model().forest))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share [column] of the gain of all splits."""
        model = self._fitted_model()
        _, _, shares_of_used = explain.split_totals(model.forest, len(model.schema.columns))
        shares = np.zeros(self.n_features_in_)
        shares[self._reader.used] = shares_of_used
        return shares

    def save(
        self, path: str | PathLike[str], format: exchange.ExportFormat | None = None, **options: Any
    ) -> None:
        """Write the model to a file in `format`, or else in the format that its suffix names.

        The default is our own JSON, which `load` and the service read. It holds no training rows
        unless `with_rows=True` is among the `options`. The other `options` are those of the format,
        such as `dialect` for SQL.
        """
        suffix = Path(path).suffix.lower().removeprefix(".")
        format = format or (suffix if suffix in exchange.WRITERS else "json")
        trees = keywords.with_keywords(self._current_model(), self.get_params(), self._reader.names)
        model = with_tree_model(self._whole_model, trees)
        Path(path).write_bytes(exchange.write_model(model, format, **options))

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
        features = None if feature_names is None else list(feature_names)
        labels = None if classes is None else np.asarray(classes).tolist()
        orders = {name: np.asarray(order).tolist() for name, order in (level_order or {}).items()}
        task = {} if format == "json" else cls._imported_task()
        names = Names(None, features, labels, orders, offset, **task)
        if missing_values is not None:
            cells = np.atleast_1d(missing_values).tolist()
            names = replace(names, missing_values=tuple(map(text_of, cells)))
        whole_model = read_model_file(path, format, names)
        model = tree_model(whole_model)
        cls._check_task(model.schema.target.task)

        estimator = cls()
        stored = keywords.keywords_of(model)
        accepted = {name: stored[name] for name in estimator.get_params() if name in stored}
        estimator.set_params(**accepted)
        estimator._set_fitted_attributes(whole_model, keywords.columns_of(model), None)
        if format != "json":
            warn(model.report.warnings)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as plain arrays, without its caches.

        Released pickles hold `_model` and `_reader` in this form, so it must stay readable.
        """
        state = dict(super().__getstate__())
        if "_model" in state:
            state["_model"] = to_stored(state.pop("_whole_model"))
            state["_reader"] = self._reader.names
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._set_model(from_stored(state["_model"]), state["_reader"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        """Return the fields of `Names` that make another library's model one of this class's."""
        return {}

    @classmethod
    def _check_task(cls, task: str) -> None:
        """Refuse to load a model of another class's task, and name that class."""
        if task not in cls._tasks:
            owner = next(other for other in _descendants(Estimator) if task in other._tasks)
            message = f"The file holds a {task} model. Open it with {owner.__name__}.load."
            raise GBDTError("wrong_task", message)

    def _extras(self) -> Extras:
        """Return the keywords that `TrainOptions` cannot hold, such as a custom loss function."""
        return Extras(loss=self.loss if callable(self.loss) else None)

    def _train_options(self, **overrides: Any) -> TrainOptions:
        """Return the options of a training that the keywords and the `overrides` stand for."""
        given = self._json_keywords()
        options = {name: given[name] for name in TrainOptions.model_fields if name in given}
        params = {name: given[name] for name in TrainParams.model_fields if name in given}
        try:
            return TrainOptions(params=TrainParams(**params), **(options | overrides))
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"{fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}."
            raise GBDTError("invalid_option", message) from None

    def _json_keywords(self) -> dict[str, Any]:
        """Return the keywords that are set, in the types of JSON. The rest are in `_extras`."""
        given = {
            name: value
            for name, value in vars(self).items()
            if value is not None and not callable(value) and name != "continue_from"
        }
        for name in _LIST_KEYWORDS:
            if np.isscalar(given.get(name)):
                given[name] = [given[name]]
        if isinstance(weights := given.get("class_weight"), Mapping):
            given["class_weight"] = {str(label): weight for label, weight in weights.items()}
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            given["random_state"] = int.from_bytes(self.random_state.bytes(4))
        return given

    def _progress_listener(
        self, callbacks: Sequence[Listener] | None
    ) -> AbstractContextManager[Listener | None]:
        """Return the context of one fit, which gives the listener for `verbose` and `callbacks`."""
        return progress_listener((self.verbose or 0) > 0, callbacks or ())

    def _n_threads(self) -> int:
        """Return the threads that `n_jobs` asks for. As in joblib, -1 is all and -2 all but one."""
        if not self.n_jobs:
            return available_threads()
        return self.n_jobs if self.n_jobs > 0 else max(1, available_threads() + 1 + self.n_jobs)

    def _set_fitted_attributes(
        self, whole_model: AnyModel, names: list[str], y: Array | None
    ) -> None:
        """Keep a model. `names` are the columns of `X`, and `y` its labels if they are known."""
        self._set_model(whole_model, names)
        model = self._model
        self.n_features_in_ = len(names)
        self.feature_names_in_ = np.array(names, dtype=object)
        self.base_value_ = _number_or_array(model.forest.base.copy())
        self.n_rounds_ = model.forest.n_rounds
        self.metrics_ = model.report.metrics
        self.history_ = model.report.history

    def _set_model(self, model: AnyModel, names: Sequence[str]) -> None:
        self._whole_model = model
        self._model = tree_model(model)
        self._reader = Reader(self._model, names, type(self).__name__)

    def _fitted_model(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _fitted_whole_model(self) -> AnyModel:
        """Return the fitted model with all that it keeps beside its trees."""
        self._fitted_model()
        return self._whole_model

    def _current_model(self) -> Model:
        """Return the fitted model, updated for any keywords that were set after the fit.

        A subclass overrides this if it has a keyword that needs no new fit, such as `threshold`.
        """
        return self._fitted_model()


def read_model_file(
    path: str | PathLike[str], format: str = "json", names: Names | None = None
) -> AnyModel:
    """Return the model in a file. `names` supply what another library's file leaves out."""
    return exchange.read_model(Path(path).read_bytes(), format, names, _FILE_LIMITS)


def _descendants(cls: type[Estimator]) -> Iterator[type[Estimator]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _descendants(subclass)


def _number_or_array(by_output: Floats) -> float | Floats:
    return float(by_output[0]) if len(by_output) == 1 else by_output
