"""Correct a blend's raw scores by a scale and a shift, which are fitted on held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.objectives import Objective

MIN_SCALE, MAX_SCALE = 0.5, 2
_N_STEPS = 12
_UNSEEN_CLASS_LOSS = 20.0  # the log loss of a row whose class its fold never saw


@dataclass(frozen=True)
class Calibration:
    """Stretches the trees' sum by `scale`, and moves the base value by `shift` [output]."""

    scale: float
    shift: Floats

    @classmethod
    def identity(cls, n_outputs: int) -> Self:
        """Return the calibration that changes nothing."""
        return cls(1.0, np.zeros(n_outputs))

    @property
    def is_identity(self) -> bool:
        """Whether it changes nothing."""
        return self.scale == 1 and not self.shift.any()

    def apply(self, raw: Floats, start: Floats) -> Floats:
        """Return calibrated raw scores [row, output]. `start` holds the scores before any tree."""
        return start + self.shift + self.scale * (raw - start)


def calibrate(raw: Floats, start: Floats, objective: Objective, targets: Targets) -> Calibration:
    """Return the scale and shift with the least held-out loss, if they gain more than chance would.

    `raw` holds the held-out raw scores [row, output], and `start` those before any tree. An
    objective that cannot be rescaled supplies its own shift.
    """
    if not objective.can_calibrate:
        return Calibration(1.0, objective.held_out_shift(targets, raw))
    n_outputs = raw.shape[1]
    is_class_seen = objective.row_losses(targets, start) < _UNSEEN_CLASS_LOSS
    weight = targets.weights() * is_class_seen
    tree_sums = (raw - start).T  # [output, row]
    scale = 1.0
    shift = np.zeros(n_outputs)
    total_losses = []
    for step in range(_N_STEPS):  # Newton's method, on the scale and on the shifts in turn
        scores = start.T + shift[:, None] + scale * tree_sums
        derivatives, losses = objective.gradients_at(targets, scores)
        total_losses.append((weight * losses).sum())
        gradients = weight * derivatives["gradient"]
        hessians = weight * derivatives["hessian"]
        if step % 2 == 0:
            change = (gradients * tree_sums).sum() / ((hessians * tree_sums**2).sum() + 1)
            scale = float(np.clip(scale - change, MIN_SCALE, MAX_SCALE))
        else:
            shift = shift - gradients.sum(axis=1) / (hessians.sum(axis=1) + 1)
    # By Akaike's rule, each fitted number must save one unit of log loss.
    if total_losses[0] - total_losses[-1] > 1 + n_outputs:
        return Calibration(scale, shift)
    return Calibration.identity(n_outputs)
