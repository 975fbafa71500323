"""Find the objective for a request, for a stored model, or for another library's model."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from gbdt_core.data import Target
from gbdt_core.data.schema import TargetPart, Task
from gbdt_core.errors import GBDTError, malformed
from gbdt_core.objectives import classification, forecast, ranking, regression, several, survival
from gbdt_core.objectives.base import Objective
from gbdt_core.objectives.links import LinkName
from gbdt_core.objectives.proportion import Proportion
from gbdt_core.objectives.tasks import NUMBER_TASKS, PART_TASKS
from gbdt_core.params import Params

# A task's first objective is its default, and its first with some link is the usual for that link.
OBJECTIVES: dict[str, list[type[Objective]]] = {
    "regression": [
        regression.SquaredError,
        regression.AbsoluteError,
        regression.Huber,
        regression.Quantile,
        regression.Poisson,
        regression.Gamma,
        regression.Tweedie,
    ],
    "binary": [classification.BinaryLogLoss, classification.BinarySquaredError],
    "multiclass": [classification.MulticlassLogLoss],
    "ranking": [ranking.LambdaRank],
    "survival": [survival.Cox],
    "multioutput": [several.MultiSquaredError, several.MultiPoisson, several.MultiGamma],
    "multilabel": [several.MultiLabel],
    "forecast": [
        forecast.ForecastMedian,
        forecast.ForecastMean,
        forecast.ForecastPoisson,
        forecast.ForecastTweedie,
    ],
}
# A stored model may have these too, but no request can train one.
_ONLY_IMPORTED: dict[str, list[type[Objective]]] = {"regression": [Proportion]}

# The tasks between which the cells of one target column decide.
INFERRED_TASKS = ("regression", "binary", "multiclass")


def loss_names() -> list[str]:
    """List every value of the param `loss`, with the tasks' defaults first."""
    defaults = [kinds[0].loss for kinds in OBJECTIVES.values()]
    return list(dict.fromkeys([*defaults, *(k.loss for ks in OBJECTIVES.values() for k in ks)]))


def choose_objective(target: Target, params: Params) -> Objective:
    """Return the objective that a request asks for, or refuse a loss that misfits its target."""
    kinds = {kind.loss: kind for kind in OBJECTIVES[target.task]}
    loss = params.loss or ("quantile" if params.quantiles else next(iter(kinds)))
    if params.quantiles and loss != "quantile":
        message = f"quantiles does not go with loss={loss}. Leave one out."
        raise GBDTError("invalid_option", message)
    if loss not in kinds:
        raise GBDTError("invalid_option", _why_loss_misfits(loss, target, list(kinds)))
    if unused := _unused_params(kinds[loss], params):
        message = f"{unused[0]} does not go with loss={loss}. Set loss, or leave {unused[0]} out."
        raise GBDTError("invalid_option", message)
    return _build(kinds[loss], target, dict(params))


def _why_loss_misfits(loss: str, target: Target, fitting: Sequence[str]) -> str:
    """Return the message for a loss that is none of those `fitting` the target."""
    if loss not in loss_names():
        return f'There is no loss "{loss}". Use one of {", ".join(loss_names())}.'
    if target.task not in INFERRED_TASKS or loss in ("lambdarank", "cox"):
        return f"The loss {loss} does not fit task={target.task}. Use {' or '.join(fitting)}."
    if target.classes is None:
        return (
            f'{loss} needs classes, but "{target.name}" is read as a number. '
            'Set task to "binary" or "multiclass", or leave loss out.'
        )
    return (
        f'The loss {loss} does not fit the {target.task} target "{target.name}". '
        f'Use {" or ".join(fitting)}, or set task to "regression".'
    )


def store_objective(objective: Objective) -> dict[str, Any]:
    """Return the fields of a stored model that say what its objective is."""
    loss = objective.loss if objective.is_loss_known else None
    stored = {"link": objective.link.name, "threshold": 0.5, "loss": loss}
    return stored | {"huber_delta": None, "quantiles": None} | objective.params


