"""The plan of a validation: which rows each fit learns from, and which it is scored on."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalScoredRows
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Targets
from gbdt_core.data.folds import Fold, Folds, make_folds
from gbdt_core.data.parse.durations import SECONDS
from gbdt_core.training.problem import VALIDATION_TABLE, TrainingProblem, Validation

# Trees split on inputs that read one column each, or on those and the ones derived from several.
Inputs = Literal["basic", "derived"]
BinnedFolds = Mapping[Inputs, list[BinnedMatrix]]  # one matrix for each fold


@dataclass(frozen=True)
class ValidationPlan:
    """The folds of a validation, and the table that their held-out rows come from."""

    problem: TrainingProblem
    held_out_from: Dataset  # the training examples, or those of the validation table
    folds: list[Fold]
    method: str  # in words, for the model's report

    @classmethod
    def of_folds(
        cls, problem: TrainingProblem, n_folds: int, enough_rows: float = math.inf
    ) -> Self:
        """Plan `n_folds` folds, or only as many of them as it takes to hold out `enough_rows`."""
        cut = _cut_folds(problem, n_folds)
        held_out_so_far = np.cumsum([len(fold.held_out) for fold in cut.folds])
        n_needed = 1 + np.searchsorted(held_out_so_far, enough_rows)
        cut = replace(cut, folds=cut.folds[:n_needed])
        return cls(problem, problem.data, cut.folds, cut.describe())

    @classmethod
    def of_table(cls, problem: TrainingProblem, validation: Dataset) -> Self:
        """Plan one fit on all the training rows, scored on a validation table."""
        fold = Fold(np.arange(len(problem.data)), np.arange(len(validation)))
        return cls(problem, validation, [fold], VALIDATION_TABLE)

    @property
    def held_out_rows(self) -> Ints:
        """The positions of the held-out rows, fold after fold."""
        return np.concatenate([fold.held_out for fold in self.folds])

    @cached_property
    def weighted_targets(self) -> Targets:
        """The held-out rows' targets, with the weights that trees are fitted by."""
        targets = self.held_out_from.targets.take(self.held_out_rows)
        return self.problem.objective.weighted_targets(targets)

    def bin(
        self, fit_inputs: Callable[[Ints], Mapping[Inputs, TrainingMatrix]], max_bins: int
    ) -> BinnedFolds:
        """Bin the matrices that `fit_inputs` makes of each fold's training rows.

        Each binned matrix also holds the fold's held-out rows.
        """
        weighted = self.problem.objective.weighted(self.held_out_from)
        shared_pool = self.problem.backend.pool
        has_text = bool(self.problem.data.texts)
        is_parallel = len(self.folds) > 1 and not has_text  # text takes much memory

        def bin_fold(fold: Fold) -> dict[Inputs, BinnedMatrix]:
            pool = ThreadPool(1) if is_parallel else shared_pool
            held_out = weighted.take(fold.held_out)
            return {
                inputs: BinnedMatrix.of(matrix, held_out, max_bins, pool)
                for inputs, matrix in fit_inputs(fold.train).items()
            }

        with ThreadPoolExecutor(shared_pool.size if is_parallel else 1) as executor:
            by_fold = list(executor.map(bin_fold, self.folds))
        return {inputs: [matrices[inputs] for matrices in by_fold] for inputs in by_fold[0]}

    def validation(self, raw: Floats) -> Validation:
        """Pair the held-out rows, all together and by fold, with their raw scores [row, output]."""
        scored = partial(LocalScoredRows, self.problem.objective, self.held_out_from)
        by_fold = []
        if self.method != VALIDATION_TABLE:
            ends = np.cumsum([len(fold.held_out) for fold in self.folds])
            for fold, of_fold in zip(self.folds, np.split(raw, ends[:-1]), strict=True):
                by_fold.append((self._describe(fold), scored(of_fold, fold.held_out)))
        return Validation(scored(raw, self.held_out_rows), self.method, by_fold)

    def _describe(self, fold: Fold) -> dict[str, object]:
        """Return a fold's numbers of rows and, if it goes by time, its dates."""
        data = self.problem.data
        described: dict[str, object] = {
            "n_rows": len(fold.held_out),
            "n_train_rows": len(fold.train),
        }
        if (times := data.targets.time) is not None and data.time_column:
            is_date = data.time_column.type == "datetime"
            show = data.schema.date_style(data.time_column.name).show if is_date else float
            described["train_end"] = show(times[fold.train].max())
            described["start"] = show(times[fold.held_out].min())
            described["end"] = show(times[fold.held_out].max())
        return described


def _cut_folds(problem: TrainingProblem, n_folds: int) -> Folds:
    """Cut the examples into folds. Unless they go by time, a row shares a fold with its copies."""
    targets = problem.data.targets
    seed = problem.params.random_state
    if targets.time is not None or problem.copies is None:
        are_queries = problem.objective.target.group is not None
        return make_folds(targets, n_folds, seed, are_queries, _gap(problem))
    cut = make_folds(replace(targets, group=problem.copies), n_folds, seed)
    return replace(cut, method=", stratified, with equal rows together")


def _gap(problem: TrainingProblem) -> float:
    """Return the param `gap` in the unit of the examples' times, which for dates is the second."""
    column = problem.data.time_column
    gap = problem.params.gap or 0
    return gap * SECONDS["days"] if column and column.type == "datetime" else gap
