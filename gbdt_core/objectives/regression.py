"""Objectives that predict a number: a mean, a median, quantiles or a count."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sums import mean
from gbdt_core.data import Dataset, Targets
from gbdt_core.data.parse.columns import parse_complete
from gbdt_core.data.parse.durations import read_durations, unit_of_time
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError
from gbdt_core.metrics.evaluators import Evaluator, RegressionEvaluator
from gbdt_core.objectives.base import AveragedObjective, Objective, SumsOf
from gbdt_core.objectives.leaves import LeafRule
from gbdt_core.objectives.links import Link, Log, Sort
from gbdt_core.objectives.loss import Start
from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.sums import LabelSums
from gbdt_core.objectives.tasks import read_flags
from gbdt_core.params import Params

_MAX_LABEL = 1e100  # its square, summed, must stay finite
_MAX_EXPONENT = 300.0
_SMALL_COUNT = 20  # under any loss, whole numbers that are mostly below this are counts


class Regression(Objective):
    """What all regression losses share. A new one needs `base_value` and `terms`."""

    def terms(self, labels: Floats, scores: Floats) -> tuple[Floats, Floats | float, Floats]:
        """Return the gradients, hessians and losses [output, row], as NumPy expressions."""
        raise NotImplementedError

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        rows = slice(start, start + len(losses))
        gradients, hessians, losses_by_output = self.terms(targets.labels[rows], scores[:, rows])
        out["gradient"][:, rows] = gradients
        out["hessian"][:, rows] = hessians
        losses_by_output.mean(axis=0, out=losses)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"duration_unit": self.target.duration_unit}

    def read_labels(self, column: RawColumn) -> Floats:
        if unit := unit_of_time(column.unit):
            return read_durations(column, unit)
        flags = read_flags(column)
        return parse_complete(column, "target") if flags is None else flags

    def check_targets(self, data: Dataset) -> None:
        is_huge = np.abs(data.targets.labels) > _MAX_LABEL
        refuse_labels(data, is_huge, f"is beyond ±{_MAX_LABEL:g}. Rescale the column")

    @property
    def has_intervals(self) -> bool:
        return self.n_outputs == 1

    def are_counts(self, labels: Floats) -> bool:
        return _are_whole(labels) and bool(np.median(labels) < _SMALL_COUNT)

    @property
    def evaluator(self) -> Evaluator:
        return RegressionEvaluator(
            self.metric,
            self.row_losses,
            self._point_prediction,
            self.rows_are_independent,
            has_log_link=self.link.name == "log",
        )

    def _point_prediction(self, raw: Floats) -> Floats:
        """Return the one number [row] whose errors are measured."""
        return self.response(raw)


class ResidualLoss(Objective):
    """A loss that depends on the labels and the scores only through their difference."""

    def start(self, targets: Targets, base: Floats) -> Start:
        """Take the base off the labels, so that a target far from zero keeps all its digits."""
        origin = float(base[0])
        centred = replace(targets, labels=targets.labels - origin)
        return super().start(centred, base - origin)._replace(origin=origin)


class SquaredLoss(ResidualLoss, AveragedObjective):
    """Squared error, which serves both regression and two classes."""

    loss = "squared_error"
    metric = "rmse"

    def base_value_from(self, sums_of: SumsOf) -> Floats:
        return np.array([sums_of(_residual_sums).mean])

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        _squared_error(targets.labels[start:], scores[0, start:], out[0, start:], losses)


@kernel
def _squared_error(labels: Floats, scores: Floats, out: Records, losses: Floats) -> None:
    for i in range(len(losses)):
        error = scores[i] - labels[i]
        out[i]["gradient"] = error
        out[i]["hessian"] = 1.0
        losses[i] = error * error


class SquaredError(SquaredLoss, Regression):
    """Predicts the mean."""


class RobustLoss(ResidualLoss, Regression):
    """A loss without useful curvature. Gradients shape each tree, and residuals set its leaves."""

    @abstractmethod
    def leaf_rule(self, output: int) -> LeafRule: ...

    def base_value(self, targets: Targets) -> Floats:
        residuals = _less_offset(targets)
        rules = map(self.leaf_rule, range(self.n_outputs))
        return np.array([rule(residuals, targets.weight) for rule in rules])


class AbsoluteError(RobustLoss):
    """Predicts the median."""

    loss = "absolute_error"
    metric = "mae"

    def terms(self, labels: Floats, scores: Floats) -> tuple[Floats, float, Floats]:
        return np.sign(scores - labels), 1.0, np.abs(scores - labels)

    def leaf_rule(self, output: int) -> LeafRule:
        return LeafRule(0.5)


@dataclass(frozen=True, eq=False)
class Huber(RobustLoss):
    """Squared for errors up to `huber_delta`, and absolute beyond."""

    huber_delta: float = 1.0
    loss = "huber"

    def first_fit_objective(self, params: Params) -> Objective | None:
        return None if params.huber_delta else AbsoluteError(self.target)

    def with_residuals(self, residuals: Floats, weight: Floats | None) -> Self:
        """Take 1.345 robust standard deviations of the residuals, which gives 95% efficiency."""
        sizes = np.abs(residuals)
        median = LeafRule(0.5)(sizes, weight)
        if median == 0 and sizes.any():  # most rows are met exactly, so the others set the scale
            median = LeafRule(0.5)(sizes[sizes != 0])
        return replace(self, huber_delta=1.345 * 1.4826 * median or 1.0)

    def terms(self, labels: Floats, scores: Floats) -> tuple[Floats, float, Floats]:
        errors = scores - labels
        gradients = errors.clip(-self.huber_delta, self.huber_delta)
        return gradients, 1.0, gradients * (errors - gradients / 2)

    def leaf_rule(self, output: int) -> LeafRule:
        return LeafRule(0.5, self.huber_delta)


@dataclass(frozen=True, eq=False)
class Quantile(RobustLoss):
    """The pinball loss, with one output for each of the `quantiles`, the lowest first."""

    quantiles: Sequence[float] = (0.5,)
    loss = "quantile"

    @property
    def link(self) -> Link:
        return Sort() if self.n_outputs > 1 else Link()

    @property
    def n_outputs(self) -> int:
        return len(self.quantiles)

    @property
    def output_names(self) -> tuple[float, ...]:
        return tuple(self.quantiles)

    @property
    def meanings(self) -> list[Meaning]:
        [of_target] = super().meanings
        meanings = []
        for quantile in self.quantiles:
            prediction = f"{quantile} quantile of {of_target.prediction}"
            meanings.append(Meaning(f"quantile {quantile}", prediction, prediction))
        return meanings

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"quantiles": self.quantiles}

    def terms(self, labels: Floats, scores: Floats) -> tuple[Floats, float, Floats]:
        errors = scores - labels
        levels = np.array(self.quantiles)[:, None]
        gradients = (errors > 0) * (1 - levels) - (errors < 0) * levels
        return gradients, 1.0, gradients * errors

    def leaf_rule(self, output: int) -> LeafRule:
        return LeafRule(self.quantiles[output])

    def held_out_shift(self, targets: Targets, raw: Floats) -> Floats:
        """Move each quantile until the right share of held-out rows lies below it."""
        residuals = targets.labels - raw.T
        rules = [self.leaf_rule(output) for output in range(self.n_outputs)]
        return np.array([rule(residuals[k], targets.weight) for k, rule in enumerate(rules)])

    def answer_columns(self, raw: Floats) -> dict[str, Any]:
        if self.n_outputs == 1:
            return super().answer_columns(raw)
        names = (f"prediction_{quantile}" for quantile in self.quantiles)
        return dict(zip(names, self.response(raw).T, strict=True))

    def _point_prediction(self, raw: Floats) -> Floats:
        """Of several quantiles, the one nearest the median stands for the prediction."""
        return np.sort(raw, axis=1)[:, np.abs(np.array(self.quantiles) - 0.5).argmin()]

    def row_losses(self, targets: Targets, raw: Floats) -> Floats:
        return super().row_losses(targets, np.sort(raw, axis=1))


class Deviance(AveragedObjective, Regression):
    """The deviance of a mean that is modelled on the log scale."""

    link = Log()
    max_step = 1.0

    @property
    @abstractmethod
    def power(self) -> float:
        """The power of the mean that the variance follows."""

    @property
    def metric(self) -> str:
        return f"{self.loss}_deviance"

    def check_targets(self, data: Dataset) -> None:
        super().check_targets(data)
        labels = data.targets.labels
        allows_zero = self.power < 2
        is_bad = labels < 0 if allows_zero else labels <= 0
        needs = "of 0 or more" if allows_zero else "above 0"
        fault = f"does not fit the {self.loss} loss, which needs values {needs}. Fix it or the loss"
        refuse_labels(data, is_bad, fault)

    def configured(self, params: Params, targets: Targets) -> Self:
        if not params.continue_from and self._has_exposures(targets):
            raise GBDTError(
                "offset_not_log",
                f"Under the {self.loss} loss, the offset is added to the logarithm of the mean, "
                "but this one looks like an exposure itself. Set offset to a column that holds "
                "its natural logarithm. If it does already, subtract its mean from it.",
            )
        return super().configured(params, targets)

    def _has_exposures(self, targets: Targets) -> bool:
        """Say whether the offset's logarithm suits the labels clearly better than it does."""
        if targets.offset is None or targets.offset.min() < 0 or not targets.offset.any():
            return False
        if targets.labels.min() < 0:  # which `check_targets` refuses
            return False
        exposed = targets.take(np.flatnonzero(targets.offset))
        logged = replace(exposed, offset=np.log(np.asarray(exposed.offset)))
        # The gain must be a hundredth at least, and more than chance would give so many rows.
        margin = max(0.01, 10 / len(exposed))
        return self._least_loss(exposed) > (1 + margin) * self._least_loss(logged)

    def _least_loss(self, targets: Targets) -> float:
        with np.errstate(all="ignore"):
            scores = self.start(targets, self.base_value(targets)).scores
            return mean(self.row_losses(targets, scores.T), targets.weight)

    def typical_hessian(self, targets: Targets) -> float:
        positive = targets.labels[targets.labels > 0]
        return float(np.median(positive) ** (2 - self.power)) if len(positive) else 1.0

    def base_value_from(self, sums_of: SumsOf) -> Floats:
        observed = sums_of(partial(_exposure_sums, 1 - self.power, True)).mean
        expected = sums_of(partial(_exposure_sums, 2 - self.power, False)).mean
        return np.array([math.log(observed / expected) if observed else -_MAX_EXPONENT])

    def terms(self, labels: Floats, scores: Floats) -> tuple[Floats, Floats, Floats]:
        power = self.power
        scores = scores.clip(-_MAX_EXPONENT, _MAX_EXPONENT)
        observed = labels * np.exp((1 - power) * scores)
        expected = np.exp((2 - power) * scores)
        if power == 1:
            half = labels * (np.log(np.where(labels > 0, labels, 1)) - scores - 1) + expected
        elif power == 2:
            half = scores - np.log(labels) + observed - 1
        else:
            least = labels ** (2 - power) / ((1 - power) * (2 - power))
            half = least - observed / (1 - power) + expected / (2 - power)
        gradients = expected - observed
        hessians = (2 - power) * expected - (1 - power) * observed
        return gradients, hessians, 2 * half


