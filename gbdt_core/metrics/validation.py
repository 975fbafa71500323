"""The metric of held-out rows that early stopping and the search go by, in place of the loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.metrics import registry
from gbdt_core.metrics.evaluators import Evaluator

# Takes labels and the response, and gives a number. Less is better, unless the function has the
# attribute `greater_is_better`.
MetricFunction = Callable[[Floats, Floats], float]


def as_reported(loss: float, greater_is_better: bool) -> float:
    """Turn a loss into its metric, or back.

    Training always minimises, so where greater is better, the loss is 1 less the metric.
    """
    return 1 - loss if greater_is_better else loss


@dataclass(frozen=True)
class ValidationMetric:
    """A metric from the registry or from a caller, ready to be computed after each round."""

    name: str
    greater_is_better: bool
    value: Callable[[Targets, Floats], float | None]  # of raw scores [row, output]

    @classmethod
    def named(cls, name: str, evaluator: Evaluator) -> Self:
        """Return one of an evaluator's metrics, or refuse a name that it lacks."""
        if name not in evaluator.names:
            known = ", ".join(evaluator.names)
            message = f"metric is {shown(name)}, but this model's are {known}. Use one."
            raise GBDTError("invalid_option", message)

        def value(targets: Targets, raw: Floats) -> Any:
            return evaluator.metrics(targets, raw)[name]

        return cls(name, registry.greater_is_better(name), value)

    @classmethod
    def of_function(cls, function: MetricFunction, response: Callable[[Floats], Floats]) -> Self:
        """Return a caller's own metric, which gets the labels and the `response` of raw scores.

        Of two classes, it gets only the last one's probability.
        """

        def value(targets: Targets, raw: Floats) -> float:
            predicted = response(raw)
            is_binary = raw.shape[1] == 1 and predicted.shape[1:] == (2,)
            result = function(targets.labels, predicted[:, 1] if is_binary else predicted)
            if not _is_finite_number(result):
                message = f"The metric function gave {shown(result)}. Return one finite number."
                raise GBDTError("invalid_metric", message)
            return float(result)

        name = getattr(function, "__name__", "metric")
        return cls(name, getattr(function, "greater_is_better", False), value)

    def loss(self, targets: Targets, raw: Floats) -> float:
        """Return the metric of raw scores [row, output] in a form of which less is better."""
        value = self.value(targets, raw)
        if value is None:
            message = f"The held-out rows have no {self.name}. Choose another metric, or add rows."
            raise GBDTError("invalid_option", message)
        return as_reported(value, self.greater_is_better)


def _is_finite_number(value: Any) -> bool:
    if value is None or np.ndim(value) != 0:
        return False
    return bool(np.isreal(value)) and math.isfinite(value)
