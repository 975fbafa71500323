"""Forecasting, as a layer above a regression: series become examples, and trees learn those."""

from gbdt_core.forecasting.model import ForecastModel

__all__ = ["ForecastModel"]
