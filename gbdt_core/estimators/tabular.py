"""What the estimators that answer for each row of an `X` share: fitting and explaining."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags

from gbdt_core.any_model.training import model_to_continue
from gbdt_core.backends.base import Backend
from gbdt_core.backends.local import LocalBackend
from gbdt_core.backends.sparse import SparseBackend
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Table
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.estimators import partitioned
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.base import Estimator, read_model_file
from gbdt_core.estimators.explanation import as_explanation
from gbdt_core.estimators.notices import warn
from gbdt_core.estimators.partitioned import by_partition
from gbdt_core.estimators.tables import Array, Data, to_sparse_table, to_table
from gbdt_core.metrics.validation import MetricFunction
from gbdt_core.model import Model, Prediction, explain
from gbdt_core.training import Extras, train
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class TabularEstimator(Estimator):
    """The base class of the estimators for every task but forecasts."""

    metric: str | MetricFunction | None = None
    continue_from: Estimator | str | PathLike[str] | None = None  # fitted, or a saved file
    folds: int | None = None
    gap: float | None = None
    effort: Literal["fast", "balanced", "best"] | None = None

    offset: str | None = None
    group: str | None = None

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
        data = FitArguments(X, y, sample_weight)
        return self._fit(data, FitArguments.of_validation(validation), callbacks)

    @by_partition
    def tree_contributions(self, X: Data) -> Floats:
        """Return what each tree adds to `base_value_`, as [row, round] or [row, output, round]."""
        contributions = self._predict(X, contributions=True).contributions
        assert contributions is not None
        return contributions

    @by_partition
    def shap_values(self, X: Data) -> Floats:
        """Return what each column adds to `expected_value_`.

        The shape is [row, column], or [row, output, column] if there are several outputs. The
        columns are those of the fitted `X`, and one that the model left out has no effect.
        """
        model = self._fitted_model()
        forest = model.forest
        used = self._reader.used
        rows = self._reader.encode(X)
        if isinstance(rows.values, SparseRows):  # the answer is dense, and no smaller
            rows.values = rows.values.dense()
        effects = np.zeros((len(rows.values), forest.n_outputs, self.n_features_in_))
        effects[:, :, used] = explain.shap_values(forest, rows, self._n_threads(), model.background)
        return effects[:, 0] if forest.n_outputs == 1 else effects

    def explanation(self, X: Data) -> Any:
        """Return the SHAP values of `X` as a `shap.Explanation`, for that library's plots."""
        return as_explanation(self.shap_values(X), self.expected_value_, X, self._reader.names)

    def __sklearn_clone__(self) -> Self:
        """Clone it as scikit-learn does, but keep the estimator that it continues from fitted."""
        bare = copy(self)
        bare.continue_from = None
        cloned: Self = BaseEstimator.__sklearn_clone__(bare)
        cloned.continue_from = self.continue_from
        return cloned

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _task(self, y: Array) -> str:
        """Return the task to train for, given the labels."""
        raise NotImplementedError

    def _fit(
        self,
        data: FitArguments,
        validation: FitArguments | None,
        callbacks: Sequence[Listener] | None,
    ) -> Self:
        """Train on one machine or on a cluster, and keep the model."""
        on_cluster = partitioned.is_partitioned(data.X)
        features, labels = self._features_and_labels(data)
        roles = data.roles(features.names, labels, validation)
        extras = self._extras()
        options = self._train_options(task=self._task(labels), **roles)
        with self._progress_listener(callbacks) as listener:
            if on_cluster:
                model = partitioned.train_on_cluster(data, validation, options, extras, listener)
            else:
                table = data.table(features, labels, roles)
                backend = self._backend(table, features.names, validation, roles)
                model = train(backend, options, listener=listener, extras=extras)

        names = features.names
        if features.n_unnamed and extras.earlier:  # X was read by position, under those names
            names = model.schema.offered or [column.name for column in model.schema.columns]
        self._set_fitted_attributes(model, list(names), labels)
        if features.n_unnamed:
            del self.feature_names_in_
        warn(model.report.warnings)
        return self

    def _features_and_labels(self, data: FitArguments) -> tuple[Table, Array]:
        """Return `X` and `y` or, for a cluster, the columns of `X` and the distinct labels."""
        if partitioned.is_partitioned(data.X):
            return partitioned.header_of(data.X), partitioned.distinct_labels(data.y)
        features = to_table(data.X)
        if features.n_rows == 1 and self.n_estimators is None:
            message = "X has 1 sample, so none can be held out. Add rows, or give n_estimators."
            raise GBDTError("needs_held_out_rows", message)
        return features, data.labels(warn=not get_tags(self).target_tags.multi_output)

    def _backend(
        self,
        table: Table,
        feature_names: Sequence[str],
        validation: FitArguments | None,
        roles: dict[str, Any],
    ) -> Backend:
        """Return the backend for one machine that holds the table and the validation rows."""
        # Automatic mode finds a better model in a dense table, so only a wide one stays sparse.
        is_plain = self.n_estimators is not None
        stays_sparse = table.sparse is not None and (is_plain or table.sparse.is_wide)
        validation_table = None
        if validation is not None:
            convert = to_sparse_table if stays_sparse else to_table
            features = convert(validation.X, feature_names, 0.0)
            validation_table = validation.table(features, validation.labels(), roles)
        backend_type = SparseBackend if stays_sparse else LocalBackend
        return backend_type(table, validation_table, self._n_threads())

    def _extras(self) -> Extras:
        metric = self.metric if callable(self.metric) else None
        return replace(super()._extras(), earlier=self._earlier_model(), metric=metric)

    def _earlier_model(self) -> Model | None:
        """Return the model that `continue_from` gives, if it is set."""
        source = self.continue_from
        if source is None:
            return None
        if isinstance(source, Estimator):
            return model_to_continue(source._fitted_whole_model())
        return model_to_continue(read_model_file(source))

    def _predict(self, X: Data, **options: Any) -> Prediction:
        model = self._fitted_model()
        return model.predict(self._reader.encode(X), n_threads=self._n_threads(), **options)
