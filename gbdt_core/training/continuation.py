"""`continue_from`: fit new trees to what an earlier model gets wrong, and add them to its own."""

from dataclasses import replace
from functools import partial

from gbdt_core.backends.base import Backend
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.model.fingerprint import fingerprint
from gbdt_core.model.forest import Forest
from gbdt_core.objectives import Objective
from gbdt_core.params import Params
from gbdt_core.training.options import TrainOptions
from gbdt_core.training.problem import raw_scores


def start_from(earlier: Model, backend: Backend, options: TrainOptions) -> None:
    """Have a backend read its tables as an earlier model does, and start from its scores."""
    for name in ("types", "level_order"):
        if getattr(options, name):
            fault = "With continue_from, the earlier model says how columns are read."
            raise GBDTError("invalid_option", f"{fault} Leave {name} out.")
    backend.continue_from(earlier.schema, earlier.objective, partial(raw_scores, earlier.forest))


def with_earlier_loss(params: Params, earlier: Model) -> Params:
    """Return params with an earlier model's loss and its settings, unless they name their own."""
    if params.loss or params.quantiles:
        return params
    objective = earlier.objective
    inherited = {
        name: value for name, value in objective.params.items() if name in Params.model_fields
    }
    given = params.model_dump(exclude_none=True)
    return params.model_copy(update={**inherited, **given, "loss": objective.loss})


def check_same_scores(objective: Objective, earlier: Model) -> None:
    """Refuse an objective whose raw scores cannot be added to those of an earlier model."""
    has_same_link = objective.link.name == earlier.objective.link.name
    has_same_outputs = objective.output_names == earlier.objective.output_names
    if not (has_same_link and has_same_outputs):
        fault = f"loss={objective.loss} does not give the raw scores of the model in continue_from."
        raise GBDTError("invalid_option", f"{fault} Leave loss and quantiles out.")


def with_earlier_trees(model: Model, earlier: Model, limits: Limits) -> Model:
    """Return a model with an earlier one's trees before its own."""
    forest = Forest.join([earlier.forest, model.forest], earlier.forest.base + model.forest.base)
    what = f"The model has {forest.n_trees:,} trees"
    limits.check("max_trees", forest.n_trees, what, "Add fewer")
    report = model.report.with_provenance(
        fingerprint=fingerprint(model.schema, forest, model.objective)
    )
    return replace(model, forest=forest, report=report)