@dataclass(frozen=True, eq=False)
class Tweedie(Deviance):
    """For amounts that are often exactly zero."""

    tweedie_power: Annotated[float, Field(gt=1, lt=2)] = 1.5
    loss = "tweedie"

    @property
    def power(self) -> float:
        return self.tweedie_power


class Poisson(Deviance):
    """For counts, whose variance grows as their mean."""

    loss = "poisson"
    power = 1.0

    def are_counts(self, labels: Floats) -> bool:
        return _are_whole(labels)


class Gamma(Deviance):
    """For positive amounts, whose spread grows as their mean."""

    loss = "gamma"
    power = 2.0


def _are_whole(labels: Floats) -> bool:
    """Say whether all the labels are among 0, 1, 2 and so on."""
    return bool(((labels >= 0) & (labels == np.floor(labels))).all())


def _residual_sums(targets: Targets) -> LabelSums:
    return LabelSums.of(replace(targets, labels=_less_offset(targets)))


def _exposure_sums(power: float, times_label: bool, targets: Targets) -> LabelSums:
    """Sum a power of the rows' exposures, which are e to the offset, perhaps times the labels."""
    offset = np.zeros(len(targets)) if targets.offset is None else targets.offset
    terms = np.exp(power * offset.clip(-_MAX_EXPONENT, _MAX_EXPONENT))
    return LabelSums.of(replace(targets, labels=terms * targets.labels if times_label else terms))


def _less_offset(targets: Targets) -> Floats:
    return targets.labels if targets.offset is None else targets.labels - targets.offset


def refuse_labels(data: Dataset, is_bad: np.ndarray[Any, Any], fault: str) -> None:
    """Refuse the first of the rows that `is_bad` [row] marks. `fault` follows its label."""
    if is_bad.any():
        first = int(is_bad.argmax())
        name = data.schema.target.name
        row = data.row_number(first)
        message = f'Column "{name}", row {row}: {data.targets.labels[first]:g} {fault}.'
        raise GBDTError("invalid_target", message, name, row)
