"""Warnings about a training: where its figures may flatter, or its request fights the data."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import Notice
from gbdt_core.training.problem import Problem

_MANY_DUPLICATES = 0.1
_PLAINLY_AGAINST = -0.3  # a rank correlation


def cautions(problem: Problem) -> list[Notice]:
    data, notices = problem.data, _against_monotone(problem)
    if data.y.min() == data.y.max():
        name = data.schema.target.name
        message = f'Every value of "{name}" is the same, so the model always predicts it.'
        notices.append(Notice("constant_target", name, message))
    uses_folds = problem.params.folds or problem.params.n_estimators is None
    if uses_folds and problem.validation is None and data.time is None:
        notices += _flattering_folds(problem)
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
    if data.group is None and (share := _duplicate_share(data.values, data.y)) > _MANY_DUPLICATES:
        message = (
            f"{share:.0%} of the rows repeat another row. If those are copies, they fall into "
            "different folds and flatter the validation figures. Remove them, or set group."
        )
        notices.append(Notice("duplicate_rows", None, message))
    return notices


def _duplicate_share(values: Floats, y: Floats) -> float:
    hashes = np.zeros(len(y), np.uint64)
    for column in (*values.T, y):
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return float(np.count_nonzero(np.diff(np.sort(hashes)) == 0) / len(y))


def _against_monotone(problem: Problem) -> list[Notice]:
    data, notices = problem.data, []
    for index in np.flatnonzero(problem.directions):
        direction, name = problem.directions[index], data.schema.columns[index].name
        known = ~np.isnan(data.values[:, index])
        x, y = _centred_ranks(data.values[known, index]), _centred_ranks(data.y[known])
        scale = np.sqrt((x * x).sum() * (y * y).sum())
        correlation = (x * y).sum() / scale if scale else 0.0
        if direction * correlation < min(_PLAINLY_AGAINST, -3 / np.sqrt(len(x) + 1)):
            message = (
                f"monotone says that the target {'rises' if direction > 0 else 'falls'} with "
                f'"{name}", but the data runs the other way (rank correlation {correlation:.2f}). '
                "Check the sign."
            )
            notices.append(Notice("monotone_against_data", name, message))
    return notices


def _centred_ranks(values: Floats) -> Floats:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse] - len(values) / 2)
