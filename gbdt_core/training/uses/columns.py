"""Settle which columns hold a training's time and its entities: those given, or those found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_core.capabilities import suits_any
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset
from gbdt_core.data.inference.time_and_entity import find_entity, find_time
from gbdt_core.errors import GBDTError
from gbdt_core.training.problem import TrainingProblem


class UseColumns(NamedTuple):
    """The positions, among a model's columns, of the time and of the entity."""

    time: int | None = None
    entity: int | None = None


def find_use_columns(problem: TrainingProblem) -> UseColumns:
    """Return the model's columns of time and of entities, whether or not their uses differ.

    A validation table shows which rows the model is meant for, so no columns are looked for then.
    A `group` is not among a model's columns, so a model that has one takes every entity to be new,
    and needs no entity here.
    """
    data = problem.data
    task_has_uses = suits_any("holdout", [data.schema.target.task])
    is_supported = task_has_uses and problem.backend.name != "sparse"
    if not is_supported or problem.backend.has_validation or data.targets.earlier is not None:
        return UseColumns()
    columns = data.schema.columns
    values = list(data.values.T)
    may_search = problem.params.holdout != "random"

    time = entity = None
    if data.time_column:
        names = [column.name for column in columns]
        time = names.index(data.time_column.name) if data.time_column.name in names else None
    elif may_search:
        time = find_time(columns, values)
    if may_search and data.targets.group is None and (time is not None or not data.time_column):
        constrained = np.flatnonzero(problem.constraints.monotone).tolist()
        entity = find_entity(columns, values, excluded=[time, *constrained])
    return UseColumns(time, entity)


def check_gap(problem: TrainingProblem) -> None:
    """Refuse a `gap` unless the folds go forward in time, since no others can leave one."""
    params = problem.params
    if params.gap is None:
        return
    if params.mode == "plain":
        has_forward_folds = bool(params.folds and problem.data.time_column)
    elif problem.data.time_column:
        has_forward_folds = not problem.backend.has_validation
    else:
        has_forward_folds = find_use_columns(problem).time is not None
    if not has_forward_folds:
        message = "gap applies to folds that go by time. Set time and folds, or leave gap out."
        raise GBDTError("invalid_option", message)


def times_in(problem: TrainingProblem, column: int) -> Floats:
    """Return a column's times [row], with the earliest in place of any that is missing."""
    times = problem.data.values[:, column]
    is_known = np.isfinite(times)
    return np.where(is_known, times, times[is_known].min())


def with_time(problem: TrainingProblem, column: int, times: Floats) -> TrainingProblem:
    """Return the problem whose folds go forward by the `times` [row] of a column."""
    data = replace(problem.data, time_column=problem.data.schema.columns[column])
    return replace(problem, data=data).with_targets(time=times)


def entity_numbers(ids: Floats) -> Ints:
    """Number the entities [row] from 0. A row without an id is an entity of its own."""
    return np.unique(ids, return_inverse=True, equal_nan=False)[1]


def without_column(data: Dataset, column: int) -> Dataset:
    """Return rows in which one column is missing throughout, so that nothing is learnt from it."""
    values = data.values.copy(order="K")
    values[:, column] = np.nan
    return replace(data, values=values)
