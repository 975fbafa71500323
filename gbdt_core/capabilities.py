"""What each task, backend and export can do.

Whatever a training asks for has a name here, such as `folds` or `loss=huber`, and a `Capability`
that says where it works. The refusals, the estimators' keywords and the manual's page
`docs/reference/capabilities.md` all follow from this table. A new option needs an entry.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from gbdt_core.errors import GBDTError

BackendName = Literal["dense", "sparse", "cluster"]

ALL_BACKENDS: tuple[BackendName, ...] = ("dense", "sparse", "cluster")
_ONE_MACHINE: tuple[BackendName, ...] = ("dense", "sparse")
_NOT_SPARSE: tuple[BackendName, ...] = ("dense", "cluster")
_DENSE: tuple[BackendName, ...] = ("dense",)

ALL_EXPORTS = ("json", "onnx", "sql", "lightgbm")


@dataclass(frozen=True)
class TaskCapability:
    """The backends that train a task, and the formats in which its models can be exported."""

    backends: tuple[BackendName, ...]
    exports: tuple[str, ...]


TASKS = {
    "regression": TaskCapability(ALL_BACKENDS, ALL_EXPORTS),
    "binary": TaskCapability(ALL_BACKENDS, ALL_EXPORTS),
    "multiclass": TaskCapability(ALL_BACKENDS, ALL_EXPORTS),
    "ranking": TaskCapability(_ONE_MACHINE, ALL_EXPORTS),
    "survival": TaskCapability(_ONE_MACHINE, ALL_EXPORTS),
    "multioutput": TaskCapability(_ONE_MACHINE, ALL_EXPORTS),
    "multilabel": TaskCapability(_ONE_MACHINE, ALL_EXPORTS),
    "forecast": TaskCapability(_DENSE, ("json",)),
}


def _tasks_except(*left_out: str) -> tuple[str, ...]:
    return tuple(task for task in TASKS if task not in left_out)


_ALL_TASKS = tuple(TASKS)
_NOT_FORECAST = _tasks_except("forecast")


@dataclass(frozen=True)
class Capability:
    """The tasks and the backends with which something works."""

    tasks: tuple[str, ...]
    backends: tuple[BackendName, ...]


_EVERYWHERE = Capability(_ALL_TASKS, ALL_BACKENDS)
_UNLISTED = Capability(_ALL_TASKS, _ONE_MACHINE)  # a loss that a program has registered

# The fields of `TrainOptions`.
OPTIONS = {
    "target": _EVERYWHERE,
    "targets": Capability(("multioutput", "multilabel", "forecast"), _ONE_MACHINE),
    "task": _EVERYWHERE,
    "positive_class": Capability(("binary", "multiclass", "multilabel"), ALL_BACKENDS),
    "threshold": Capability(("binary", "multilabel"), ALL_BACKENDS),
    "columns": _EVERYWHERE,
    "ignore": _EVERYWHERE,
    "types": Capability(_ALL_TASKS, _NOT_SPARSE),
    "level_order": Capability(_ALL_TASKS, _NOT_SPARSE),
    "missing_values": Capability(_ALL_TASKS, _NOT_SPARSE),
    "date_order": _EVERYWHERE,
    "decimal": _EVERYWHERE,
    "timezone": _EVERYWHERE,
    "latest_year": _EVERYWHERE,
    "spelling": _EVERYWHERE,
    "drop_missing_target": Capability(_ALL_TASKS, _ONE_MACHINE),
    "weight": _EVERYWHERE,
    "offset": Capability(_tasks_except("multiclass", "forecast"), ALL_BACKENDS),
    "group": Capability(_NOT_FORECAST, _ONE_MACHINE),
    "time": Capability(_ALL_TASKS, _DENSE),
    "time_in": Capability(("forecast",), _DENSE),
    "event": Capability(("survival",), _ONE_MACHINE),
    "event_value": Capability(("survival",), _ONE_MACHINE),
    "duration_unit": Capability(
        ("regression", "survival", "multioutput", "forecast"), ALL_BACKENDS
    ),
    "horizon": Capability(("forecast",), _DENSE),
    "series": Capability(("forecast",), _DENSE),
    "season": Capability(("forecast",), _DENSE),
    "known_ahead": Capability(("forecast",), _DENSE),
    "gaps": Capability(("forecast",), _DENSE),
    "holidays": Capability(("forecast",), _DENSE),
    "trace": Capability(("regression", "binary"), _DENSE),
}

# The fields of `Params`.
PARAMS = {
    "n_estimators": _EVERYWHERE,
    "learning_rate": _EVERYWHERE,
    "max_depth": _EVERYWHERE,
    "max_leaves": _EVERYWHERE,
    "min_samples_leaf": _EVERYWHERE,
    "l2_regularization": _EVERYWHERE,
    "l1_regularization": _EVERYWHERE,
    "min_child_weight": _EVERYWHERE,
    "min_split_gain": _EVERYWHERE,
    "subsample": _EVERYWHERE,
    "colsample": _EVERYWHERE,
    "max_bins": _EVERYWHERE,
    "split_search": _EVERYWHERE,
    "init": _EVERYWHERE,
    "early_stopping_rounds": _EVERYWHERE,
    "random_state": _EVERYWHERE,
    "monotone": Capability(_tasks_except("multiclass"), ALL_BACKENDS),
    "interactions": _EVERYWHERE,
    "class_weight": Capability(("binary", "multiclass"), ALL_BACKENDS),
    "quantiles": Capability(("regression",), _ONE_MACHINE),
    "huber_delta": Capability(("regression",), _ONE_MACHINE),
    "tweedie_power": Capability(("regression", "forecast"), ALL_BACKENDS),
    "metric": Capability(_NOT_FORECAST, _ONE_MACHINE),
    "continue_from": Capability(_NOT_FORECAST, _DENSE),
    "folds": Capability(_NOT_FORECAST, _ONE_MACHINE),
    "holdout": Capability(_tasks_except("ranking", "forecast"), ALL_BACKENDS),
    "gap": Capability(_NOT_FORECAST, _DENSE),
    "effort": Capability(_ALL_TASKS, _ONE_MACHINE),
    "derived": _EVERYWHERE,
    "time_limit": _EVERYWHERE,
    "loss": _EVERYWHERE,
}

# The values of the param `loss`. A cluster adds up its workers' sums, so it cannot train with a
# loss that needs a quantile of all residuals, or that compares rows with one another.
LOSSES = {
    "squared_error": Capability(("regression", "binary", "multioutput", "forecast"), ALL_BACKENDS),
    "log_loss": Capability(("binary", "multiclass", "multilabel"), ALL_BACKENDS),
    "absolute_error": Capability(("regression", "forecast"), _ONE_MACHINE),
    "huber": Capability(("regression",), _ONE_MACHINE),
    "quantile": Capability(("regression",), _ONE_MACHINE),
    "poisson": Capability(("regression", "multioutput", "forecast"), ALL_BACKENDS),
    "gamma": Capability(("regression", "multioutput"), ALL_BACKENDS),
    "tweedie": Capability(("regression", "forecast"), ALL_BACKENDS),
    "lambdarank": Capability(("ranking",), _ONE_MACHINE),
    "cox": Capability(("survival",), _ONE_MACHINE),
}

# What is one value of an option, or no option at all.
VALIDATION_TABLE = "a validation table"
TEXT_COLUMN = "a text column in types"
FUNCTION = "a function as loss or metric"
DERIVED_INPUTS = "derived=auto"
SEVERAL_USES = "holdout=auto"
TREND = "a trend past the last date"
OTHERS = {
    VALIDATION_TABLE: Capability(_NOT_FORECAST, ALL_BACKENDS),
    TEXT_COLUMN: Capability(_NOT_FORECAST, _DENSE),
    FUNCTION: Capability(_NOT_FORECAST, _ONE_MACHINE),
    DERIVED_INPUTS: Capability(_ALL_TASKS, _DENSE),
    TREND: Capability(("regression", "multioutput"), _DENSE),
    SEVERAL_USES: Capability(_tasks_except("ranking", "forecast"), _DENSE),
}

CAPABILITIES = {
    **OPTIONS,
    **PARAMS,
    **OTHERS,
    **{f"loss={loss}": capability for loss, capability in LOSSES.items()},
    **{f"task={task}": Capability((task,), entry.backends) for task, entry in TASKS.items()},
}


def requested(options: BaseModel, params: BaseModel) -> list[str]:
    """Return the names in `CAPABILITIES` of all that a training's options and params ask for."""
    settings = dict(options) | dict(params)
    names = [name for name in (*OPTIONS, *PARAMS) if _is_given(settings.get(name))]
    if "text" in (settings.get("types") or {}).values():
        names.append(TEXT_COLUMN)
    if settings["derived"] == "auto":
        names.append(DERIVED_INPUTS)
    if settings["holdout"] == "auto":
        names.append(SEVERAL_USES)
    names += [f"{name}={settings[name]}" for name in ("loss", "task") if settings[name]]
    return names


