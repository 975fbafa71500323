"""Log loss, for two classes and for more."""

import math

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.intrinsics import power_of_two
from gbdt_core.compute.jit import kernel
from gbdt_core.objectives.base import AveragedLoss
from gbdt_core.objectives.moments import Moments

_MIN_SHARE = 1e-12  # keeps the log odds of an absent class finite
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(23, 0, -2))


class Logistic(AveragedLoss):
    """`y` is the probability of the positive class."""

    name = "log_loss"
    link = "logit"
    max_step = 10.0
    min_hessian = 1e-3

    def constant_for(self, moments: Moments) -> Floats:
        share = min(max(moments.mean, _MIN_SHARE), 1 - _MIN_SHARE)
        return np.array([math.log(share / (1 - share))])

    def best_constant(self, y: Floats, weight: Floats | None, offset: Floats | None) -> Floats:
        base = self.constant_for(Moments.of(y, weight))
        if offset is not None:
            share = 1 / (1 + math.exp(-base[0]))
            base -= np.average(offset, weights=weight)
            for _ in range(30):  # Newton's method, damped
                p = (1 + np.tanh((offset + base) / 2)) / 2
                slope = np.average(p * (1 - p), weights=weight) + _MIN_SHARE
                base -= np.clip((np.average(p, weights=weight) - share) / slope, -1, 1)
        return base

    def derive(self, y: Floats, raw: Floats, start: int, out: Records, losses: Floats) -> None:
        _logistic(y[start:], raw[0, start:], out[0, start:], losses)


class Softmax(AveragedLoss):
    """`y` is the position of the class."""

    name = "log_loss"
    link = "softmax"
    max_step = Logistic.max_step
    min_hessian = Logistic.min_hessian

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def constant_for(self, moments: Moments) -> Floats:
        return np.asarray(np.log(np.maximum(moments.shares, _MIN_SHARE)))

    def best_constant(self, y: Floats, weight: Floats | None, offset: Floats | None) -> Floats:
        return self.constant_for(Moments.of(y, weight, self.n_outputs))

    def derive(self, y: Floats, raw: Floats, start: int, out: Records, losses: Floats) -> None:
        _softmax(y[start:], raw, start, out, losses, np.empty(len(losses)))


@kernel
def _logistic(y: Floats, raw: Floats, out: Records, losses: Floats) -> None:
    odds = losses  # of the less likely class; three short loops run faster than one long one
    for i in range(len(losses)):
        odds[i] = _exp_of_negative(-abs(raw[i]))
    for i in range(len(losses)):
        unlikely = odds[i] / (1 + odds[i])
        out[i]["gradient"] = (1 - y[i]) - unlikely if raw[i] > 0 else unlikely - y[i]
        out[i]["hessian"] = unlikely * (1 - unlikely)
    for i in range(len(losses)):
        losses[i] = _log_of_one_plus(odds[i]) + max(raw[i], 0.0) - y[i] * raw[i]


@kernel
def _softmax(
    y: Floats, raw: Floats, start: int, out: Records, losses: Floats, totals: Floats
) -> None:
    n_classes, highest = len(raw), losses
    for i in range(len(losses)):
        highest[i], totals[i] = -np.inf, 0.0
    for k in range(n_classes):
        scores = raw[k][start:]
        for i in range(len(losses)):
            highest[i] = max(highest[i], scores[i])
    for k in range(n_classes):
        scores, cells = raw[k][start:], out[k][start:]
        for i in range(len(losses)):
            odds = _exp_of_negative(scores[i] - highest[i])
            cells[i]["gradient"] = cells[i]["hessian"] = odds  # with no gaps, the stores vectorise
            totals[i] += odds
    damping = n_classes / (n_classes - 1)  # all classes step at once (Friedman 2001)
    for k in range(n_classes):
        cells = out[k][start:]
        for i in range(len(losses)):
            p = cells[i]["gradient"] / totals[i]
            cells[i]["gradient"], cells[i]["hessian"] = p - (y[i] == k), damping * p * (1 - p)
    for i in range(len(losses)):
        losses[i] = np.log(totals[i]) + highest[i] - raw[int(y[i]), start + i]


# The C library's exp and log take one number at a time. These series vectorise, and are good to
# 1e-12 or better.


@kernel
def _exp_of_negative(x: float) -> float:
    x = max(x, -700.0)
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest, total = x - twos * math.log(2), 0.0
    for n in range(len(_EXP_SERIES)):
        total = total * rest + _EXP_SERIES[n]
    return float(total * power_of_two(np.int32(twos)))


@kernel
def _log_of_one_plus(x: float) -> float:
    """For x in [0, 1]."""
    ratio, total = x / (2 + x), 0.0
    for n in range(len(_LOG_SERIES)):
        total = total * (ratio * ratio) + _LOG_SERIES[n]
    return total * ratio
