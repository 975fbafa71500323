"""Conformal intervals: the prediction, give or take a multiple of the row's likely error."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import GBDTError
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives.links import Log


@dataclass(frozen=True, eq=False)
class Intervals:
    """What a model has learnt of its own errors on held-out rows."""

    # Predicts the log of the absolute error from the columns and, after them, the prediction.
    spread: Forest
    ratios: Floats  # held-out errors over their predicted size, rising
    never_negative: bool

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.spread)

    def check_coverage(self, coverage: float) -> None:
        """Refuse a coverage that so few held-out rows cannot vouch for."""
        if not 0 < self._rank(coverage) <= len(self.ratios):
            most = math.floor(len(self.ratios) / (len(self.ratios) + 1) * 1e4) / 1e4
            raise GBDTError(
                "invalid_option",
                f"interval is {coverage}, but {len(self.ratios):,} held-out rows support a "
                f"coverage above 0 and up to {most}. Ask for less, or train on more rows.",
            )

    def around(
        self, predictions: Floats, values: Floats, coverage: float, n_threads: int
    ) -> Floats:
        """Return the intervals [row, (low, high)] around the predictions for encoded rows."""
        errors = expected_errors(self._predictor, np.column_stack([values, predictions]), n_threads)
        reach = errors * self.ratios[self._rank(coverage) - 1]
        low = np.maximum(predictions - reach, 0 if self.never_negative else -np.inf)
        return np.column_stack([low, predictions + reach])

    def _rank(self, coverage: float) -> int:
        return math.ceil((len(self.ratios) + 1) * coverage)


def expected_errors(spread: Predictor, values: Floats, n_threads: int = 1) -> Floats:
    """Return the likely absolute errors [row] of encoded rows that end in their prediction."""
    return Log().inverse(spread.score(values, n_threads=n_threads)[0])
