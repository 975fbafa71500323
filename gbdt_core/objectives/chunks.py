"""Raw scores that are computed chunk by chunk, since rows times classes may not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Targets

CHUNK_SCORES = 2**21


@dataclass(frozen=True, eq=False)
class RawScores:
    """A model's raw scores [row, output] for a table, computed when they are asked for."""

    compute: Callable[[Ints | slice], Floats]  # gives the scores of the rows at these positions
    n_rows: int
    n_outputs: int

    @property
    def is_one_chunk(self) -> bool:
        """Whether all the scores may be held at once, as one for each row always may."""
        return self.n_outputs == 1 or self.n_rows * self.n_outputs <= CHUNK_SCORES

    @cached_property
    def whole(self) -> Floats:
        """All the scores [row, output], which are then kept."""
        return self.compute(slice(None))

    def chunks(self, targets: Targets) -> Iterator[tuple[Targets, Floats]]:
        """Yield the targets and the scores [row, output] of each chunk of rows, in order."""
        if self.is_one_chunk:
            yield targets, self.whole
            return
        step = max(1, CHUNK_SCORES // self.n_outputs)
        for start in range(0, self.n_rows, step):
            rows = np.arange(start, min(start + step, self.n_rows))
            yield targets.take(rows), self.compute(rows)

    def take(self, rows: Ints) -> "RawScores":
        """Return the scores of the rows at these positions."""
        compute = self.whole.__getitem__ if self.is_one_chunk else self.compute
        return RawScores(lambda part: compute(rows[part]), len(rows), self.n_outputs)


class OneAgainstRestAuc:
    """The exact mean AUC over classes, in memory that grows with the rows and not the classes.

    It is made from each row's probability of its own class. A second pass over the rows then
    ranks their other probabilities among those.
    """

    def __init__(self, targets: Targets, own: Floats, n_classes: int) -> None:
        classes, weight = targets.labels.astype(np.int64), targets.weights()
        order = np.lexsort((own, classes))
        cuts = np.searchsorted(classes[order], np.arange(1, n_classes))
        self._positives = np.split(own[order], cuts)  # for each class, lowest first
        self._below = [np.append(0, each.cumsum()) for each in np.split(weight[order], cuts)]
        self._lost = np.zeros(n_classes)  # the weight of the pairs in which the negative is higher
        self._negative = np.zeros(n_classes)

    def add(self, targets: Targets, probabilities: Floats) -> None:
        """Count some rows, with their probabilities [row, class], as other classes' negatives."""
        weights = targets.weights()
        for k, shares in enumerate(probabilities.T):
            weight = np.where(targets.labels == k, 0.0, weights)
            lower = self._below[k][np.searchsorted(self._positives[k], shares, "left")]
            no_higher = self._below[k][np.searchsorted(self._positives[k], shares, "right")]
            self._lost[k] += (weight * (lower + no_higher)).sum() / 2  # a tie counts half
            self._negative[k] += weight.sum()

    def mean(self) -> float | None:
        """Return the mean over the classes that have positives and negatives, if any has."""
        pairs = self._negative * [below[-1] for below in self._below]
        return float(np.mean(1 - self._lost[pairs > 0] / pairs[pairs > 0])) if pairs.any() else None
