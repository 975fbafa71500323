"""Decide which rows judge the candidates."""

from dataclasses import dataclass

import numpy as np

from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Dataset
from gbdt_core.training.auto.effort import effort_of
from gbdt_core.training.folds import Fold, describe_folds, make_folds
from gbdt_core.training.plain import BY_TABLE
from gbdt_core.training.problem import Problem

_FOLDS = 5


@dataclass(frozen=True)
class Judging:
    method: str
    data: Dataset  # what the folds' held-out rows are rows of
    folds: list[Fold]

    @property
    def rows(self) -> Ints:
        return np.concatenate([fold.held_out for fold in self.folds])


def plan_judging(problem: Problem) -> Judging:
    data, params, validation = problem.data, problem.params, problem.validation
    if validation:
        fold = Fold(np.arange(len(data.y)), np.arange(len(validation.y)))
        return Judging(BY_TABLE, validation, [fold])
    folds = make_folds(data, params.folds or _FOLDS, params.random_state)
    if not params.folds:
        held_out = np.cumsum([len(fold.held_out) for fold in folds])
        folds = folds[: 1 + np.searchsorted(held_out, effort_of(params).rows_to_judge)]
    return Judging(describe_folds(data, folds), data, folds)
