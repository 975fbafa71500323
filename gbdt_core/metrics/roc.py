"""ROC curves, and the metrics of how well scores put positive rows above negative ones."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets


class RocCurve(NamedTuple):
    """The weight of the positive and of the negative rows at each distinct score, lowest first."""

    scores: Floats
    positive: Floats
    negative: Floats

    @classmethod
    def of(cls, scores: Floats, positive: Floats, negative: Floats) -> Self:
        """Sort rows by their scores, and add up the weights of those that tie."""
        order = np.argsort(scores)
        ties = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
        sums = (np.add.reduceat(part[order], ties) for part in (positive, negative))
        return cls(scores[order[ties]], *sums)

    @classmethod
    def join(cls, partitions: Sequence[Self]) -> Self:
        """Return the curve of a table, given those of its partitions."""
        return cls.of(*np.hstack(partitions))

    def of_other_class(self) -> "RocCurve":
        """Return the curve in which the negative rows are the positive ones."""
        return RocCurve(-self.scores[::-1], self.negative[::-1], self.positive[::-1])

    def auc(self) -> float | None:
        """Return the chance that a positive row outscores a negative one. A tie counts half."""
        pairs = self.positive.sum() * self.negative.sum()
        beaten = np.cumsum(self.negative) - self.negative / 2
        return float((self.positive * beaten).sum() / pairs) if pairs else None

    def average_precision(self) -> float | None:
        """Return the mean, over the positive rows, of the precision at their score."""
        hits = self.positive[::-1].cumsum()
        misses = self.negative[::-1].cumsum()
        gained = (self.positive[::-1] * hits / (hits + misses)).sum()
        return float(gained / hits[-1]) if hits[-1] else None

    def ks(self) -> float | None:
        """Return the Kolmogorov-Smirnov distance between the two classes' scores."""
        positive = self.positive.cumsum()
        negative = self.negative.cumsum()
        if not (positive[-1] and negative[-1]):
            return None
        return float(np.abs(positive / positive[-1] - negative / negative[-1]).max())


class ClassCurves(NamedTuple):
    """The curve of each class against the rest. They may be made one by one, and read only once."""

    curves: Iterable[RocCurve]

    @classmethod
    def join(cls, partitions: Sequence[Self]) -> Self:
        """Return the curves of a table, given those of its partitions."""
        by_class = zip(*(partition.curves for partition in partitions), strict=True)
        return cls([RocCurve.join(curves) for curves in by_class])

    def mean_auc(self) -> float | None:
        """Return the mean AUC of the classes that have positives and negatives, if any has."""
        aucs = [auc for auc in map(RocCurve.auc, self.curves) if auc is not None]
        return float(np.mean(aucs)) if aucs else None


class OneAgainstRestAuc:
    """The exact mean AUC over classes, in memory that grows with the rows and not the classes.

    It is made from each row's probability of its true class. A second pass over the rows then
    ranks their other probabilities among those.
    """

    def __init__(self, targets: Targets, of_true_class: Floats, n_classes: int) -> None:
        classes = targets.labels.astype(np.int64)
        order = np.lexsort((of_true_class, classes))
        cuts = np.searchsorted(classes[order], np.arange(1, n_classes))
        self._positives = np.split(of_true_class[order], cuts)  # for each class, lowest first
        weights = np.split(targets.weights()[order], cuts)
        self._below = [np.append(0, of_class.cumsum()) for of_class in weights]
        self._lost = np.zeros(n_classes)  # the weight of the pairs in which the negative is higher
        self._negative = np.zeros(n_classes)

    def add(self, targets: Targets, probabilities: Floats) -> None:
        """Count some rows, with their probabilities [row, class], as other classes' negatives."""
        weights = targets.weights()
        for k, of_class in enumerate(probabilities.T):
            weight = np.where(targets.labels == k, 0.0, weights)
            lower = self._below[k][np.searchsorted(self._positives[k], of_class, "left")]
            no_higher = self._below[k][np.searchsorted(self._positives[k], of_class, "right")]
            self._lost[k] += (weight * (lower + no_higher)).sum() / 2  # a tie counts half
            self._negative[k] += weight.sum()

    def mean(self) -> float | None:
        """Return the mean over the classes that have positives and negatives, if any has."""
        pairs = self._negative * [below[-1] for below in self._below]
        if not pairs.any():
            return None
        return float(np.mean(1 - self._lost[pairs > 0] / pairs[pairs > 0]))
