"""Evaluators turn a model's raw scores [row, output] into the metrics and tables of its task.

An objective makes its evaluator, and hands it the functions that say what raw scores mean.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Target, Targets
from gbdt_core.metrics import classification, registry, regression, review
from gbdt_core.metrics.base import Metric, MetricSums, Predictions, measure
from gbdt_core.metrics.chunks import RawScores
from gbdt_core.metrics.classification import POSITIVE_CLASS, ClassPredictions
from gbdt_core.metrics.durations import SurvivalPredictions
from gbdt_core.metrics.means import RowValues
from gbdt_core.metrics.roc import OneAgainstRestAuc


class PairedLosses(NamedTuple):
    """Two models' losses [row] on the same rows, whose means give the named metric."""

    metric: str
    ours: Floats
    theirs: Floats


def actual_and_predicted(targets: Targets, predicted: Floats) -> dict[str, RowValues]:
    """Return the `row_values` of some `predicted` numbers [row]."""
    weights = targets.weights()
    return {
        "mean_actual": RowValues(targets.labels, weights),
        "mean_predicted": RowValues(predicted, weights),
    }


class Evaluator(ABC):
    """Measures the raw scores of the models of one objective."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The names of the metrics that are single numbers."""

    @property
    @abstractmethod
    def main_metric(self) -> str:
        """The name of the metric by which two models are compared."""

    @abstractmethod
    def metrics(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        """Return all the weighted metrics by name. One that is undefined is None."""

    def metrics_in_chunks(self, targets: Targets, scores: RawScores) -> dict[str, Any]:
        """Return `metrics`. With many outputs, only a chunk of the scores is held at once."""
        return self.metrics(targets, scores.whole)

    def review_tables(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        """Return, by name, the tables that a reviewer wants beside the metrics of unseen rows."""
        return {}

    def row_values(self, targets: Targets, scores: RawScores) -> dict[str, RowValues]:
        """Return, by name, the values whose means compare actual with predicted in any segment."""
        return {}

    def paired_losses(
        self, targets: Targets, raw: Floats, other: "Evaluator", other_raw: Floats
    ) -> PairedLosses | None:
        """Return two models' losses under a metric that suits both.

        Return None if the main metric is no mean of independent rows' losses.
        """
        return None


@dataclass(frozen=True, eq=False)
class OneTargetEvaluator(Evaluator):
    """Reports the registry's metrics for a task, and the objective's loss if it is none of them."""

    loss_name: str
    row_losses: Callable[[Targets, Floats], Floats]  # of targets and raw scores

    @property
    @abstractmethod
    def _task_metrics(self) -> Sequence[Metric]:
        """The metrics that the registry lists for the task."""

    @abstractmethod
    def _predictions(self, targets: Targets, raw: Floats) -> Predictions:
        """Return what the task's metrics read."""

    @property
    def _figures(self) -> list[Metric]:
        metrics = list(self._task_metrics)
        if all(metric.name != self.loss_name for metric in metrics):
            metrics.append(registry.loss_metric(self.loss_name))
        return metrics

    @property
    def _reported(self) -> list[Metric]:
        return self._figures

    @property
    def names(self) -> list[str]:
        return [metric.name for metric in self._figures]

    @property
    def main_metric(self) -> str:
        return self.loss_name

    def metrics(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        return measure(self._reported, self._with_losses(targets, raw))

    def partition_sums(self, targets: Targets, raw: Floats, table_mean: float) -> MetricSums:
        """Return the sums of one partition of a table, whose mean label is `table_mean`."""
        predictions = replace(self._with_losses(targets, raw), table_mean=table_mean)
        return MetricSums.of(self._reported, predictions)

    def metrics_from(self, partitions: Sequence[MetricSums]) -> dict[str, Any]:
        """Return the `metrics` of a table, given the sums of all its partitions."""
        return MetricSums.join(partitions).values(self._reported)

    def _with_losses(self, targets: Targets, raw: Floats) -> Predictions:
        losses = partial(self.row_losses, targets, raw)
        return replace(self._predictions(targets, raw), losses=losses)


@dataclass(frozen=True, eq=False)
class RegressionEvaluator(OneTargetEvaluator):
    """Measures predicted numbers."""

    predict: Callable[[Floats], Floats]  # gives the one number [row] whose errors are measured
    rows_are_independent: bool
    has_log_link: bool  # so that an offset is the logarithm of an exposure

    @property
    def _task_metrics(self) -> Sequence[Metric]:
        return registry.REGRESSION

    def _predictions(self, targets: Targets, raw: Floats) -> Predictions:
        return Predictions(targets, self.predict(raw))

    def review_tables(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        """If the numbers are so large that their sums overflow, there are no tables."""
        with np.errstate(all="ignore"):
            if self.has_log_link and targets.offset is not None:
                # Ordered by their expected counts, rows would be ranked largely by their exposure.
                raw = raw - targets.offset[:, None]
                targets = review.as_rates(targets, np.exp(targets.offset))
            predicted = self.predict(raw)
            sizes = targets.weights() * (np.abs(targets.labels) + np.abs(predicted))
            if not np.isfinite(sizes.sum() * len(sizes)):
                return {"gini": None, "lift": []}
        return {
            "gini": review.gini(targets, predicted),
            "lift": review.lift_of_numbers(targets, predicted),
        }

    def row_values(self, targets: Targets, scores: RawScores) -> dict[str, RowValues]:
        return actual_and_predicted(targets, self.predict(scores.whole))

    def paired_losses(
        self, targets: Targets, raw: Floats, other: Evaluator, other_raw: Floats
    ) -> PairedLosses | None:
        """Two models of one loss are compared by that loss, and any others by squared error."""
        if not (self.rows_are_independent and isinstance(other, RegressionEvaluator)):
            return None
        if self.loss_name == other.loss_name:
            ours = self.row_losses(targets, raw)
            return PairedLosses(self.loss_name, ours, self.row_losses(targets, other_raw))
        ours = regression.squared_error(self._predictions(targets, raw))
        theirs = regression.squared_error(other._predictions(targets, other_raw))
        return PairedLosses(registry.RMSE.name, ours, theirs)


@dataclass(frozen=True, eq=False)
class ClassificationEvaluator(OneTargetEvaluator):
    """Measures the probabilities of classes, and the decisions that follow from them."""

    target: Target
    probabilities: Callable[[Floats], Floats]  # gives [row, class]
    decide: Callable[[Floats], Ints]  # takes those, and gives the position [row] of a class
    threshold: float = 0.5  # by which `decide` goes, if there is one raw score

    @property
    def _classes(self) -> tuple[Any, ...]:
        return self.target.classes or ()

    @property
    def _positive(self) -> int:
        """Of two classes, the position of the one that precision and recall speak of."""
        return 0 if self.target.positive_class == self._classes[0] else 1

    @property
    def _task_metrics(self) -> Sequence[Metric]:
        return registry.TWO_CLASSES if len(self._classes) == 2 else registry.MANY_CLASSES

    @property
    def _reported(self) -> list[Metric]:
        reported = self._figures
        if len(self._classes) == 2:
            reported.append(Metric(POSITIVE_CLASS, formula=lambda: self._classes[self._positive]))
        return [*reported, registry.CONFUSION_MATRIX]

    def _predictions(self, targets: Targets, raw: Floats) -> ClassPredictions:
        probabilities = self.probabilities(raw)
        decided = self.decide(probabilities)
        return ClassPredictions(targets, probabilities, decided=decided, positive=self._positive)

    def metrics_in_chunks(self, targets: Targets, scores: RawScores) -> dict[str, Any]:
        if scores.is_one_chunk or len(self._classes) == 2:
            return self.metrics(targets, scores.whole)
        # The ROC curves would be as large as the scores, so the AUC takes a second pass.
        summed = [metric for metric in self._reported if metric is not registry.MEAN_AUC]
        sums = []
        of_true_class = []
        for chunk, raw in scores.chunks(targets):
            losses = partial(self.row_losses, chunk, raw)
            predictions = replace(self._predictions(chunk, raw), losses=losses)
            sums.append(MetricSums.of(summed, predictions))
            of_true_class.append(predictions.of_true_class)
        auc = OneAgainstRestAuc(targets, np.concatenate(of_true_class), len(self._classes))
        for chunk, raw in scores.chunks(targets):
            auc.add(chunk, self.probabilities(raw))
        values = MetricSums.join(sums).values(summed) | {registry.MEAN_AUC.name: auc.mean()}
        return {metric.name: values[metric.name] for metric in self._reported}

    def review_tables(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        """A model with one raw score has a threshold, and is reviewed by its positive class."""
        if raw.shape[1] > 1:
            return {}
        probabilities = self.probabilities(raw)
        of_last = probabilities[:, 1]
        is_last_positive = self._positive == 1

        def flags_at(threshold: float) -> Bools:
            return of_last > threshold if is_last_positive else of_last <= threshold

        positives = targets if is_last_positive else replace(targets, labels=1 - targets.labels)
        of_positive = probabilities[:, self._positive]
        return {
            "calibration": review.calibration(positives, of_positive),
            "lift": review.lift(positives, of_positive),
            "gini": review.gini(positives, of_positive),
            "thresholds": review.thresholds(positives, flags_at, self.threshold),
        }

    def row_values(self, targets: Targets, scores: RawScores) -> dict[str, RowValues]:
        """Of two classes, these speak of the positive one."""
        if len(self._classes) != 2:
            return {}
        predictions = self._predictions(targets, scores.whole)
        is_positive = targets.labels if self._positive == 1 else 1 - targets.labels
        is_selected = (predictions.decided == self._positive).astype(np.float64)
        weights = targets.weights()
        return {
            "mean_actual": RowValues(is_positive, weights, is_rate=True),
            "mean_predicted": RowValues(predictions.predicted[:, self._positive], weights),
            "selection_rate": RowValues(is_selected, weights, is_rate=True),
            "false_positive_rate": RowValues(
                is_selected, weights * (1 - is_positive), is_rate=True
            ),
            "false_negative_rate": RowValues(1 - is_selected, weights * is_positive, is_rate=True),
        }

    def paired_losses(
        self, targets: Targets, raw: Floats, other: Evaluator, other_raw: Floats
    ) -> PairedLosses | None:
        """Classifiers are compared by log loss, whatever they were trained with."""
        if not isinstance(other, ClassificationEvaluator):
            return None
        ours = classification.log_loss(self._predictions(targets, raw))
        theirs = classification.log_loss(other._predictions(targets, other_raw))
        return PairedLosses(registry.LOG_LOSS.name, ours, theirs)


class RankingEvaluator(OneTargetEvaluator):
    """Measures the order within each query, beside that of a random order."""

    @property
    def _task_metrics(self) -> Sequence[Metric]:
        return registry.RANKING

    def _predictions(self, targets: Targets, raw: Floats) -> Predictions:
        return Predictions(targets, raw[:, 0])

    def metrics(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        random_order = super().metrics(targets, np.zeros_like(raw))
        return super().metrics(targets, raw) | {"random_order": random_order}


@dataclass(frozen=True, eq=False)
class SurvivalEvaluator(OneTargetEvaluator):
    """Measures the risks of rows whose durations may be censored."""

    # Takes targets, raw scores and a time, and gives what `SurvivalPredictions.survival_at` does.
    survival_at: Callable[[Targets, Floats, float], Floats | None]

    @property
    def main_metric(self) -> str:
        return registry.CONCORDANCE.name

    @property
    def _task_metrics(self) -> Sequence[Metric]:
        return registry.SURVIVAL

    def _predictions(self, targets: Targets, raw: Floats) -> Predictions:
        survival_at = partial(self.survival_at, targets, raw)
        return SurvivalPredictions(targets, raw[:, 0], survival_at=survival_at)


@dataclass(frozen=True, eq=False)
class SeveralTargetsEvaluator(Evaluator):
    """Measures each of several targets alone, on the rows that have it."""

    parts: Mapping[str, Evaluator]  # by the name of the target, in the order of the outputs

    @property
    def names(self) -> list[str]:
        return next(iter(self.parts.values())).names

    @property
    def main_metric(self) -> str:
        return next(iter(self.parts.values())).main_metric

    def metrics(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        """Return each target's metrics under `by_target`, and beside them their means."""
        parts = list(self.parts.items())
        by_target = {}
        for output, rows, of_part in targets.by_part():
            name, evaluator = parts[output]
            by_target[name] = evaluator.metrics(of_part, raw[rows, output : output + 1])
        means = {}
        for name in self.names:
            known = [metrics[name] for metrics in by_target.values() if metrics[name] is not None]
            means[name] = float(np.mean(known)) if known else None
        return means | {"by_target": by_target}
