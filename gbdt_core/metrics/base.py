"""What a metric is, and how it is computed: for a whole table, or from the sums of its parts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import block_sums, block_weights, compress_sums, totals
from gbdt_core.data import Targets

# Takes `Predictions`, and gives a number [row], or several [part, row] that are to be added up.
Term = Callable[[Any], Floats]
# Takes `Predictions`, and gives what no mean can express, such as a ROC curve. A cluster can
# compute it if the result's class has a method `join`, which merges those of several partitions.
Summary = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Predictions:
    """Labelled rows with what a model says of them. A task that knows more has a subclass."""

    targets: Targets
    predicted: Floats  # numbers or scores [row], or probabilities [row, class]
    losses: Callable[[], Floats] | None = None  # computes the loss [row] that was trained on
    # If these rows are one partition of a table, this is the mean label of the whole table.
    table_mean: float | None = None

    @property
    def is_partition(self) -> bool:
        """Whether the sums of these rows will be joined with those of other rows."""
        return self.table_mean is not None


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Metric:
    """A figure of a model's quality.

    `formula` takes the weighted mean over the rows of each of the `terms`, and then the `summary`
    if there is one. It returns the figure, or None where that is undefined.
    """

    name: str
    terms: Sequence[Term] = ()
    summary: Summary | None = None
    formula: Callable[..., Any] = _unchanged
    greater_is_better: bool = False


@dataclass(frozen=True)
class MetricSums:
    """All that some metrics need to know of some rows. What they share is computed only once."""

    terms: tuple[Term, ...]
    sums: Floats  # [block, column]: the weight, and then the weighted sum of each term
    summaries: dict[Summary, Any]

    @classmethod
    def of(cls, metrics: Sequence[Metric], predictions: Predictions) -> Self:
        """Add up the terms of the metrics over some rows, and compute their summaries."""
        targets = predictions.targets
        terms = tuple(dict.fromkeys(term for metric in metrics for term in metric.terms))
        columns = [block_weights(len(targets), targets.weight)]
        with np.errstate(over="ignore"):
            for term in terms:
                parts = np.atleast_2d(term(predictions))
                columns.append(np.sum([block_sums(part, targets.weight) for part in parts], axis=0))
        needed = dict.fromkeys(metric.summary for metric in metrics if metric.summary)
        summaries = {summary: summary(predictions) for summary in needed}
        return cls(terms, compress_sums(np.column_stack(columns)), summaries)

    @classmethod
    def join(cls, partitions: Sequence[Self]) -> Self:
        """Return the sums of a table, given those of its partitions."""
        first = partitions[0]
        summaries = {
            summary: type(example).join([part.summaries[summary] for part in partitions])
            for summary, example in first.summaries.items()
        }
        return cls(first.terms, np.vstack([part.sums for part in partitions]), summaries)

    def values(self, metrics: Sequence[Metric]) -> dict[str, Any]:
        """Return each metric by its name. One that is infinite or undefined is None."""
        weight, *sums = totals(self.sums)
        means = {term: total / weight for term, total in zip(self.terms, sums, strict=True)}
        values = {}
        for metric in metrics:
            arguments = [means[term] for term in metric.terms]
            if metric.summary:
                arguments.append(self.summaries[metric.summary])
            values[metric.name] = _finite_or_none(metric.formula(*arguments))
        return values


def measure(metrics: Sequence[Metric], predictions: Predictions) -> dict[str, Any]:
    """Return each metric of a whole table by its name."""
    return MetricSums.of(metrics, predictions).values(metrics)


def training_loss(predictions: Predictions) -> Floats:
    """Return each row's loss under the objective that the model was trained with."""
    assert predictions.losses is not None
    return predictions.losses()


def _finite_or_none(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
