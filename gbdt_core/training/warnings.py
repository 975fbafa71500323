"""Warnings about a training: where its metrics may flatter, or its request fights the data."""

from collections.abc import Sequence

import numpy as np

from gbdt_core.backends.base import TableSummary
from gbdt_core.compute.arrays import Floats
from gbdt_core.data.folds import groups_end
from gbdt_core.data.leakage import centred_ranks
from gbdt_core.errors import Notice
from gbdt_core.training.problem import Problem

_MANY_DUPLICATES = 0.1  # a share of the rows
_CLEARLY_AGAINST = -0.3  # a rank correlation


def training_warnings(problem: Problem, table: TableSummary, ran_out_of_time: bool) -> list[Notice]:
    """Return all of a model's warnings, starting with those from reading its tables."""
    data, notices = problem.data, [*table.warnings, *_against_monotone(problem)]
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
    uses_folds = problem.params.folds or problem.params.mode == "auto"
    if uses_folds and not problem.backend.has_validation and data.targets.time is None:
        notices += _flattering_folds(problem)
    if uses_folds and not problem.backend.has_validation and not groups_end(data.targets):
        message = (
            "The groups span the whole period, so later rows are held out by time alone. The "
            "validation figures speak of known groups, not of new ones."
        )
        notices.append(Notice("groups_span_time", None, message))
    if ran_out_of_time:
        message = "Training stopped at time_limit. More time may give a better model."
        notices.append(Notice("time_limit", None, message))
    return notices


def _flattering_folds(problem: Problem) -> list[Notice]:
    data = problem.data
    notices = [
        Notice(
            "dates_without_time",
            column.name,
            f'Column "{column.name}" holds dates, but the folds are random, so the validation '
            f'figures may flatter predictions of later dates. Set time to "{column.name}".',
        )
        for column in data.schema.columns
        if column.type == "datetime"
    ][:1]
    share = _duplicate_share(data.values, data.targets.labels) if data.targets.group is None else 0
    if share > _MANY_DUPLICATES:
        message = (
            f"{share:.0%} of the rows repeat another row. If those are copies, they fall into "
            "different folds and flatter the validation figures. Remove them, or set group."
        )
        notices.append(Notice("duplicate_rows", None, message))
    return notices


def _duplicate_share(values: Floats, labels: Floats) -> float:
    """Return the share of rows that repeat another, perhaps but for running numbers and ids."""
    targets = list(np.atleast_2d(labels.T))
    repeating = [column for column in values.T if _repeated_share([column]) > _MANY_DUPLICATES]
    share = _repeated_share([*repeating, *targets])
    if len(repeating) == values.shape[1] or share <= _MANY_DUPLICATES:
        return share
    # The columns that were set aside may be all that tells the rows apart. Copies are only proved
    # if the rest would seldom agree by chance.
    shuffle = np.random.default_rng(0).permutation
    by_chance = _repeated_share([shuffle(column) for column in (*repeating, *targets)])
    return share if repeating and by_chance < share / 5 else 0.0


def _repeated_share(columns: Sequence[Floats]) -> float:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return float(np.count_nonzero(np.diff(np.sort(hashes)) == 0) / len(hashes))


def _against_monotone(problem: Problem) -> list[Notice]:
    data, notices = problem.data, []
    # The longer a duration, the lower its risk. Of several targets, the first is looked at.
    labels = np.atleast_2d(data.targets.labels.T)[0] * (1 if data.targets.event is None else -1)
    for index in np.flatnonzero(problem.constraints.monotone):
        direction, name = problem.constraints.monotone[index], data.schema.columns[index].name
        known = ~np.isnan(data.values[:, index] + labels)
        x, y = map(centred_ranks, (data.values[known, index], labels[known]))
        scale = np.sqrt((x * x).sum() * (y * y).sum())
        correlation = (x * y).sum() / scale if scale else 0.0
        if direction * correlation < min(_CLEARLY_AGAINST, -3 / np.sqrt(len(x) + 1)):
            message = (
                f"monotone says that the target {'rises' if direction > 0 else 'falls'} with "
                f'"{name}", but the data runs the other way (rank correlation {correlation:.2f}). '
                "Check the sign."
            )
            notices.append(Notice("monotone_against_data", name, message))
    return notices
