"""Forecasting, as a layer above a regression: series become examples, and trees learn those.

An *origin* is the last known step of a series. An *example* asks for the value some steps after an
origin, and its inputs come from the history up to that origin. Read `training.py` first, then
`examples.py` and `lags.py`; `planning.py` and `forecast.py` show how a trained model answers.
"""

from gbdt_core.forecasting.model import ForecastModel

__all__ = ["ForecastModel"]
