"""Measure a library's predictions by the metrics of `gbdt_core.metrics`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_core.compat.callbacks import Result
from gbdt_core.compat.losses import require_labels
from gbdt_core.compat.refusals import unsupported
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.metrics.base import Metric, Predictions, measure
from gbdt_core.metrics.classification import ClassPredictions

# Puts targets and predictions [row] or [row, output] in the form that a metric takes. It gives
# None if they do not suit that metric.
Form = Callable[[Targets, Floats], Predictions | None]


class NamedMetric(NamedTuple):
    """A metric under a library's name for it."""

    name: str
    metric: Metric
    form: Form


def evaluate(
    set_name: str, metrics: Sequence[NamedMetric], targets: Targets, predicted: Floats
) -> list[Result]:
    """Return each metric of one set of rows. One that is undefined there is NaN."""
    values: dict[str, float | None] = {}
    for form in dict.fromkeys(each.form for each in metrics):
        of_form = [replace(each.metric, name=each.name) for each in metrics if each.form is form]
        predictions = form(targets, predicted)
        if predictions is None:
            remedy = f"It does not suit this objective, or the rows of {set_name}. Choose another."
            raise unsupported("metric", of_form[0].name, remedy)
        with np.errstate(all="ignore"):
            values |= measure(of_form, predictions)
    results = []
    for name, metric, _ in metrics:
        measured = values[name]
        value = np.nan if measured is None else float(measured)
        results.append(Result(set_name, name, value, metric.greater_is_better))
    return results


def as_numbers(targets: Targets, predicted: Floats) -> Predictions:
    """Give one number for a row. If a row has several, each counts as a row of its own."""
    if predicted.ndim == 1:
        return Predictions(targets, predicted)
    labels = np.broadcast_to(targets.labels.reshape(len(targets), -1), predicted.shape)
    weight = None if targets.weight is None else targets.weight.repeat(predicted.shape[1])
    return Predictions(Targets(labels.ravel(), weight), predicted.ravel())


def as_two_classes(
    targets: Targets, predicted: Floats, threshold: float = 0.5
) -> Predictions | None:
    """Give the probabilities of two classes, of which the labels hold the last one's."""
    if predicted.shape != targets.labels.shape:
        return None
    flat = as_numbers(targets, predicted)
    probabilities = np.column_stack([1 - flat.predicted, flat.predicted])
    decided = (flat.predicted > threshold).astype(np.int64)
    return ClassPredictions(flat.targets, probabilities, decided=decided, positive=1)


def as_classes(targets: Targets, predicted: Floats) -> Predictions | None:
    """Give the probabilities of the classes whose positions the labels are."""
    if predicted.ndim != 2 or targets.labels.ndim != 1:
        return None
    n_classes = predicted.shape[1]
    is_class = np.isin(targets.labels, np.arange(n_classes))
    require_labels(is_class, f"whole numbers from 0 to {n_classes - 1} in every set")
    return ClassPredictions(targets, predicted, decided=predicted.argmax(axis=1), positive=1)


def as_queries(targets: Targets, predicted: Floats) -> Predictions | None:
    """Give scores that put the rows of each query in order."""
    is_ranking = targets.group is not None and predicted.ndim == 1
    return Predictions(targets, predicted) if is_ranking else None
