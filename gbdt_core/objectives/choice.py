"""Pick the loss that a request names, and refuse targets that it cannot fit."""

from collections.abc import Sequence

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Dataset, Target
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.base import Objective
from gbdt_core.objectives.classes import Logistic, Softmax
from gbdt_core.objectives.numbers import AbsoluteError, Huber, Quantile, SquaredError, Tweedie
from gbdt_core.params import LossName, Params

TWEEDIE_POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
_MAX_TARGET = 1e100  # its square, summed, must stay finite
_CLASS_LOSSES = {"binary": ("log_loss", "squared_error"), "multiclass": ("log_loss",)}


def choose_loss(params: Params, target: Target, y: Floats) -> Objective:
    usual: LossName = "log_loss" if target.classes else "squared_error"
    name = params.loss or ("quantile" if params.quantiles else usual)
    if params.quantiles and name != "quantile":
        raise GBDTError("invalid_option", f"quantiles does not go with loss={name}. Leave one out.")
    if target.task == "regression" and name == "log_loss":
        raise GBDTError(
            "invalid_option",
            f'log_loss needs classes, but "{target.name}" is read as a number. '
            'Set task to "binary" or "multiclass", or leave loss out.',
        )
    if name not in _CLASS_LOSSES.get(target.task, (name,)):
        raise GBDTError(
            "invalid_option",
            f'The loss {name} does not fit the {target.task} target "{target.name}". '
            f'Use {" or ".join(_CLASS_LOSSES[target.task])}, or set task to "regression".',
        )
    delta = _huber_delta(y) if name == "huber" else None
    return make_loss(name, target, params.quantiles, delta)


def make_loss(
    name: LossName, target: Target, quantiles: Sequence[float] | None, huber_delta: float | None
) -> Objective:
    if name == "log_loss":
        return Logistic() if target.task == "binary" else Softmax(len(target.classes or ()))
    if name == "quantile":
        return Quantile(quantiles or [0.5])
    if name == "huber":
        return Huber(huber_delta or 1.0)
    if name in TWEEDIE_POWERS:
        return Tweedie(name, TWEEDIE_POWERS[name])
    return AbsoluteError() if name == "absolute_error" else SquaredError()


def _huber_delta(y: Floats) -> float:
    """1.345 robust standard deviations of the target, Huber's choice for 95% efficiency."""
    deviations = np.abs(y - np.median(y))
    return 1.345 * float(1.4826 * np.median(deviations) or 1.2533 * deviations.mean())


def check_labels(loss: Objective, data: Dataset) -> None:
    """Refuse targets and offsets for which the loss has no meaning."""
    name = data.schema.target.name
    if data.offset is not None and loss.link == "softmax":
        raise GBDTError("invalid_option", "offset does not apply to a multiclass model.")
    bad, fault = np.abs(data.y) > _MAX_TARGET, f"is beyond ±{_MAX_TARGET:g}. Rescale the column"
    if loss.link == "log" and not bad.any():
        bad = data.y <= 0 if loss.name == "gamma" else data.y < 0
        needs = "above 0" if loss.name == "gamma" else "of 0 or more"
        fault = f"does not fit the {loss.name} loss, which needs values {needs}. Fix it or the loss"
    if bad.any():
        at = int(bad.argmax())
        row = data.row_number(at)
        message = f'Column "{name}", row {row}: {data.y[at]:g} {fault}.'
        raise GBDTError("invalid_target", message, name, row)
