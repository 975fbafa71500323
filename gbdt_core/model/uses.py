"""The uses of a model beside familiar rows: a date past the last, and an entity that is new.

The forest itself answers such rows, so nothing here affects a prediction. But their errors are
larger, so each use has intervals of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.features.known import IsKnown
from gbdt_core.model.intervals import Intervals


@dataclass(frozen=True)
class LaterDates:
    """The rows whose time, in the column at `column`, lies past the `last` one of training."""

    column: int
    last: float
    horizon: float  # how far ahead the held-out rows typically were, in the column's unit

    def widening(self, values: Floats) -> Floats:
        """Return the factor [row] on this use's intervals, which is 0 for the rows of another."""
        distance = values[:, self.column] - self.last
        return np.where(distance > 0, self.widening_at(distance), 0.0)

    def widening_at(self, distance: Floats) -> Floats:
        """Return how errors grow with the distance ahead: with its root, as a random walk's do."""
        return np.asarray(np.sqrt(1 + distance.clip(0) / self.horizon))


@dataclass(frozen=True, eq=False)
class NewEntities:
    """The rows whose id, in the column at `column`, is missing or did not occur in training."""

    column: int
    known: Floats | None  # the ids, if they are numbers; a category's new level is read as missing

    def widening(self, values: Floats) -> Floats:
        """Return the factor [row] on this use's intervals: 1 for its rows, and 0 for the others."""
        ids = values[:, self.column]
        if self.known is None:
            return np.isnan(ids).astype(np.float64)
        return 1 - IsKnown(self.column, self.known).transform(ids[None])


Use = LaterDates | NewEntities


class UseIntervals(NamedTuple):
    """A use, with what was learnt from the errors of rows that were held out like it."""

    use: Use
    intervals: Intervals

    def widen(self, bounds: Floats, predictions: Floats, values: Floats, coverage: float) -> None:
        """Widen `bounds` [row, (low, high)] in place, to hold the intervals of this use's rows.

        `values` [row, column] are the encoded rows that have these `predictions` [row].
        """
        factors = self.use.widening(values)
        rows = np.flatnonzero(factors)
        if not len(rows):
            return
        self.intervals.check_coverage(coverage)
        wider = self.intervals.around(predictions[rows], values[rows], coverage, 1, factors[rows])
        bounds[rows, 0] = np.minimum(bounds[rows, 0], wider[:, 0])
        bounds[rows, 1] = np.maximum(bounds[rows, 1], wider[:, 1])
