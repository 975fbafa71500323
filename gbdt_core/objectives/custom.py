"""A loss that a Python caller gives as a function. The service never runs one."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Targets
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.base import Objective
from gbdt_core.objectives.loss import Start

# Takes labels [row] and raw scores, which are [row] or [row, output]. Gives the gradients and the
# hessians, each in the shape of the raw scores.
LossFunction = Callable[[Floats, Floats], tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class _WithFunction(Objective):
    """Takes its gradients from a function, and all else from the usual objective of its task."""

    function: Any = field(default=None, kw_only=True)

    rows_are_independent = False  # the function sees all rows at once
    can_calibrate = False
    max_step = np.inf

    def start(self, targets: Targets, base: Floats) -> Start:
        return Objective.start(self, targets, base)  # the function must see the true labels

    def gradients_of_all(
        self, targets: Targets, scores: Floats, out: Records, losses: Floats, pool: ThreadPool
    ) -> None:
        super().gradients_of_all(targets, scores, out, losses, pool)
        if targets.cache.get("is_held_out"):
            return
        raw = scores[0].copy() if len(scores) == 1 else scores.T.copy()
        try:
            gradients, hessians = answer = self.function(targets.labels.copy(), raw)
        except (TypeError, ValueError) as error:
            raise _bad_loss(f"did not return (gradient, hessian): {error}") from error
        for name, values in zip(("gradient", "hessian"), answer, strict=True):
            if np.shape(values) != raw.shape:
                raise _bad_loss(f"gave a {name} of shape {np.shape(values)}, not {raw.shape}")
            if not np.isfinite(values).all():
                raise _bad_loss(f"gave a {name} that is NaN or infinite")
        out["gradient"] = np.transpose(gradients)
        out["hessian"] = np.maximum(hessians, 0.0).T


def with_function(objective: Objective, function: LossFunction) -> Objective:
    """Return an objective that answers as the given one does, but learns by a loss function."""
    values = {each.name: getattr(objective, each.name) for each in fields(objective)}
    values |= {"is_loss_known": False, "function": function}
    usual_class: Any = type(objective)
    custom: Objective = _class_with_function(usual_class)(**values)
    return custom


@cache
def _class_with_function(usual_class: type) -> Any:
    """Return a subclass of an objective's class that takes its gradients from a function."""
    subclass = type(usual_class.__name__, (_WithFunction, usual_class), {})
    return dataclass(frozen=True, eq=False)(subclass)


def _bad_loss(fault: str) -> GBDTError:
    return GBDTError("invalid_loss", f"The loss function {fault}. Correct it.")
