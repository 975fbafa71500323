"""Later dates: take the trend out of the training period, and learn how far it goes on.

Before the search, the slope within the training period is taken out, or else trees would imitate
it with the month and the day of the year. After the search, the chosen blend is validated on folds
that go forward in time. Their errors give the slope past the last date, the figures for later
dates, and their intervals.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_core.capabilities import TREND, suits_any
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Targets
from gbdt_core.data.folds import pick_rows
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.model.report import Chosen
from gbdt_core.model.uses import LaterDates
from gbdt_core.objectives import Objective
from gbdt_core.training.auto.repeat import validate_as_chosen
from gbdt_core.training.problem import TrainingProblem, ValidatedUse, raw_scores
from gbdt_core.training.progress import Progress
from gbdt_core.training.uses.columns import without_column
from gbdt_core.training.uses.probe import PROBE_ROWS, quick_forest
from gbdt_core.training.uses.trend import fit_slopes, staircase
from gbdt_core.training.validation import ValidationPlan

_N_FOLDS = 2


class Period(NamedTuple):
    """The training rows' times [row], which come from the model's column at `column`."""

    column: int
    times: Floats

    @property
    def last(self) -> float:
        """The latest time."""
        return float(self.times.max())

    @property
    def length(self) -> float:
        """The time from the first row to the last."""
        return float(np.ptp(self.times))


def fit_past_trend(problem: TrainingProblem, period: Period) -> Forest | None:
    """Return the trend within the training period that the other columns do not explain.

    Only a numeric target gets one, since carrying the odds of classes forward tends to do harm.
    """
    if not suits_any(TREND, [problem.objective.target.task]):
        return None
    rows = pick_rows(len(problem.data), PROBE_ROWS)
    timeless = replace(problem, data=without_column(problem.data.take(rows), period.column))
    forest = quick_forest(timeless, np.arange(len(rows)))
    times = period.times[rows]
    x = (times - times.mean()) / period.length
    raw = raw_scores(forest, timeless.data)
    slopes = _slopes(problem, period, timeless.weighted.targets, raw, x)
    return staircase(period.column, period.times.min(), period.last, slopes, is_centred=True)


class _ForwardRows(NamedTuple):
    """The held-out rows of folds that go forward in time."""

    targets: Targets
    raw: Floats  # [row, output], with no trend past a fold's last training date
    distance: Floats  # [row], from that date
    rows_by_fold: list[Ints]


def fit_later_dates(
    problem: TrainingProblem,
    period: Period,
    past_trend: Forest | None,
    chosen: Chosen,
    progress: Progress,
) -> tuple[Forest | None, ValidatedUse]:
    """Return any trend past the last date as one round of trees, and this use's held-out rows.

    The folds of `problem` go forward in time, and its rows start from any `past_trend`. The future
    trend runs for as long as the training period did, and is flat after that.
    """
    plan = ValidationPlan.of_folds(problem, problem.params.folds or _N_FOLDS)
    raw = validate_as_chosen(problem, plan, chosen, progress)
    forward = _without_hindsight(plan, period, past_trend, raw)
    future_trend = None
    if past_trend is not None:
        future_trend, forward = _carry_forward(problem, period, forward)
    use = LaterDates(period.column, period.last, horizon=float(forward.distance.mean()))
    widening = _error_scales(problem.objective, use, forward)
    return future_trend, ValidatedUse("later", use, plan.validation(forward.raw), widening)


def _without_hindsight(
    plan: ValidationPlan, period: Period, past_trend: Forest | None, raw: Floats
) -> _ForwardRows:
    """Return the held-out rows, with the past trend stopped at each fold's last training date.

    The trend was fitted to all rows, but a fold must not know how it went on after that date.
    """
    data = plan.problem.data
    sizes = [len(fold.held_out) for fold in plan.folds]
    last_trained = np.repeat([period.times[fold.train].max() for fold in plan.folds], sizes)
    if past_trend is not None:
        held_out = data.take(plan.held_out_rows)
        held_out.values[:, period.column] = last_trained
        trend_then, _ = Predictor(past_trend).score(held_out.encoded)
        raw = raw - np.asarray(held_out.targets.trend) + trend_then
    distance = period.times[plan.held_out_rows] - last_trained
    rows_by_fold = np.split(np.arange(len(raw)), np.cumsum(sizes)[:-1])
    return _ForwardRows(plan.weighted_targets, raw, distance, rows_by_fold)


def _carry_forward(
    problem: TrainingProblem, period: Period, forward: _ForwardRows
) -> tuple[Forest | None, _ForwardRows]:
    """Return the future trend that the folds' errors show, if any, and their rows with it added."""
    x = forward.distance / period.length

    def slopes_of(rows: Ints) -> Floats:
        return _slopes(problem, period, forward.targets.take(rows), forward.raw[rows], x[rows])

    # A slope that changes its sign from fold to fold is a swing, and no trend.
    signs = np.sign([slopes_of(rows) for rows in forward.rows_by_fold])
    is_steady = np.abs(signs.sum(axis=0)) == len(signs)
    if not is_steady.any():
        return None, forward
    all_rows = np.arange(len(x))
    rises = slopes_of(all_rows) * is_steady
    end = period.last + period.length
    trend = staircase(period.column, period.last, end, rises, is_centred=False)

    # Each fold is judged with the slopes of the others, since its own would flatter it.
    raw = forward.raw.copy()
    for rows in forward.rows_by_fold:
        if len(others := np.setdiff1d(all_rows, rows)):
            raw[rows] += np.outer(x[rows], slopes_of(others) * is_steady)
    return trend, forward._replace(raw=raw)


def _error_scales(objective: Objective, use: LaterDates, forward: _ForwardRows) -> Floats | None:
    """Return what to divide the held-out errors [row] by, before intervals are learnt from them.

    That takes out their growth with the distance. It also raises every fold's errors to those of
    the worst fold, since a few folds are too few to show how bad the next period may be.
    """
    if not objective.has_intervals:
        return None
    widening = use.widening_at(forward.distance)
    errors = np.abs(objective.response(forward.raw) - forward.targets.labels) / widening
    mean_errors = [errors[rows].mean() for rows in forward.rows_by_fold]
    for rows, mean_error in zip(forward.rows_by_fold, mean_errors, strict=True):
        if mean_error > 0:
            widening[rows] *= mean_error / max(mean_errors)
    return widening


def _slopes(
    problem: TrainingProblem, period: Period, targets: Targets, raw: Floats, x: Floats
) -> Floats:
    """Return the best slopes [output], or 0 for those that `monotone` forbids."""
    slopes = fit_slopes(problem.objective, targets, raw, x)
    direction = problem.constraints.monotone[period.column]
    return np.where(slopes * direction < 0, 0.0, slopes)
