"""Choose the params that the user of a forecast has left out."""

from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.training import TrainParams

_MANY_ZEROS = 0.1  # as a share of the values
_SMALL_COUNT = 5  # if the median of some counts is no more, it lies far from their mean


class Effort(NamedTuple):
    """How much work a training does."""

    n_examples: int  # at most
    n_rounds: int  # at most
    learning_rate: float
    leaf_factors: tuple[float, ...]  # the backtest tries trees of these relative sizes


EFFORTS = {
    "fast": Effort(100_000, 250, 0.12, (1,)),
    "balanced": Effort(300_000, 600, 0.06, (1,)),
    "best": Effort(600_000, 1_500, 0.03, (1, 0.3)),
}


def default_loss(values: Floats) -> str:
    """Return the loss for these values [row]: the median's, unless that would not add up.

    The median of sales that are mostly 0 is 0, so values with many zeros get a loss for the mean.
    """
    has_many_zeros = np.mean(values == 0) >= _MANY_ZEROS
    if values.min() < 0:
        return "squared_error" if has_many_zeros else "absolute_error"
    are_small_counts = not (values % 1).any() and np.median(values) <= _SMALL_COUNT
    return "poisson" if has_many_zeros or are_small_counts else "absolute_error"


def candidates(params: TrainParams, effort: Effort, n_examples: int) -> list[dict[str, Any]]:
    """Return the params that the backtest tries. Examples overlap, so leaves are kept large."""
    tried = []
    for factor in effort.leaf_factors:
        defaults = {
            "n_estimators": effort.n_rounds,
            "early_stopping_rounds": None if params.n_estimators else 40,
            "learning_rate": effort.learning_rate,
            "max_leaves": round(factor * min(max(n_examples // 1_000, 8), 96)),
            "min_samples_leaf": min(max(n_examples // 100, 1), 60),
            "colsample": 0.5,
        }
        settings = {name: getattr(params, name) or default for name, default in defaults.items()}
        if settings not in tried:
            tried.append(settings)
    return tried
