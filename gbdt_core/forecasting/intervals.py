"""The intervals of a forecast, which are as wide as its errors in the backtest were."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # which loads `optimize`, a slow import, on first use

from gbdt_core.compute.arrays import Floats
from gbdt_core.forecasting.examples import Examples

_N_QUANTILES = 201


@dataclass(frozen=True, eq=False)
class StepIntervals:
    """The sizes of the errors at each step ahead, in units of an example's scale."""

    widths: Floats  # [step]: the mean absolute error
    ratios: Floats  # evenly spaced quantiles of the absolute errors over those widths

    @classmethod
    def fit(cls, examples: Examples, errors: Floats, horizon: int) -> Self:
        """Learn from the `errors` [example] of a backtest. A later step is never taken as surer."""
        has_scale = examples.lags.scales > 0
        if not has_scale.any():
            return cls(np.ones(horizon), np.zeros(1))
        steps = examples.steps[has_scale] - 1
        sizes = np.abs(errors[has_scale]) / examples.lags.scales[has_scale]

        capped = np.minimum(sizes, np.quantile(sizes, 0.99))  # so that no outlier sets a width
        counts = np.bincount(steps)
        seen = np.flatnonzero(counts)
        means = np.bincount(steps, capped)[seen] / counts[seen]
        increasing = scipy.optimize.isotonic_regression(means, weights=counts[seen]).x
        widths = np.interp(np.arange(horizon), seen, increasing) + 1e-12
        ratios = np.quantile(sizes / widths[steps], np.linspace(0, 1, _N_QUANTILES))
        return cls(widths, ratios)

    def margins(self, examples: Examples, coverage: float) -> Floats:
        """Return half the width [example] of the intervals of a coverage, in the target's units."""
        ratio = np.interp(coverage, np.linspace(0, 1, len(self.ratios)), self.ratios)
        return np.asarray(ratio * self.widths[examples.steps - 1] * examples.lags.scales)
