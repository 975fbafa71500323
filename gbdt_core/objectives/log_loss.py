"""The kernels that compute the gradients, hessians and values of the log loss.

The C library's exp and log take one number at a time. The series that stand in for them here
vectorise, and are good to 1e-12 or better.
"""

import math

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.intrinsics import power_of_two
from gbdt_core.compute.jit import kernel

_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(23, 0, -2))


@kernel
def logistic(labels: Floats, scores: Floats, out: Records, losses: Floats) -> None:
    """Fill `out` and `losses` for the first `len(losses)` rows, whose scores are log odds."""
    odds = losses  # of the less likely class; three short loops run faster than one long one
    for i in range(len(losses)):
        odds[i] = _exp_of_negative(-abs(scores[i]))
    for i in range(len(losses)):
        unlikely = odds[i] / (1 + odds[i])
        out[i]["gradient"] = (1 - labels[i]) - unlikely if scores[i] > 0 else unlikely - labels[i]
        out[i]["hessian"] = unlikely * (1 - unlikely)
    for i in range(len(losses)):
        losses[i] = _log_of_one_plus(odds[i]) + max(scores[i], 0.0) - labels[i] * scores[i]


@kernel
def softmax(
    labels: Floats, scores: Floats, start: int, out: Records, losses: Floats, totals: Floats
) -> None:
    """Fill `out` [class, row] and `losses` for the `len(losses)` rows from `start`.

    `scores` is [class, row]. `labels` begins at `start`, and `totals` is a buffer like `losses`.
    """
    n_classes = len(scores)
    highest = losses  # which is free until the last loop
    for i in range(len(losses)):
        highest[i] = -np.inf
        totals[i] = 0.0
    for k in range(n_classes):
        class_scores = scores[k][start:]
        for i in range(len(losses)):
            highest[i] = max(highest[i], class_scores[i])
    for k in range(n_classes):
        class_scores = scores[k][start:]
        pairs = out[k][start:]
        for i in range(len(losses)):
            odds = _exp_of_negative(class_scores[i] - highest[i])
            pairs[i]["gradient"] = pairs[i]["hessian"] = odds  # with no gaps, the stores vectorise
            totals[i] += odds
    damping = n_classes / (n_classes - 1)  # all classes step at once (Friedman 2001)
    for k in range(n_classes):
        pairs = out[k][start:]
        for i in range(len(losses)):
            p = pairs[i]["gradient"] / totals[i]
            pairs[i]["gradient"] = p - (labels[i] == k)
            pairs[i]["hessian"] = damping * p * (1 - p)
    for i in range(len(losses)):
        losses[i] = np.log(totals[i]) + highest[i] - scores[int(labels[i]), start + i]


@kernel
def _exp_of_negative(x: float) -> float:
    """Return e to the power of x, for x of 0 or less."""
    x = max(x, -700.0)
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = x - twos * math.log(2)
    total = 0.0
    for n in range(len(_EXP_SERIES)):
        total = total * rest + _EXP_SERIES[n]
    return float(total * power_of_two(np.int32(twos)))


@kernel
def _log_of_one_plus(x: float) -> float:
    """Return log(1 + x), for x from 0 to 1."""
    ratio = x / (2 + x)
    total = 0.0
    for n in range(len(_LOG_SERIES)):
        total = total * (ratio * ratio) + _LOG_SERIES[n]
    return total * ratio
