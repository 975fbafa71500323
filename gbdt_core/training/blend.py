"""Join the candidates into one forest, weighted and calibrated by their held-out scores."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, to_array
from gbdt_core.compute.sums import mean
from gbdt_core.data import Targets
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.model.forest import Forest
from gbdt_core.objectives import Objective

MAX_PARTS = 3
_PICKS = 8
_UNSEEN_CLASS_LOSS = 20.0  # the log loss of a row whose class its fold never saw


def blend_weights(
    scores: Floats,
    objective: Objective,
    targets: Targets,
    validation_metric: ValidationMetric | None = None,
) -> Floats:
    """Return each candidate's weight, given their held-out raw scores [candidate, row, output].

    Candidates are picked one by one, with replacement, each to improve the average so far.
    Coarse, non-negative weights overfit little (Caruana et al. 2004) and keep monotone constraints.
    """

    def loss(raw: Floats) -> float:
        if validation_metric:
            return validation_metric.loss(targets, raw)
        return mean(objective.gradients_at(targets, raw.T)[1], targets.weight)

    picks, total = np.zeros(len(scores)), np.zeros_like(scores[0])
    for n in range(1, _PICKS + 1):
        is_full = np.count_nonzero(picks) == MAX_PARTS
        allowed = np.flatnonzero(picks) if is_full else np.arange(len(scores))
        best = allowed[np.argmin([loss((total + scores[i]) / n) for i in allowed])]
        picks[best] += 1
        total += scores[best]
    return picks / _PICKS


@dataclass(frozen=True)
class Calibration:
    """Stretches the trees' sum by `scale`, and moves the base by `shift`."""

    scale: float
    shift: Floats

    @classmethod
    def of(cls, chosen: Any, n_outputs: int) -> "Calibration":
        """Return the calibration in a model's `chosen`, or none if that does not fit."""
        with suppress(TypeError, KeyError, ValueError):
            scale, shift = float(chosen["scale"]), to_array(chosen["shift"], np.float64)
            if 0.5 <= scale <= 2 and len(shift) == n_outputs and np.isfinite(shift).all():
                return cls(scale, shift)
        return cls(1.0, np.zeros(n_outputs))


def calibrate(raw: Floats, centre: Floats, objective: Objective, targets: Targets) -> Calibration:
    """Return the scale and shift with the least held-out loss, if they gain more than chance would.

    `raw` holds the held-out raw scores [row, output], and `centre` the part that no tree gave.
    An objective that cannot be rescaled has its own shift.
    """
    if not objective.can_calibrate:
        return Calibration(1.0, objective.held_out_shift(targets, raw))
    none = Calibration(1.0, np.zeros(raw.shape[1]))
    weight = targets.weights() * (objective.row_losses(targets, centre) < _UNSEEN_CLASS_LOSS)
    trees = (raw - centre).T
    scale, shift, totals = 1.0, none.shift, []
    for step in range(12):  # Newton steps, on the scale and the shifts in turn
        pairs, losses = objective.gradients_at(targets, centre.T + shift[:, None] + scale * trees)
        gradients, hessians = pairs["gradient"], pairs["hessian"]
        totals.append((weight * losses).sum())
        if step % 2:
            shift = shift - (weight * gradients).sum(axis=1) / ((weight * hessians).sum(axis=1) + 1)
        else:
            slope = (weight * gradients * trees).sum() / ((weight * hessians * trees**2).sum() + 1)
            scale = float(np.clip(scale - slope, 0.5, 2))
    # Akaike's rule: each fitted number must save one unit of log loss.
    return Calibration(scale, shift) if totals[0] - totals[-1] > 1 + len(shift) else none


def interleave(forests: Sequence[Forest], weights: Floats, calibration: Calibration) -> Forest:
    """Join weighted forests into one, whose first rounds hold the first rounds of every part."""
    scaled = [each.scaled(w) for each, w in zip(forests, weights * calibration.scale, strict=True)]
    places = [(t // f.n_outputs + 0.5) / f.n_rounds for f in forests for t in range(f.n_trees)]
    base = (weights[:, None] * [forest.base for forest in forests]).sum(axis=0)
    return Forest.join(scaled, base + calibration.shift, np.argsort(places, kind="stable"))
