"""Where a training starts: the options say which kind of model it makes."""

from typing import Any

from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.backends.base import Backend
from gbdt_core.data import TableOptions
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting import ForecastModel
from gbdt_core.forecasting.training import train_forecast
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.model import Model
from gbdt_core.training import Extras, TrainOptions, pipeline, retraining
from gbdt_core.training.progress import Listener


def asks_for_forecast(options: TableOptions) -> bool:
    """Say whether options name the task of forecasting, or imply it by a horizon."""
    return options.task == "forecast" or (options.task is None and options.horizon is not None)


def train(
    backend: Backend,
    options: TrainOptions,
    *,
    limits: Limits = DEFAULT_LIMITS,
    listener: Listener | None = None,
    extras: Extras | None = None,
) -> AnyModel:
    """Train a model on the tables that a backend holds, for any task."""
    if asks_for_forecast(options):
        return train_forecast(backend, options, limits, listener, extras or Extras())
    return pipeline.train(backend, options, limits=limits, listener=listener, extras=extras)


def repeated_options(model: AnyModel, given: dict[str, Any], search: bool) -> dict[str, Any]:
    """Return the options that a model was trained with, under those that are `given` now.

    Without `search`, what training chose is repeated too, such as the season of a forecast.
    """
    if isinstance(model, ForecastModel) and not search:
        given = {"season": model.season} | given
    # The columns that callers send must stay the same, also if future rows marked them before.
    if isinstance(model, ForecastModel) and (ahead := model.maker.others.describe()["known_ahead"]):
        given = {"known_ahead": ahead} | given
    return retraining.repeated_options(tree_model(model), given, search)


def model_to_continue(model: AnyModel) -> Model:
    """Return the model that `continue_from` names, or refuse it if no trees can be added to it."""
    if isinstance(model, ForecastModel):
        message = "continue_from does not take a forecast model. Retrain it."
        raise GBDTError("invalid_option", message)
    return model
