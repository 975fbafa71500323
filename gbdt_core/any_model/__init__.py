"""What works on either kind of model: a `Model`, which scores rows, or a `ForecastModel`.

The kind is chosen here, when a training starts and when a stored model is opened.
"""

from dataclasses import replace

from gbdt_core.forecasting import ForecastModel
from gbdt_core.model import Model

AnyModel = Model | ForecastModel


def tree_model(model: AnyModel) -> Model:
    """Return the `Model` that holds the trees and the report of a model of either kind."""
    return model.model if isinstance(model, ForecastModel) else model


def with_tree_model(model: AnyModel, trees: Model) -> AnyModel:
    """Return a model of the same kind, in which `trees` takes the place of its `tree_model`."""
    return replace(model, model=trees) if isinstance(model, ForecastModel) else trees
