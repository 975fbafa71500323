"""Where a training starts. A task may first turn the user's table into its own examples."""

from gbdt_core.backends.base import Backend
from gbdt_core.errors import GBDTError
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.model import Model
from gbdt_core.training import pipeline
from gbdt_core.training.forecast import train_forecast
from gbdt_core.training.pipeline import Extras, TrainOptions
from gbdt_core.training.progress import Listener


def train(
    backend: Backend,
    options: TrainOptions,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: Listener | None = None,
    given: Extras | None = None,
) -> Model:
    """Train a model on the tables that a backend holds, for any task."""
    of_forecasts = [name for name in ("horizon", "series", "season") if getattr(options, name)]
    if options.task == "forecast" or (options.task is None and options.horizon):
        return train_forecast(backend, options, limits, progress, given or Extras())
    if of_forecasts:
        message = f"{of_forecasts[0]} applies to task=forecast. Set that, or leave it out."
        raise GBDTError("invalid_option", message)
    return pipeline.train(backend, options, limits=limits, listener=progress, given=given)
