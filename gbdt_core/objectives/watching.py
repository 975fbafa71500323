"""The metric that early stopping and the search watch, where that is not the loss itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Targets
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.base import Objective
from gbdt_core.objectives.positive import POSITIVE_CLASS

# Takes labels and the response, and gives a number. Less is better, unless the function has the
# attribute `greater_is_better`.
MetricFunction = Callable[[Floats, Floats], float]

_RISING = {"accuracy", "auc", "average_precision", "ks", "r2", "concordance", "map", "mrr"}
_RISING |= {"ndcg_at_1", "ndcg_at_5", "ndcg_at_10"}


def rises(name: str) -> bool:
    """Say whether more of the metric with this name is better."""
    return name in _RISING


def as_reported(loss: float, is_rising: bool) -> float:
    """Turn a loss into its metric, or back. Training always lowers, so it takes 1 less a score."""
    return 1 - loss if is_rising else loss


@dataclass(frozen=True)
class Watched:
    """A metric of held-out rows."""

    name: str
    is_rising: bool
    value: Callable[[Targets, Floats], float | None]  # of raw scores [row, output]

    @classmethod
    def named(cls, name: str, objective: Objective, sample: Targets) -> Self:
        """Return one of an objective's metrics, or refuse a name that `sample` shows it to lack."""
        few: Ints = np.arange(min(len(sample), 100))
        found = objective.metrics(sample.take(few), np.zeros((len(few), objective.n_outputs)))
        found.pop(POSITIVE_CLASS, None)
        names = [key for key, value in found.items() if not isinstance(value, list | dict)]
        if name not in names or name == "confusion_matrix":
            message = f"metric is {shown(name)}, but this model's are {', '.join(names)}. Use one."
            raise GBDTError("invalid_option", message)
        return cls(name, rises(name), lambda targets, raw: objective.metrics(targets, raw)[name])

    @classmethod
    def of_function(cls, function: MetricFunction, objective: Objective) -> Self:
        """Return a caller's own metric. Of two classes, it gets the last one's probability."""

        def value(targets: Targets, raw: Floats) -> float:
            response = objective.response(raw)
            is_binary = response.ndim == 2 and objective.n_outputs == 1 and response.shape[1] == 2
            found = function(targets.labels, response[:, 1] if is_binary else response)
            if not (
                np.ndim(found) == 0
                and np.isreal(found)
                and math.isfinite(found or 0)
                and found is not None
            ):
                message = f"The metric function gave {shown(found)}. Return one finite number."
                raise GBDTError("invalid_metric", message)
            return float(found)

        name = getattr(function, "__name__", "metric")
        return cls(name, getattr(function, "greater_is_better", False), value)

    def loss(self, targets: Targets, raw: Floats) -> float:
        """Return the metric in a form of which less is better."""
        if (value := self.value(targets, raw)) is None:
            message = f"The held-out rows have no {self.name}. Choose another metric, or add rows."
            raise GBDTError("invalid_option", message)
        return as_reported(value, self.is_rising)
