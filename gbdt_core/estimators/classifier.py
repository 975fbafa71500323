"""The scikit-learn classifier. Released pickles name this module, so it must keep its path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import ClassifierMixin

from gbdt_core.any_model import AnyModel
from gbdt_core.compute.arrays import Floats
from gbdt_core.data.parse.levels import Levels
from gbdt_core.data.table.cells import is_blank, text_of
from gbdt_core.data.table.series import as_cells
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.partitioned import by_partition
from gbdt_core.estimators.tables import Array, Data
from gbdt_core.estimators.tabular import TabularEstimator
from gbdt_core.model import Model


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTClassifier(ClassifierMixin, TabularEstimator):  # type: ignore[misc]
    """Boosted trees that predict a class. `y` holds labels, or the probability of class 1.

    With `n_estimators` it boosts that many rounds. Without, it chooses every setting that was not
    given by cross-validation. `X` may hold numbers, text, dates and missing values.
    """

    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    positive_class: Any = None
    threshold: float | None = None
    holdout: Literal["auto", "random"] | None = None

    _tasks = ("binary", "multiclass", "multilabel")

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        return {"task": "binary"}

    @by_partition
    def predict(self, X: Data) -> Array:
        """Return the predicted class [row], as one of `classes_`, or the classes [row, target]."""
        positions = self._current_model().objective.predict(self._predict(X).raw)
        positions = positions.astype(np.int64)
        if positions.ndim == 1:
            return np.asarray(self._labels[positions])
        return np.asarray(self._labels[np.arange(positions.shape[1]), positions])

    @by_partition
    def predict_proba(self, X: Data) -> Floats:
        """Return the probabilities [row, class], in the order of `classes_`.

        For several targets, they are those of each one's positive class [row, target].
        """
        probabilities = self._predict(X).response
        return probabilities if self._order is None else probabilities[:, self._order]

    def _current_model(self) -> Model:
        model = self._fitted_model()
        fitted = model.objective.describe()["threshold"]
        if self.threshold == fitted or (self.threshold is None and fitted in (None, 0.5)):
            return model
        threshold = self._train_options().threshold or 0.5
        return replace(model, objective=model.objective.with_threshold(threshold))

    def _task(self, y: Array) -> str:
        if y.ndim == 2:
            return "multilabel"
        y = _without_gaps(y)
        if _holds_fractions(y):
            if (y < 0).any() or (y > 1).any():
                raise GBDTError(
                    "invalid_target",
                    "y is continuous. Give labels or probabilities, or use GBDTRegressor.",
                )
            return "binary"
        return "binary" if len(_distinct(y)) <= 2 else "multiclass"

    def _set_fitted_attributes(
        self, whole_model: AnyModel, names: list[str], y: Array | None
    ) -> None:
        super()._set_fitted_attributes(whole_model, names, y)
        if self._model.schema.target.parts:
            self._set_classes_of_several_targets(y)
        else:
            self._set_classes(y)

    def _set_classes(self, y: Array | None) -> None:
        """Set `classes_`, `_labels` in the model's order, and `_order`, which sorts those."""
        classes = self._model.schema.target.classes or ()
        has_labels = y is not None and not _holds_fractions(y)
        self._labels = _original_labels(y, classes) if has_labels else np.array(classes)
        # scikit-learn's scorers expect sorted classes, whatever order the model has them in.
        order = np.argsort(self._labels)
        is_sorted = (order == np.arange(len(order))).all()
        self._order = None if is_sorted else order
        self.classes_: Any = self._labels[order]

    def _set_classes_of_several_targets(self, y: Array | None) -> None:
        """Set `_labels` [target, class], and `classes_` to a list of each target's."""
        self._labels = np.array([part.classes for part in self._model.schema.target.parts], object)
        if y is not None and y.dtype != object:
            self._labels = self._labels.astype(y.dtype)
        self._order = None
        self.classes_ = list(self._labels)


def _without_gaps(y: Array) -> Array:
    return y[~is_blank(as_cells("y", y))]


def _holds_fractions(y: Array) -> bool:
    return y.dtype.kind == "f" and bool((np.floor(y) < y).any())


def _distinct(y: Array) -> Array:
    """Return the distinct labels.

    NumPy would sort Python objects, which is slow, and fails if their types are mixed.
    """
    return np.array(list(dict.fromkeys(y)), object) if y.dtype == object else np.unique(y)


def _original_labels(y: Any, classes: Sequence[Any]) -> Array:
    """Return the model's classes as they appear in `y`, such as 1.0 for 1, or " a" for "a"."""
    levels = Levels.of_classes(classes)
    # Of several spellings of a class, the model's own comes last, and so is kept.
    labels = sorted(_distinct(y), key=lambda label: text_of(label) in levels.by_text)
    spelt = {levels.position(text_of(label)): label for label in labels}
    return np.array([spelt[position] for position in range(len(classes))], y.dtype)
