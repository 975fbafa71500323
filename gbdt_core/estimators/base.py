"""What the regressor and the classifier share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import column_or_1d
from tqdm import tqdm

from gbdt_core.backends.local import LocalBackend
from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.keywords import Keywords
from gbdt_core.estimators.partitioned import (
    by_partition,
    header_of,
    is_partitioned,
    some_labels,
    train_partitioned,
)
from gbdt_core.estimators.tables import (
    Array,
    Data,
    Reader,
    free_name,
    to_table,
    warn,
    with_outcomes,
)
from gbdt_core.model import Model, Prediction, explain
from gbdt_core.model.explain.effects import split_totals
from gbdt_core.model.formats.exchange import ExportFormat, ImportFormat, read_model, write_model
from gbdt_core.model.formats.foreign import Names
from gbdt_core.model.formats.stored import from_stored, to_stored
from gbdt_core.params import Params
from gbdt_core.training import Progress, train


class Estimator(Keywords):
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        validation: tuple[Data, ...] | None = None,
    ) -> Self:
        """`validation` is `(X, y)` or `(X, y, sample_weight)`. Early stopping watches it.

        Dask frames or arrays are fitted on the cluster of the current `distributed.Client`.
        """
        if validation is not None and len(validation) not in (2, 3):
            message = "validation must be (X, y) or (X, y, sample_weight). Give one such tuple."
            raise GBDTError("invalid_option", message)
        on_cluster = is_partitioned(X)
        features = header_of(X) if on_cluster else to_table(X)
        names = features.names
        if features.n_rows == 1 and self.n_estimators is None:
            message = "X has 1 sample, so none can be held out. Add rows, or give n_estimators."
            raise GBDTError("needs_held_out_rows", message)
        is_series = not hasattr(y, "chunks")  # a Dask array's name is only its key
        target = free_name(str((is_series and getattr(y, "name", None)) or "target"), names)
        is_weighted = sample_weight is not None or len(validation or ()) > 2
        weight = free_name("weight", [target, *names]) if is_weighted else None
        labels = some_labels(y) if on_cluster else column_or_1d(y, warn=True)
        options = self._options(target=target, weight=weight, task=self._task(labels))
        with _progress_bar(self.verbose) as show:
            if on_cluster:
                model = train_partitioned((X, y, sample_weight), options, validation, show)
            else:
                table = with_outcomes(features, target, weight, labels, sample_weight)
                held_out = None
                if validation is not None:
                    X_held_out, *outcomes = validation
                    held_out = with_outcomes(to_table(X_held_out, names), target, weight, *outcomes)
                model = train(
                    LocalBackend(table, held_out, self._n_threads()), options, progress=show
                )
        self._adopt(model, names, not features.n_unnamed, labels)
        warn(self._model.report.warnings)
        return self

    @by_partition
    def tree_contributions(self, X: Data) -> Floats:
        """What each tree adds to `base_value_`: [row, round] or [row, output, round]."""
        parts = self._answer(X, contributions=True).contributions
        assert parts is not None
        return parts

    @by_partition
    def shap_values(self, X: Data) -> Floats:
        """What each column adds to `expected_value_`: [row, column] or [row, output, column].

        The columns are those of the fitted `X`. One that the model left out has no effect.
        """
        forest, values = self._fitted().forest, self._reader.encode(X).values
        effects = np.zeros((len(values), forest.n_outputs, self.n_features_in_))
        effects[:, :, self._reader.used] = explain.shap_values(forest, values, self._n_threads())
        return effects[:, 0] if forest.n_outputs == 1 else effects

    @property
    def expected_value_(self) -> float | Floats:
        return _number_or_array(explain.expected_value(self._fitted().forest))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        model, shares = self._fitted(), np.zeros(self.n_features_in_)
        shares[self._reader.used] = split_totals(model.forest, len(model.schema.columns))[2]
        return shares

    def save(self, path: str | PathLike[str], format: ExportFormat | None = None) -> None:
        """Write our JSON, which `load` and the service read; or ONNX, if the name ends so."""
        format = format or ("onnx" if Path(path).suffix.lower() == ".onnx" else "json")
        Path(path).write_bytes(write_model(self._fitted(), format))

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        format: ImportFormat = "json",
        *,
        feature_names: Sequence[str] | None = None,
        classes: Sequence[Any] | None = None,
    ) -> Self:
        """Open a model of ours, of LightGBM's or of XGBoost's, ready to predict.

        `feature_names` and `classes` supply what those two libraries' files leave out.
        """
        labels = None if classes is None else np.asarray(classes).tolist()
        names = Names(None, None if feature_names is None else list(feature_names), labels)
        model, estimator = read_model(Path(path).read_bytes(), format, names), cls()
        schema = model.schema
        if is_classifier(estimator) != bool(schema.target.classes):
            other = "GBDTRegressor" if is_classifier(estimator) else "GBDTClassifier"
            message = f"The file holds a {schema.target.task} model. Open it with {other}.load."
            raise GBDTError("wrong_task", message)
        given = model.report.params.items()
        estimator.set_params(**{key: value for key, value in given if key in Params.model_fields})
        columns = list(schema.offered or (column.name for column in schema.columns))
        if schema.offset and schema.offset not in columns:
            columns.append(schema.offset)
        estimator._adopt(model, columns, True, None)
        warn(model.report.warnings if format != "json" else ())
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as plain arrays, without what it has cached."""
        state = dict(super().__getstate__())
        if "_model" in state:
            state.update(_model=to_stored(self._model), _reader=self._reader.names)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._attach(from_stored(state["_model"]), state["_reader"])

    def _task(self, y: Array) -> str:
        raise NotImplementedError

    def _adopt(self, model: Model, names: Sequence[str], named: bool, y: Array | None) -> None:
        self._attach(model, names)
        self.n_features_in_ = len(names)
        if named:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.base_value_ = _number_or_array(model.forest.base.copy())
        self.n_rounds_ = model.forest.n_rounds
        self.chosen_ = model.report.chosen
        self.metrics_ = model.report.metrics
        self.history_ = model.report.history

    def _attach(self, model: Model, names: Sequence[str]) -> None:
        self._model = model
        self._reader = Reader(model.schema, names, type(self).__name__)

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _answer(self, X: Data, **options: Any) -> Prediction:
        model = self._fitted()
        return model.predict(self._reader.encode(X), n_threads=self._n_threads(), **options)


def _number_or_array(by_output: Floats) -> float | Floats:
    return float(by_output[0]) if len(by_output) == 1 else by_output


@contextmanager
def _progress_bar(is_wanted: bool) -> Iterator[Callable[[Progress], None] | None]:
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
