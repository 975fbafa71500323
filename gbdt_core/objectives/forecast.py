"""Forecasting. A label is a later value of a series, less its recent level, over its scale."""

from gbdt_core.objectives.regression import AbsoluteError, Regression, SquaredError


class ForecastObjective(Regression):
    """What the objectives of forecasts share."""

    has_intervals = False  # they come from the backtest instead


class ForecastMedian(ForecastObjective, AbsoluteError):
    """Forecasts the median, which has the least MASE."""


class ForecastMean(ForecastObjective, SquaredError):
    """Forecasts the mean, which adds up over series and steps."""
