"""Forecasting. A label is a later value of a series, relative to its recent level."""

from gbdt_core.objectives.regression import (
    AbsoluteError,
    Poisson,
    Regression,
    SquaredError,
    Tweedie,
)


class ForecastObjective(Regression):
    """What the objectives of forecasts share."""

    has_intervals = False  # they come from the backtest instead


class ForecastMedian(ForecastObjective, AbsoluteError):
    """Forecasts the median, which has the least MASE."""


class ForecastMean(ForecastObjective, SquaredError):
    """Forecasts the mean, which adds up over series and steps."""


class ForecastPoisson(ForecastObjective, Poisson):
    """Forecasts the mean of counts, as a factor on a baseline."""


class ForecastTweedie(ForecastObjective, Tweedie):
    """Forecasts the mean of amounts that are often zero, as a factor on a baseline."""