def suits_any(name: str, tasks: Iterable[str]) -> bool:
    """Say whether the option or param `name` works with at least one of these tasks."""
    return not set(tasks).isdisjoint(CAPABILITIES[name].tasks)


def unsupported_by(backend: BackendName, names: Iterable[str]) -> list[str]:
    """Return those of the `names` that a backend cannot train with."""
    return [name for name in names if backend not in CAPABILITIES.get(name, _UNLISTED).backends]


def check_backend(backend: BackendName, names: Iterable[str]) -> None:
    """Refuse, by name, all of the `names` that a backend cannot train with."""
    refused = ", ".join(unsupported_by(backend, names))
    if not refused:
        return
    if backend == "cluster":
        remedy = "Leave that out, or train on one machine."
        message = f"A cluster does not train with {refused}. {remedy}"
        raise GBDTError("unsupported_on_cluster", message)
    remedy = "Leave that out, or make the matrix dense."
    raise GBDTError("invalid_option", f"A sparse matrix does not train with {refused}. {remedy}")


def check_task(task: str, names: Iterable[str]) -> None:
    """Refuse the first of the `names` that has no meaning for a task.

    A loss is left to `choose_objective`, whose refusal also says how the target was read.
    """
    for name in names:
        tasks = CAPABILITIES.get(name, _UNLISTED).tasks
        if task in tasks or name.startswith(("loss=", "task=")):
            continue
        message = f"task={task} does not take {name}. Leave it out."
        if len(tasks) <= 3:
            message += f" It applies to task={_either(tasks)}."
        raise GBDTError("invalid_option", message)


def check_export(task: str, format: str) -> None:
    """Refuse a format in which no model of this task can be exported."""
    formats = TASKS[task].exports
    if format not in formats:
        message = f"A {task} model has no {format} form. Export {_either(formats)}."
        raise GBDTError("unsupported_model", message)


def _either(choices: Sequence[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def _is_given(value: object) -> bool:
    """Say whether an option asks for anything. The number 0 does, since it may name a class."""
    return value is not False and value not in (None, [], {})
