"""Losses for regression."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.objectives.base import AveragedLoss, LeafRule, Objective
from gbdt_core.objectives.moments import Moments
from gbdt_core.params import LossName

_MAX_EXPONENT = 300.0


def weighted_quantile(values: Floats, weight: Floats | None, level: float) -> float:
    if weight is None:
        return float(np.quantile(values, level, method="averaged_inverted_cdf"))
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


class SquaredError(AveragedLoss):
    name = "squared_error"
    metric = "rmse"

    def constant_for(self, moments: Moments) -> Floats:
        return np.array([moments.mean])

    def best_constant(self, y: Floats, weight: Floats | None, offset: Floats | None) -> Floats:
        return self.constant_for(Moments.of(y if offset is None else y - offset, weight))

    def derive(self, y: Floats, raw: Floats, start: int, out: Records, losses: Floats) -> None:
        _squared(y[start:], raw[0, start:], out[0, start:], losses)

    def figure(self, mean_loss: float) -> float:
        return math.sqrt(mean_loss)


@kernel
def _squared(y: Floats, raw: Floats, out: Records, losses: Floats) -> None:
    for i in range(len(losses)):
        error = raw[i] - y[i]
        out[i]["gradient"], out[i]["hessian"], losses[i] = error, 1.0, error * error


class _Elementwise(Objective):
    """A loss that is written as NumPy expressions."""

    @abstractmethod
    def terms(self, y: Floats, raw: Floats) -> tuple[Floats, Floats | float, Floats]:
        """Gradients, hessians and losses, each [output, row]."""

    def derive(self, y: Floats, raw: Floats, start: int, out: Records, losses: Floats) -> None:
        rows = slice(start, start + len(losses))
        out["gradient"][:, rows], out["hessian"][:, rows], each = self.terms(y[rows], raw[:, rows])
        each.mean(axis=0, out=losses)


class _Robust(_Elementwise):
    """A loss without useful curvature: gradients shape each tree, and residuals set its leaves."""

    @abstractmethod
    def leaf_rule(self, output: int) -> LeafRule: ...

    def best_constant(self, y: Floats, weight: Floats | None, offset: Floats | None) -> Floats:
        residuals = y if offset is None else y - offset
        return np.array([self.leaf_rule(k)(residuals, weight) for k in range(self.n_outputs)])


class Quantile(_Robust):
    name = "quantile"
    quantiles: tuple[float, ...]

    def __init__(self, levels: Sequence[float]) -> None:
        self.quantiles = tuple(levels)
        self.n_outputs = len(levels)
        self.link = "sort" if len(levels) > 1 else "identity"

    def terms(self, y: Floats, raw: Floats) -> tuple[Floats, float, Floats]:
        errors, levels = raw - y, np.array(self.quantiles)[:, None]
        gradients = (errors > 0) * (1 - levels) - (errors < 0) * levels
        return gradients, 1.0, gradients * errors

    def leaf_rule(self, output: int) -> LeafRule:
        return partial(weighted_quantile, level=self.quantiles[output])


class AbsoluteError(_Robust):
    name = "absolute_error"
    metric = "mae"

    def terms(self, y: Floats, raw: Floats) -> tuple[Floats, float, Floats]:
        return np.sign(raw - y), 1.0, np.abs(raw - y)

    def leaf_rule(self, output: int) -> LeafRule:
        return partial(weighted_quantile, level=0.5)


class Huber(_Robust):
    """Squared for errors up to `delta`, and absolute beyond."""

    name = "huber"
    huber_delta: float

    def __init__(self, delta: float) -> None:
        self.huber_delta = delta

    def terms(self, y: Floats, raw: Floats) -> tuple[Floats, float, Floats]:
        errors = raw - y
        gradients = errors.clip(-self.huber_delta, self.huber_delta)
        return gradients, 1.0, gradients * (errors - gradients / 2)

    def leaf_rule(self, output: int) -> LeafRule:
        return self._location

    def _location(self, residuals: Floats, weight: Floats | None) -> float:
        """One step from the median toward Huber's estimate (Friedman 2001)."""
        median = weighted_quantile(residuals, weight, 0.5)
        pulls = (residuals - median).clip(-self.huber_delta, self.huber_delta)
        return median + float(np.average(pulls, weights=weight))


class Tweedie(_Elementwise):
    """The deviance of a mean on the log scale. Power 1 is Poisson, and power 2 is gamma."""

    link = "log"
    max_step = 1.0

    def __init__(self, name: LossName, power: float) -> None:
        self.name, self.power = name, power

    @property
    def metric(self) -> str:
        return f"{self.name}_deviance"

    def best_constant(self, y: Floats, weight: Floats | None, offset: Floats | None) -> Floats:
        exposure = np.exp(np.zeros(len(y)) if offset is None else offset)
        observed = np.average(y * exposure ** (1 - self.power), weights=weight)
        expected = np.average(exposure ** (2 - self.power), weights=weight)
        return np.array([math.log(observed / expected) if observed else -_MAX_EXPONENT])

    def terms(self, y: Floats, raw: Floats) -> tuple[Floats, Floats, Floats]:
        power, raw = self.power, raw.clip(-_MAX_EXPONENT, _MAX_EXPONENT)
        observed, expected = y * np.exp((1 - power) * raw), np.exp((2 - power) * raw)
        if power == 1:
            half = y * (np.log(np.where(y > 0, y, 1)) - raw - 1) + expected
        elif power == 2:
            half = raw - np.log(y) + observed - 1
        else:
            least = y ** (2 - power) / ((1 - power) * (2 - power))
            half = least - observed / (1 - power) + expected / (2 - power)
        return expected - observed, (2 - power) * expected - (1 - power) * observed, 2 * half
