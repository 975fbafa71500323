"""Sums over rows, from which base values and metrics follow.

The sums of a table's partitions join to those of the whole, so no machine needs all the rows.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import BLOCK, block_sums, block_weights, compress_sums, totals
from gbdt_core.data import Targets


@dataclass(frozen=True)
class LabelSums:
    """The weighted sum of the labels, or the weight of each class, with the labels' range."""

    sums: Floats  # [block, column]: the weight, then the weighted labels or each class's weight
    low: float
    high: float

    @classmethod
    def of(cls, targets: Targets, n_classes: int = 1) -> Self:
        """Sum the labels or, with several classes, the weight of each."""
        labels, weight = targets.labels, targets.weight
        weights = block_weights(len(labels), weight)
        if n_classes == 1:
            sums = block_sums(labels, weight)
        else:
            cells = np.arange(len(labels)) // BLOCK * n_classes + labels.astype(np.int64)
            by_class = np.bincount(cells, weight, len(weights) * n_classes)
            sums = by_class.reshape(-1, n_classes).astype(np.float64)
        return cls(compress_sums(np.column_stack([weights, sums])), labels.min(), labels.max())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Add up the sums of partitions. The result is exact if they were cut between blocks."""
        sums = np.vstack([part.sums for part in parts])
        return cls(sums, min(part.low for part in parts), max(part.high for part in parts))

    @property
    def shares(self) -> Floats:
        """Each class's share of the weight."""
        weight, *sums = totals(self.sums)
        return np.asarray(np.array(sums) / weight)

    @property
    def mean(self) -> float:
        """The mean label. It is kept within range, so that a constant gives exactly itself."""
        return float(min(max(self.shares[0], self.low), self.high))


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

    def auc(self) -> float | None:
        """Return the chance that a positive row outscores a negative one. A tie counts half."""
        pairs = self.positive.sum() * self.negative.sum()
        beaten = np.cumsum(self.negative) - self.negative / 2
        return float((self.positive * beaten).sum() / pairs) if pairs else None

    def average_precision(self) -> float | None:
        """Return the mean, over the positive rows, of the precision at their score."""
        hits, misses = self.positive[::-1].cumsum(), self.negative[::-1].cumsum()
        gained = (self.positive[::-1] * hits / (hits + misses)).sum()
        return float(gained / hits[-1]) if hits[-1] else None

    def ks(self) -> float | None:
        """Return the Kolmogorov-Smirnov distance between the two classes' scores."""
        a, b = self.positive.cumsum(), self.negative.cumsum()
        return float(np.abs(a / a[-1] - b / b[-1]).max()) if a[-1] and b[-1] else None


@dataclass(frozen=True)
class MetricSums:
    """The sums behind an objective's metrics."""

    names: tuple[str, ...]
    sums: Floats  # [block, column]: the weight, then the weighted sum of each name's terms
    confusion: Ints | Floats | None = None  # [actual class, predicted class]: rows, or their weight
    curves: Iterable[RocCurve] = ()

    @classmethod
    def of(cls, targets: Targets, sums: Mapping[str, Floats]) -> Self:
        """Gather the weighted sums [block] of each named term."""
        weights = block_weights(len(targets), targets.weight)
        return cls(tuple(sums), compress_sums(np.column_stack([weights, *sums.values()])))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Add up the sums of partitions."""
        confusions = [part.confusion for part in parts if part.confusion is not None]
        by_class = zip(*(part.curves for part in parts), strict=True)
        return cls(
            parts[0].names,
            np.vstack([part.sums for part in parts]),
            np.sum(confusions, axis=0) if confusions else None,
            [RocCurve.of(*np.hstack(curves)) for curves in by_class],
        )

    def means(self) -> dict[str, Any]:
        """Return the weighted mean of each name's terms."""
        weight, *sums = totals(self.sums)
        return {name: total / weight for name, total in zip(self.names, sums, strict=True)}


def finite_or_none(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each metric that is infinite or undefined with None."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in metrics.items()
    }
