"""Forecasting. A label is a later value of a series, less its recent level, over its scale."""

from typing import Any, NoReturn

from gbdt_core.errors import GBDTError
from gbdt_core.objectives.regression import AbsoluteError, Regression, SquaredError


class _Forecast(Regression):
    """The trees' inputs come from each series' history, which no graph or query has."""

    has_intervals = False  # they come from the backtest instead

    def to_onnx(self, *_: Any) -> NoReturn:
        raise _not_exported("onnx")

    def to_sql(self, *_: Any) -> NoReturn:
        raise _not_exported("sql")


class ForecastMedian(_Forecast, AbsoluteError):
    """Forecasts the median, which has the least MASE."""


class ForecastMean(_Forecast, SquaredError):
    """Forecasts the mean, which adds up over series and steps."""


def _not_exported(format: str) -> GBDTError:
    message = f"A forecast model reads its own history, so it has no {format} form. Export json."
    return GBDTError("unsupported_model", message)
