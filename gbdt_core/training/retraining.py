"""Make a model from another: repeat its training on a new table, or copy it with a threshold."""

from dataclasses import replace
from typing import Any

from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.params import Params

# Giving one of these takes the place of the earlier model's others.
_REPLACES = {
    "target": ("targets",),
    "targets": ("target",),
    "columns": ("ignore",),
    "ignore": ("columns",),
    "n_estimators": ("effort",),
    "effort": ("n_estimators",),
    "loss": ("quantiles", "huber_delta", "tweedie_power"),
}


def repeated_options(model: Model, given: dict[str, Any], search: bool) -> dict[str, Any]:
    """Return the options that a model was trained with, under those that are `given` now.

    Without `search`, what the model has `chosen` counts as given too. A blend's parts are no
    options, so `Extras.chosen` carries those.
    """
    report, earlier = model.report, model.report.provenance.get("options")
    if not isinstance(earlier, dict) or not isinstance(report.params, dict):
        message = "The model was imported from another library, so it has no options to repeat."
        raise GBDTError("no_options", f"{message} Train one with POST /models.")
    options, params = dict(earlier), dict(report.params)
    if not (options.get("target") or options.get("targets")):
        options["target"] = model.schema.target.name
    if given.get("event", options.get("event")) != options.get("event"):
        options.pop("event_value", None)  # it spoke of another column
    if model.schema.target.duration_unit and not given.keys() & {"target", "targets", "task"}:
        options["duration_unit"] = model.schema.target.duration_unit  # callers count in it
    if not search:
        names = (
            {"loss", "huber_delta", "tweedie_power"}
            if "blend" in report.chosen
            else Params.model_fields.keys()
        )
        chosen = {k: v for k, v in report.chosen.items() if k in names and v is not None}
        params |= {k: v for k, v in chosen.items() if k not in ("derived", "early_stopping_rounds")}
    return _overridden(options, given) | {"params": _overridden(params, given.get("params", {}))}


def _overridden(earlier: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    replaced = {other for name in given for other in _REPLACES.get(name, ())}
    return {name: value for name, value in earlier.items() if name not in replaced} | given


def check_added_trees(earlier: Model, params: Params, limits: Limits) -> None:
    """Refuse to continue from a model if the rounds to be added would pass the limit on trees."""
    n_rounds = params.n_estimators or 1  # automatic mode adds at least one
    n_trees = earlier.forest.n_trees + n_rounds * earlier.forest.n_outputs
    what = f"With those of continue_from, the model could have {n_trees:,} trees"
    limits.check("max_trees", n_trees, what, "Lower n_estimators")


def with_parent(model: Model, parent: str) -> Model:
    """Return a model whose provenance names the one that it was made from."""
    provenance = model.report.provenance | {"parent": parent}
    return replace(model, report=replace(model.report, provenance=provenance))


def with_threshold(model: Model, threshold: float) -> Model:
    """Return a model with another threshold. Metrics that depended on the old one become None."""

    def cleared(metrics: Any) -> Any:
        if not isinstance(metrics, dict):
            return metrics
        return {
            k: None if k in ("accuracy", "confusion_matrix") else cleared(v)
            for k, v in metrics.items()
        }

    objective, provenance = model.objective.with_threshold(threshold), dict(model.report.provenance)
    if isinstance(options := provenance.get("options"), dict):
        provenance["options"] = options | {"threshold": threshold}
    report = replace(model.report, metrics=cleared(model.report.metrics), provenance=provenance)
    return replace(model, objective=objective, report=report)
