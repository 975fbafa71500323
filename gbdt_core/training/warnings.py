"""Warnings about a training: where its metrics may flatter, or its request fights the data."""

import numpy as np

from gbdt_core.backends.base import TableSummary
from gbdt_core.compute.arrays import Floats
from gbdt_core.data.inference.leakage import centred_ranks
from gbdt_core.data.table.sparse import column_at
from gbdt_core.errors import Notice
from gbdt_core.training.problem import TrainingProblem

_CLEARLY_AGAINST = -0.3  # a rank correlation


def training_warnings(
    problem: TrainingProblem, table: TableSummary, ran_out_of_time: bool
) -> list[Notice]:
    """Return all of a model's warnings, starting with those from reading its tables."""
    data = problem.data
    notices = [*table.warnings, *_against_monotone(problem)]
    notices += problem.objective.warnings(data)
    if not data.schema.columns:
        message = (
            "No column is left to learn from, so the model predicts a constant. Check columns and "
            "ignore, and the other warnings: types makes use of a column that was left out."
        )
        notices.append(Notice("no_columns", None, message))
    if table.label_range[0] == table.label_range[1]:
        name = data.schema.target.name
        message = f'Every value of "{name}" is the same, so the model always predicts it.'
        notices.append(Notice("constant_target", name, message))
    params = problem.params
    if params.mode == "plain" and params.folds and not params.holdout and not data.time_column:
        notices += _dates_without_time(problem)
    if ran_out_of_time:
        message = "Training stopped at time_limit. More time may give a better model."
        notices.append(Notice("time_limit", None, message))
    return notices


def _dates_without_time(problem: TrainingProblem) -> list[Notice]:
    dates = [column.name for column in problem.data.schema.columns if column.type == "datetime"]
    if not dates:
        return []
    message = (
        f'Column "{dates[0]}" holds dates, but the folds are random, so the validation '
        f'figures may flatter predictions of later dates. Set time to "{dates[0]}".'
    )
    return [Notice("dates_without_time", dates[0], message)]


def _against_monotone(problem: TrainingProblem) -> list[Notice]:
    """Warn of each monotone constraint that the data clearly contradicts."""
    data = problem.data
    labels = np.atleast_2d(data.targets.labels.T)[0]  # of several targets, the first
    if data.targets.event is not None:
        labels = -labels  # the longer a duration, the lower its risk
    notices = []
    for index in np.flatnonzero(problem.constraints.monotone):
        direction = problem.constraints.monotone[index]
        name = data.schema.columns[index].name
        values = column_at(data.values, int(index))
        is_known = ~np.isnan(values + labels)
        correlation = _rank_correlation(values[is_known], labels[is_known])
        three_standard_errors = 3 / np.sqrt(is_known.sum() + 1)
        if direction * correlation < min(_CLEARLY_AGAINST, -three_standard_errors):
            message = (
                f"monotone says that the target {'rises' if direction > 0 else 'falls'} with "
                f'"{name}", but the data runs the other way (rank correlation {correlation:.2f}). '
                "Check the sign."
            )
            notices.append(Notice("monotone_against_data", name, message))
    return notices


def _rank_correlation(x: Floats, y: Floats) -> float:
    x, y = centred_ranks(x), centred_ranks(y)
    scale = np.sqrt((x * x).sum() * (y * y).sum())
    return float((x * y).sum() / scale) if scale else 0.0
