"""The terms and summaries from which the metrics of classifiers follow.

A label is the position of a row's class. Of two classes, it may be the last one's probability.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.metrics.base import Predictions
from gbdt_core.metrics.roc import ClassCurves, RocCurve

POSITIVE_CLASS = "positive_class"  # its name among the metrics, where it is a label and no figure

_MIN_PROBABILITY = 1e-15  # the metrics take any lower probability for this one
_MAX_CONFUSION_CLASSES = 100
_STEPS_PER_UNIT = 1024  # a partition rounds its log odds to these, so that its ROC curve is small


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPredictions(Predictions):
    """Probabilities [row, class], with the class that the model decides on."""

    decided: Ints  # [row]
    positive: int  # of two classes, the position of the one that precision and recall speak of

    @property
    def n_classes(self) -> int:
        """How many classes the model has."""
        return int(self.predicted.shape[1])

    @property
    def actual(self) -> Ints:
        """The position [row] of the true class, or of the likelier one for a probability."""
        return np.asarray(np.rint(self.targets.labels), np.int64)

    @property
    def of_true_class(self) -> Floats:
        """The probability [row] that was given to the true class."""
        return self.predicted[np.arange(len(self.predicted)), self.actual]


class Confusion(NamedTuple):
    """The number, or the weight, of the rows of each [actual class, predicted class]."""

    counts: Ints | Floats | None  # None if there are too many classes

    @classmethod
    def join(cls, partitions: Sequence[Self]) -> Self:
        """Return the counts of a table, given those of its partitions."""
        counts = [partition.counts for partition in partitions if partition.counts is not None]
        return cls(np.sum(counts, axis=0) if counts else None)

    def as_lists(self) -> Any:
        """Return the counts as a report holds them."""
        return None if self.counts is None else self.counts.tolist()


def log_loss(predictions: ClassPredictions) -> Floats:
    """Return each row's negative log-likelihood."""
    if predictions.n_classes > 2:
        return -_floored_log(predictions.of_true_class)
    labels = predictions.targets.labels
    of_first, of_last = predictions.predicted.T
    losses: Floats = np.zeros(len(labels))
    losses -= (1 - labels) * _floored_log(of_first)
    losses -= labels * _floored_log(of_last)
    return losses


def is_correct(predictions: ClassPredictions) -> Floats:
    """Return 1 for each row whose class the model gets right, and 0 for the others."""
    return np.asarray(predictions.actual == predictions.decided, float)


def squared_errors(predictions: ClassPredictions) -> Floats:
    """Return the probabilities' squared errors [class, row]. Of two classes, the last counts."""
    labels = predictions.targets.labels
    if predictions.n_classes == 2:
        return (predictions.predicted[:, 1] - labels) ** 2
    errors = predictions.predicted.T.copy()
    errors[predictions.actual, np.arange(len(labels))] -= 1
    errors **= 2
    return errors


def confusion(predictions: ClassPredictions) -> Confusion:
    """Count the rows by their actual and their predicted class."""
    n_classes = predictions.n_classes
    if n_classes > _MAX_CONFUSION_CLASSES:
        return Confusion(None)
    cells = predictions.actual * n_classes + predictions.decided
    counts = np.bincount(cells, predictions.targets.weight, n_classes**2)
    return Confusion(counts.reshape(n_classes, n_classes))


def roc_curve(predictions: ClassPredictions) -> RocCurve:
    """Return the curve of the positive one of two classes."""
    of_last = _curve(predictions, 1, predictions.targets.labels)
    return of_last if predictions.positive == 1 else of_last.of_other_class()


def class_curves(predictions: ClassPredictions) -> ClassCurves:
    """Return the curve of each class against the rest."""
    labels = predictions.targets.labels
    curves = (
        _curve(predictions, k, (labels == k).astype(float)) for k in range(predictions.n_classes)
    )
    # A whole table's curves are as long as the table, so they are made one at a time.
    return ClassCurves(list(curves) if predictions.is_partition else curves)


def _curve(predictions: ClassPredictions, position: int, truth: Floats) -> RocCurve:
    """Return the curve of the class at a position. `truth` [row] is 1 for the rows that have it."""
    scores = predictions.predicted[:, position]
    if predictions.is_partition:
        probabilities = scores.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        scores = np.rint(np.log(probabilities / (1 - probabilities)) * _STEPS_PER_UNIT)
    weight = 1.0 if predictions.targets.weight is None else predictions.targets.weight
    return RocCurve.of(scores, truth * weight, (1 - truth) * weight)


def _floored_log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, _MIN_PROBABILITY))
