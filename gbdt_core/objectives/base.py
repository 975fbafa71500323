"""What the boosting loop asks of a loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.objectives.moments import Moments
from gbdt_core.params import Link, LossName

DERIVATIVES = np.dtype([("gradient", "f8"), ("hessian", "f8")], align=True)
# The best constant for some rows, from their residuals and weights.
LeafRule = Callable[[Floats, Floats | None], float]


class Objective(ABC):
    """Raw scores and derivatives are [output, row]."""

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
    def derive(self, y: Floats, raw: Floats, start: int, out: Records, losses: Floats) -> None:
        """Write `out` the derivatives of the `len(losses)` rows from `start`, and their losses."""

    def leaf_rule(self, output: int) -> LeafRule | None:
        """How to set leaves where a Newton step will not do."""
        return None

    @property
    def metric(self) -> str:
        """The name under which `figure` is reported."""
        return self.name

    def figure(self, mean_loss: float) -> float:
        return mean_loss

    def at(self, y: Floats, raw: Floats) -> tuple[Records, Floats]:
        """The derivatives and the loss of each row."""
        derivatives, losses = np.empty(raw.shape, DERIVATIVES), np.empty(len(y))
        y, raw = np.require(y, float, ["C", "W"]), np.ascontiguousarray(raw)
        self.derive(y, raw, 0, derivatives, losses)
        return derivatives, losses

    def per_row(self, y: Floats, raw: Floats) -> Floats:
        return self.at(y, raw)[1]


class AveragedLoss(Objective):
    """A loss whose best constant follows from averages, so no machine needs all the rows."""

    @abstractmethod
    def constant_for(self, moments: Moments) -> Floats:
        """The best constant for labels with no offset."""
