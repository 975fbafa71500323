"""The difference between two models' metrics on the same rows, with its 95% interval."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from gbdt_core.compute.arrays import Ints
from gbdt_core.compute.sums import mean
from gbdt_core.data import Targets
from gbdt_core.metrics.evaluators import PairedLosses
from gbdt_core.metrics.means import Z_95
from gbdt_core.metrics.registry import RMSE, greater_is_better

# Gives a model's metrics on the rows at some positions.
MetricsOfRows = Callable[[Ints], dict[str, Any]]

_JACKKNIFE_PARTS = 30
_JACKKNIFE_SCORES = 50_000  # a table with more raw scores than this is sampled

_BEST_IN_THE_MIDDLE = ("bias", "coverage")  # so a difference does not say which model is better

UNKNOWN_DIFFERENCE = dict.fromkeys(("value", "against_value", "difference", "interval"))


def difference(ours: float, theirs: float, margin: float | None) -> dict[str, Any]:
    """Describe two values of a metric. Their difference is known to within `margin`, if given."""
    gap = ours - theirs
    interval = None if margin is None else [gap - margin, gap + margin]
    return {"value": ours, "against_value": theirs, "difference": gap, "interval": interval}


def better_model(metric: str, interval: Sequence[float] | None) -> Literal["this", "other"] | None:
    """Say which model is better, given the interval of this one's metric less the other's.

    It is neither if the interval holds 0.
    """
    if interval is None or metric in _BEST_IN_THE_MIDDLE:
        return None
    low, high = interval
    if not (low > 0 or high < 0):
        return None
    return "this" if (low > 0) == greater_is_better(metric) else "other"


def verdict(metric: str, better: str | None) -> str:
    """Put the result of `better_model` into a sentence."""
    if better is None:
        return f"Neither model is clearly better: chance could explain the difference in {metric}."
    model = "This model" if better == "this" else "The other model"
    direction = "higher" if greater_is_better(metric) else "lower"
    return f"{model} is better: its {metric} is {direction} by more than chance would explain."


def paired_difference(losses: PairedLosses, targets: Targets) -> dict[str, Any]:
    """Return the `difference` of two mean losses, with the interval of a paired test."""
    ours = mean(losses.ours, targets.weight)
    theirs = mean(losses.theirs, targets.weight)
    n_rows = len(targets)
    weight = targets.weights()
    deviations = weight * (losses.ours - losses.theirs - (ours - theirs))
    standard_error = math.sqrt((deviations**2).sum() * n_rows / max(n_rows - 1, 1)) / weight.sum()
    if losses.metric == RMSE.name:
        ours = math.sqrt(ours)
        theirs = math.sqrt(theirs)
        # A difference of squares is the difference of the roots times their sum.
        standard_error /= (ours + theirs) or 1
    return difference(ours, theirs, Z_95 * float(standard_error) if n_rows > 1 else None)


def jackknife_margins(
    targets: Targets,
    ours: MetricsOfRows,
    theirs: MetricsOfRows,
    names: Sequence[str],
    n_outputs: int,
) -> dict[str, float | None]:
    """Return the margin of each named metric's difference, by leaving out parts of the rows.

    The margins of a large table are scaled from those of a sample.
    """
    sample, part_of_row = _jackknife_parts(targets, n_outputs)
    parts = np.unique(part_of_row)
    if len(parts) < 2:
        return dict.fromkeys(names)

    def values(metrics: dict[str, Any]) -> Any:
        return np.array([metrics.get(name) for name in names], float)  # None becomes NaN

    differences = []
    for part in parts:
        kept = sample[part_of_row != part]
        differences.append(values(ours(kept)) - values(theirs(kept)))
    degrees_of_freedom = len(parts) - 1
    scale = math.sqrt(degrees_of_freedom * len(sample) / len(targets))
    standard_errors = np.std(differences, axis=0) * scale
    margins = (stdtrit(degrees_of_freedom, 0.975) * standard_errors).tolist()
    return {
        name: None if math.isnan(margin) else margin
        for name, margin in zip(names, margins, strict=True)
    }


def _jackknife_parts(targets: Targets, n_outputs: int) -> tuple[Ints, Ints]:
    """Return the positions of a random sample of the rows, and the part that each belongs to.

    A query or a series stays whole, unless there are fewer than five.
    """
    n_rows = len(targets)
    group = targets.group
    units = np.arange(n_rows) if group is None or group.max() < 4 else group
    n_units = units.max() + 1
    shuffled = np.random.default_rng(0).permutation(n_units)[units]
    share = max(_JACKKNIFE_SCORES / n_outputs / n_rows, _JACKKNIFE_PARTS / n_units)
    sample = np.flatnonzero(shuffled < min(share, 1.0) * n_units)
    return sample, shuffled[sample] % _JACKKNIFE_PARTS
