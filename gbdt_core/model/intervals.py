"""Conformal intervals: the prediction, plus or minus a multiple of the row's expected error."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded
from gbdt_core.data.table.sparse import append_column
from gbdt_core.errors import GBDTError
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives.links import Log


@dataclass(frozen=True, eq=False)
class Intervals:
    """What a model has learnt of its own errors on held-out rows."""

    # Predicts the log of the absolute error from the columns and, after them, the prediction.
    spread: Forest
    ratios: Floats  # the held-out errors divided by their predicted sizes, in ascending order
    never_negative: bool
    has_whole_ends: bool = False  # as those of counts do

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.spread)

    def check_coverage(self, coverage: float) -> None:
        """Refuse a coverage, between 0 and 1, that needs more held-out rows than there were."""
        if not 0 < self._rank(coverage) <= len(self.ratios):
            most = math.floor(len(self.ratios) / (len(self.ratios) + 1) * 1e4) / 1e4
            raise GBDTError(
                "invalid_option",
                f"interval is {coverage}, but {len(self.ratios):,} held-out rows support a "
                f"coverage above 0 and up to {most}. Ask for less, or train on more rows.",
            )

    def around(
        self,
        predictions: Floats,
        values: Floats,
        coverage: float,
        n_threads: int,
        widening: Floats | float = 1.0,
    ) -> Floats:
        """Return the intervals [row, (low, high)] around `predictions` [row].

        `values` [row, column] are the encoded rows that were predicted. The margins are multiplied
        by `widening` [row].
        """
        errors = expected_errors(self._predictor, append_column(values, predictions), n_threads)
        margin = widening * errors * self.ratios[self._rank(coverage) - 1]
        ends = np.column_stack([predictions - margin, predictions + margin])
        if self.has_whole_ends:
            # Rounding loses no whole number that lay within, so the coverage can only grow.
            ends = np.rint(ends) + 0.0  # the sum turns -0.0 into 0.0
            ends[:, 0] = np.minimum(ends[:, 0], np.floor(predictions))
            ends[:, 1] = np.maximum(ends[:, 1], np.ceil(predictions))
        return ends.clip(0) if self.never_negative else ends

    def _rank(self, coverage: float) -> int:
        """Return which of the sorted `ratios`, counting from 1, guarantees a coverage."""
        return math.ceil((len(self.ratios) + 1) * coverage)


def expected_errors(spread: Predictor, values: Floats, n_threads: int = 1) -> Floats:
    """Return the expected absolute errors [row] of rows [row, column].

    The rows are encoded, and have their prediction as one more column at the end.
    """
    log_errors, _ = spread.score(Encoded(values), n_threads=n_threads)
    return Log().inverse(log_errors)
