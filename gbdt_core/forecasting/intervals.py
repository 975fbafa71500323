"""The intervals and quantiles of a forecast, from its errors in the backtest.

They are those of any regression here: a small forest learns how large an example's error is likely
to be, and the held-out errors say how many times that size a coverage takes. Errors are counted in
units of an example's scale, so that series of any size can be pooled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Column, Dataset, Schema, Targets
from gbdt_core.data.table.sparse import append_column
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.forecasting.examples import ExampleMaker, Examples
from gbdt_core.forecasting.lags import Lags
from gbdt_core.model.intervals import Intervals, expected_errors
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives import Objective
from gbdt_core.objectives.forecast import ForecastMedian
from gbdt_core.objectives.regression import SquaredError
from gbdt_core.training.intervals import MAX_HELD_OUT_ROWS, fit_intervals

_N_QUANTILES = 1_001


@dataclass(frozen=True, eq=False)
class ForecastIntervals:
    """What a forecast model has learnt of its own errors."""

    intervals: Intervals  # around the prediction less the offset, over the scale
    signed_ratios: Floats  # evenly spaced quantiles of the errors over their expected sizes
    are_counts: bool

    @classmethod
    def fit(
        cls,
        maker: ExampleMaker,
        objective: Objective,
        examples: Examples,
        actual: Floats,
        predicted: Floats,
        are_counts: bool,
    ) -> Self:
        """Learn from held-out examples, given their `actual` and `predicted` values [example]."""
        schema = _spread_schema(maker)
        random = np.random.default_rng(0)
        rows = random.permutation(np.flatnonzero(examples.lags.scales))[:MAX_HELD_OUT_ROWS]
        if not len(rows):
            rows = np.zeros(1, np.int64)
        lags = examples.lags.take(rows)
        labels = _scaled(lags, actual[rows])
        raw = _scaled(lags, predicted[rows])
        held_out = Dataset(schema, lags.inputs, Targets(labels))
        # The forecasts of one time err together, so they must not check one another.
        times, places = np.unique(examples.times[rows], return_inverse=True)
        order = np.argsort(random.permutation(len(times))[places], kind="stable")
        regression = SquaredError(schema.target)
        intervals = fit_intervals(held_out, regression, raw[:, None], False, order=order)

        # Give the ratios the signs of the errors, and make the prediction their median or mean.
        sizes = expected_errors(Predictor(intervals.spread), append_column(lags.inputs, raw))
        errors = (labels - raw) / sizes
        signed = intervals.ratios * np.sign(errors[np.argsort(np.abs(errors))])
        signed -= np.median(signed) if isinstance(objective, ForecastMedian) else signed.mean()
        return cls(intervals, np.quantile(signed, np.linspace(0, 1, _N_QUANTILES)), are_counts)

    def bounds(self, examples: Examples, predicted: Floats, coverage: float) -> Floats:
        """Return the intervals [example, (low, high)] around the `predicted` values [example]."""
        n_ratios = len(self.intervals.ratios)
        supported = min(coverage, (n_ratios - 0.5) / (n_ratios + 1))
        lags = examples.lags
        raw = _scaled(lags, predicted)
        margins = self.intervals.around(raw, lags.inputs, supported, n_threads=1) - raw[:, None]
        ends = predicted[:, None] + margins * lags.scales[:, None]
        if self.are_counts:  # these whole ends leave out no count that lay within
            ends[:, 0] = np.minimum(np.ceil(ends[:, 0]), np.floor(predicted)) + 0.0
            ends[:, 1] = np.maximum(np.floor(ends[:, 1]), np.ceil(predicted))
        return ends

    def quantiles(self, examples: Examples, predicted: Floats, levels: Sequence[float]) -> Floats:
        """Return the quantiles [example, level] of the values, given those `predicted`."""
        lags = examples.lags
        inputs = append_column(lags.inputs, _scaled(lags, predicted))
        sizes = expected_errors(self._spread, inputs) * lags.scales
        ratios = np.quantile(self.signed_ratios, levels)
        quantiles: Floats = predicted[:, None] + sizes[:, None] * ratios
        if not self.are_counts:
            return quantiles
        # Rounding must not carry the 0.9 quantile, say, past the end of the 90% interval.
        for position, level in enumerate(levels):
            low, high = self.bounds(examples, predicted, max(level, 1 - level)).T
            quantiles[:, position] = np.rint(quantiles[:, position]).clip(low, high) + 0.0
        return quantiles

    @cached_property
    def _spread(self) -> Predictor:
        return Predictor(self.intervals.spread)


@dataclass(frozen=True, eq=False)
class StepIntervals:
    """The intervals of a model of format version 2, which knows one size of error for each step."""

    widths: Floats  # [step]: the mean absolute error, in units of an example's scale
    ratios: Floats  # evenly spaced quantiles of the absolute errors over those widths

    def bounds(self, examples: Examples, predicted: Floats, coverage: float) -> Floats:
        """Return the intervals [example, (low, high)] around the `predicted` values [example]."""
        margins = self._margins(examples, coverage)
        return np.column_stack([predicted - margins, predicted + margins])

    def quantiles(self, examples: Examples, predicted: Floats, levels: Sequence[float]) -> Floats:
        """Return the quantiles [example, level], as the ends of intervals."""
        shifts = [np.sign(q - 0.5) * self._margins(examples, abs(2 * q - 1)) for q in levels]
        return np.asarray(predicted[:, None] + np.column_stack(shifts))

    def _margins(self, examples: Examples, coverage: float) -> Floats:
        ratio = np.interp(coverage, np.linspace(0, 1, len(self.ratios)), self.ratios)
        return np.asarray(ratio * self.widths[examples.steps - 1] * examples.lags.scales)


def _spread_schema(maker: ExampleMaker) -> Schema:
    """Return the examples' schema, with the type `number` for all that the size of an error reads.

    That includes categories, by their codes, since a kind of promotion may matter. It leaves out
    the parts of a date that a short backtest sees only once, and would learn by heart.
    """
    left_out = {CalendarPart(0, part).name(maker.time) for part in ("day", "month", "day_of_year")}
    columns = [
        Column(column.name, "category" if column.name in left_out else "number")
        for column in maker.columns()
    ]
    return Schema(tuple(columns), maker.schema.target)


def _scaled(lags: Lags, values: Floats) -> Floats:
    return np.asarray((values - lags.offsets) / lags.units)
