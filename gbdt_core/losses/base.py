"""What the boosting loop asks of a loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from gbdt_core.arrays import Floats
from gbdt_core.losses.moments import Moments
from gbdt_core.params import Link, LossName

# The best constant for some rows, from their residuals and weights.
LeafRule = Callable[[Floats, Floats | None], float]


class Loss(ABC):
    """Raw scores, gradients and hessians are [output, row]."""

    name: LossName
    link: Link = "identity"
    n_outputs = 1
    quantiles: tuple[float, ...] | None = None
    huber_delta: float | None = None
    max_step = math.inf  # the cap on a Newton step, against vanishing hessians
    min_hessian = 0.0  # the least that a leaf's hessians may sum to

    @abstractmethod
    def best_constant(self, y: Floats, weight: Floats | None, offset: Floats | None) -> Floats:
        """The base value [output] with the least loss."""

    @abstractmethod
    def derive(
        self,
        y: Floats,
        raw: Floats,
        start: int,
        gradients: Floats,
        hessians: Floats,
        losses: Floats,
    ) -> None:
        """Write the derivatives of the `len(losses)` rows from `start`, and their `losses`."""

    def leaf_rule(self, output: int) -> LeafRule | None:
        """How to set leaves where a Newton step will not do."""
        return None

    @property
    def metric(self) -> str:
        """The name under which `figure` is reported."""
        return self.name

    def figure(self, mean_loss: float) -> float:
        return mean_loss

    def per_row(self, y: Floats, raw: Floats) -> Floats:
        """The loss of each row."""
        raw, losses = np.ascontiguousarray(raw), np.empty(len(y))
        self.derive(
            np.require(y, float, ["C", "W"]), raw, 0, np.empty_like(raw), np.empty_like(raw), losses
        )
        return losses


class AveragedLoss(Loss):
    """A loss whose best constant follows from averages, so no machine needs all the rows."""

    @abstractmethod
    def constant_for(self, moments: Moments) -> Floats:
        """The best constant for labels with no offset."""
