"""Forecasting. A label is a later value of a series, relative to its recent level."""

from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.regression import (
    AbsoluteError,
    Poisson,
    Regression,
    SquaredError,
    Tweedie,
)

_LOG_RATIO = "log of the ratio to the series' level"


class ForecastObjective(Regression):
    """What the objectives of forecasts share."""

    has_intervals = False  # they come from the backtest instead
    raw_score_name = "change from the series' level, in units of its usual change"

    @property
    def meanings(self) -> list[Meaning]:
        return [Meaning(self.target.name, self.target.name, self.raw_score_name)]


class ForecastMedian(ForecastObjective, AbsoluteError):
    """Forecasts the median, which has the least MASE."""


class ForecastMean(ForecastObjective, SquaredError):
    """Forecasts the mean, which adds up over series and steps."""


class ForecastPoisson(ForecastObjective, Poisson):
    """Forecasts the mean of counts, as a factor on a baseline."""

    raw_score_name = _LOG_RATIO


class ForecastTweedie(ForecastObjective, Tweedie):
    """Forecasts the mean of amounts that are often zero, as a factor on a baseline."""

    raw_score_name = _LOG_RATIO
