"""What boosting needs of a loss: its link, its best constant, its gradients and its leaves."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Targets
from gbdt_core.objectives.leaves import LeafRule
from gbdt_core.objectives.links import Link

GRADIENTS = np.dtype([("gradient", "f8"), ("hessian", "f8")], align=True)


class Start(NamedTuple):
    """Some rows before the first tree."""

    targets: Targets  # those to boost against
    scores: Floats  # [output, row]
    origin: float  # the raw score that a running score of zero stands for


class Loss(ABC):
    """A function to minimise. It must give its `base_value` and `gradients`, and may keep the rest.

    The running `scores` of boosting are [output, row], but a model's `raw` ones are [row, output].
    """

    loss: ClassVar[str]  # the name that the param `loss` gives
    max_step: ClassVar[float] = math.inf  # caps a Newton step, since hessians may vanish
    min_hessian: ClassVar[float] = 0.0  # the least that a leaf's hessians may sum to
    # If a row's gradient depends on other rows, they are not divided among threads or machines.
    rows_are_independent: ClassVar[bool] = True
    can_calibrate: ClassVar[bool] = False  # whether automatic mode may rescale the raw scores

    @property
    def link(self) -> Link:
        """How raw scores relate to the target's scale."""
        return Link()

    @property
    def n_outputs(self) -> int:
        """How many raw scores a row has, which is how many trees a round grows."""
        return 1

    @property
    def metric(self) -> str:
        """The name under which the loss is reported."""
        return self.loss

    @abstractmethod
    def base_value(self, targets: Targets) -> Floats:
        """Return the constant raw score [output] with the least loss."""

    def start(self, targets: Targets, base: Floats) -> Start:
        """Return what boosting starts from, given the base value [output]."""
        scores = np.repeat(base[:, None], len(targets), axis=1)
        if (start := targets.start()) is not None:
            scores += start.T
        return Start(_for_kernels(targets), scores, origin=0.0)

    @abstractmethod
    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        """Compute the unweighted gradients and losses of the `len(losses)` rows from `start`.

        Gradients and hessians go to those rows of `out` [output, row], an array of `GRADIENTS`.
        """

    def gradients_of_all(
        self, targets: Targets, scores: Floats, out: Records, losses: Floats, pool: ThreadPool
    ) -> None:
        """Do what `gradients` does for all rows. Rows that are not independent are divided here."""
        self.gradients(targets, scores, 0, out, losses)

    def first_gradients(self, targets: Targets, base: Floats) -> Records:
        """Return the gradients [output, row] before any tree, from which transforms learn."""
        start = self.start(targets, base)
        gradients, _ = self.gradients_at(start.targets, start.scores)
        return gradients

    def gradients_at(self, targets: Targets, scores: Floats) -> tuple[Records, Floats]:
        """Return the gradients [output, row] and the losses [row] of all rows."""
        gradients = np.empty(scores.shape, GRADIENTS)
        losses = np.empty(len(targets))
        self.gradients(_for_kernels(targets), np.ascontiguousarray(scores), 0, gradients, losses)
        return gradients, losses

    def row_losses(self, targets: Targets, raw: Floats) -> Floats:
        """Return the loss [row] of raw scores [row, output]."""
        return self.gradients_at(targets, raw.T)[1]

    def typical_hessian(self, targets: Targets) -> float:
        """Return the size of one row's hessian, if that depends on the scale of the labels."""
        return 1.0

    def held_out_shift(self, targets: Targets, raw: Floats) -> Floats:
        """Return what to add to each raw score [output], given those of held-out rows."""
        return np.zeros(self.n_outputs)

    def leaf_rule(self, output: int) -> LeafRule | None:
        """Return how leaves are set from residuals, or None if they take a Newton step."""
        return None


def _for_kernels(targets: Targets) -> Targets:
    """Give the labels one layout in memory, so that each kernel is compiled only once."""
    labels = np.require(targets.labels, float, ["C", "W"])
    return targets if labels is targets.labels else replace(targets, labels=labels)