def restore_objective(target: Target, stored: Mapping[str, Any], n_outputs: int) -> Objective:
    """Undo `store_objective`, or refuse a model whose task, link, loss and outputs disagree."""
    if not (_suits_its_task(target) and all(map(_suits_its_task, target.parts))):
        raise malformed("its classes do not suit its task")
    has_parts = {part.task for part in target.parts} == {PART_TASKS.get(target.task)}
    roles = (getattr(target, role) for role in NUMBER_TASKS.get(target.task, ()))
    if has_parts != bool(target.parts or target.task in PART_TASKS) or not all(roles):
        raise malformed("its target does not suit its task")
    loss = stored.get("loss")
    n_quantiles = len(stored.get("quantiles") or ())
    for kind in OBJECTIVES[target.task] + _ONLY_IMPORTED.get(target.task, []):
        try:
            objective = _build(kind, target, stored, is_loss_known=loss is not None)
        except ValueError:
            raise malformed("a param of its loss is out of range") from None
        is_same = objective.link.name == stored["link"] and loss in (None, kind.loss)
        if is_same and n_quantiles <= n_outputs == objective.n_outputs:
            return objective
    raise malformed(f"its link, loss and outputs do not fit a {target.task} model")


def described_objective(description: Mapping[str, Any]) -> Objective:
    """Return an objective that answers as a described model does: the usual one for its link.

    Releases 0.1.0 and 0.2.0 described a model without its `outputs`, which this one supplies.
    """
    task = description["task"]
    parts = tuple(
        TargetPart(part["name"], PART_TASKS[task], part["classes"])
        for part in description.get("targets") or ()
    )
    target = Target(description["target"], task, description["classes"], parts=parts)
    if description.get("quantiles"):
        return _build(regression.Quantile, target, description)
    kinds = OBJECTIVES[task] + _ONLY_IMPORTED.get(task, [])
    objectives = (kind(target) for kind in kinds)
    return next(each for each in objectives if each.link.name == description["link"])


def _suits_its_task(target: Target | TargetPart) -> bool:
    classes = target.classes or ()
    suits = {"binary": len(classes) == 2, "multiclass": len(classes) >= 2}
    return suits.get(target.task, target.classes is None) and len(set(classes)) == len(classes)


def imported_objective(
    link: LinkName, n_outputs: int, wanted: Target, classes: Sequence[Any] | None
) -> Objective:
    """Return the objective of another library's model.

    `wanted` has the name for its target. Its task is the user's, or `regression` if none was given.
    """
    name = wanted.name
    if wanted.task != "regression":
        objective = OBJECTIVES[wanted.task][0](wanted, is_loss_known=False)
        if (objective.link.name, n_outputs, classes) != (link, 1, None):
            message = f"The model does not fit task={wanted.task}. Leave task out."
            raise GBDTError("invalid_option", message)
        return objective
    if n_outputs > 1 and link != "softmax":
        task: Task = "multilabel" if link == "logit" else "multioutput"
        labels = tuple(classes or (0, 1)) if link == "logit" else None
        parts = tuple(TargetPart(f"{name}_{k}", PART_TASKS[task], labels) for k in range(n_outputs))
        target = Target(", ".join(part.name for part in parts), task, parts=parts)
        return restore_objective(target, {"link": link}, n_outputs)
    n_classes = {"logit": 2, "softmax": n_outputs}.get(link, 0)
    classes = tuple(range(n_classes) if classes is None else classes)
    if not len(classes) == len(set(classes)) == n_classes:
        raise GBDTError(
            "invalid_option",
            f"The model has {n_classes} classes. Give classes that many different labels, in "
            "order, or leave it out.",
        )
    target = Target(name, "regression")
    if classes:
        target = Target(name, "binary" if link == "logit" else "multiclass", classes)
    return restore_objective(target, {"link": link}, n_outputs)


def _unused_params(kind: type[Objective], params: Params) -> list[str]:
    """List the given params that belong to other losses."""
    of_losses = {name for kinds in OBJECTIVES.values() for k in kinds for name in k.param_types()}
    return [name for name, value in params if value and name in of_losses - set(kind.param_types())]


def _build(
    kind: type[Objective], target: Target, given: Mapping[str, Any], is_loss_known: bool = True
) -> Objective:
    types = {name: t for name, t in kind.param_types().items() if given.get(name) is not None}
    params = {name: TypeAdapter(types[name]).validate_python(given[name]) for name in types}
    return kind(target, **params, is_loss_known=is_loss_known)
