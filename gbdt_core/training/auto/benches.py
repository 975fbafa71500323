"""Decide which rows judge the candidates, and get each fold ready for fitting."""

from dataclasses import dataclass

import numpy as np

from gbdt_core.arrays import Ints
from gbdt_core.boosting.workspace import Sample, bin_samples
from gbdt_core.compute.threads import Team
from gbdt_core.inputs import derive
from gbdt_core.table import Dataset
from gbdt_core.training.auto.statistics import learn_inputs
from gbdt_core.training.folds import Fold, describe_folds, make_folds
from gbdt_core.training.plain import BY_TABLE
from gbdt_core.training.problem import Problem
from gbdt_core.training.trial import Bench

# Folds are added until this many rows are held out, so a large table is judged on one hold-out.
_ROWS_TO_JUDGE = {"fast": 1_000, "balanced": 8_000, "best": 50_000}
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
        folds = folds[: 1 + np.searchsorted(held_out, _ROWS_TO_JUDGE[params.effort or "balanced"])]
    return Judging(describe_folds(data, folds), data, folds)


def make_bench(problem: Problem, fold: Fold, judge: Dataset, max_bins: int, team: Team) -> Bench:
    """Statistics and bins are learnt from the fold's training rows alone."""
    inputs, matrix = learn_inputs(problem, fold.train)
    train = Sample(matrix, problem.labels_of(problem.data).take(fold.train))
    values, labels = judge.values[fold.held_out], problem.labels_of(judge).take(fold.held_out)
    held_out = Sample(derive(inputs, values), labels) if len(values) else None
    binned = bin_samples(inputs, train, held_out, problem.directions, max_bins, team)
    return Bench(binned, values, labels.offset)
