"""The stored form of either kind of model: that of its trees, and a forecast's own part."""

from typing import Any, cast

from gbdt_core.any_model import AnyModel
from gbdt_core.errors import malformed
from gbdt_core.forecasting import ForecastModel
from gbdt_core.forecasting.stored import restore_forecast_model, store_forecast_model
from gbdt_core.model.formats import stored as stored_trees

_FORECAST_KEY = "forecaster"


def to_stored(model: AnyModel) -> dict[str, Any]:
    """Return a model as a dict of arrays and built-ins."""
    if isinstance(model, ForecastModel):
        return stored_trees.to_stored(model.model) | {_FORECAST_KEY: store_forecast_model(model)}
    return stored_trees.to_stored(model) | {_FORECAST_KEY: None}


def from_stored(stored: object) -> AnyModel:
    """Undo `to_stored`, or raise a `GBDTError` that says what is wrong."""
    model = stored_trees.from_stored(stored)
    forecast_part = cast(dict[str, Any], stored).get(_FORECAST_KEY)
    is_forecast = model.schema.target.task == "forecast"
    if is_forecast != (forecast_part is not None):
        raise malformed("only a forecast has a history, and it needs one")
    return restore_forecast_model(model, forecast_part) if is_forecast else model
