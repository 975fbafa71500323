"""Make a model from another: repeat its training on a new table, or copy it with a threshold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.model.report import Chosen, Metrics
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

    Without `search`, what the model has `chosen` counts as given too. A blend's members are
    not options, so `Extras.chosen` carries those.
    """
    report = model.report
    if "options" not in report.provenance:
        message = "The model was imported from another library, so it has no options to repeat."
        raise GBDTError("no_options", f"{message} Train a new model.")
    options = dict(report.provenance["options"])
    params = dict(report.params)
    if not (options.get("target") or options.get("targets")):
        options["target"] = model.schema.target.name
    if given.get("event", options.get("event")) != options.get("event"):
        options.pop("event_value", None)  # it spoke of another column
    if model.schema.target.duration_unit and not given.keys() & {"target", "targets", "task"}:
        options["duration_unit"] = model.schema.target.duration_unit  # callers count in it
    if not search:
        params |= _repeatable_params(report.chosen)
    return _overridden(options, given) | {"params": _overridden(params, given.get("params", {}))}


def _repeatable_params(chosen: Chosen) -> dict[str, object]:
    """Return the choices that can be given as params. Of a blend, those are only its loss's."""
    if "blend" in chosen:
        names = {"loss", "huber_delta", "tweedie_power"}
    else:
        names = Params.model_fields.keys() - {"derived", "early_stopping_rounds"}
    return {name: value for name, value in chosen.items() if name in names and value is not None}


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
    return replace(model, report=model.report.with_provenance(parent=parent))


def with_threshold(model: Model, threshold: float) -> Model:
    """Return a model with another threshold. Metrics that depended on the old one become None."""
    objective = model.objective.with_threshold(threshold)
    metrics = cast(Metrics, _without_thresholded(model.report.metrics))
    report = replace(model.report, metrics=metrics)
    if "options" in report.provenance:
        options = report.provenance["options"] | {"threshold": threshold}
        report = report.with_provenance(options=options)
    return replace(model, objective=objective, report=report)


def _without_thresholded(figures: Mapping[str, object]) -> dict[str, object]:
    """Return figures with None for those that depend on the threshold, at any depth."""
    cleared = dict(figures)
    for name, value in figures.items():
        if name in ("accuracy", "confusion_matrix"):
            cleared[name] = None
        elif isinstance(value, dict):
            cleared[name] = _without_thresholded(value)
    return cleared
