"""Cross-validation: one boosting run for each fold, all in step, stopped by their mean loss."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalScoredRows, LocalState
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Targets
from gbdt_core.data.folds import Fold, Folds, make_folds
from gbdt_core.params import BoostingParams
from gbdt_core.training.problem import VALIDATION_TABLE, TrainingProblem, raw_scores
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import History, Run

_ROUNDS_PER_STEP = 20  # rounds that each run makes before the folds are compared


@dataclass(frozen=True)
class ValidationPlan:
    """Which rows each fit learns from, and which it is scored on."""

    problem: TrainingProblem
    held_out_from: Dataset  # the training examples, or those of the validation table
    folds: list[Fold]
    method: str

    @classmethod
    def of_folds(
        cls, problem: TrainingProblem, n_folds: int, enough_rows: float = math.inf
    ) -> Self:
        """Plan the objective's folds, or only as many as it takes to hold out `enough_rows`."""
        cut = _cut_folds(problem, n_folds)
        held_out = np.cumsum([len(fold.held_out) for fold in cut.folds])
        cut = replace(cut, folds=cut.folds[: 1 + np.searchsorted(held_out, enough_rows)])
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
        self, fit: Callable[[Ints], list[TrainingMatrix]], max_bins: int
    ) -> list[list[BinnedMatrix]]:
        """Bin the matrices [variant][fold] that `fit` makes of each fold's training rows."""
        held_out, pool = (
            self.problem.objective.weighted(self.held_out_from),
            self.problem.backend.pool,
        )
        side_by_side = len(self.folds) > 1 and not self.problem.data.texts  # text takes much memory

        def bin_fold(fold: Fold) -> list[BinnedMatrix]:
            own, rows = ThreadPool(1) if side_by_side else pool, held_out.take(fold.held_out)
            return [BinnedMatrix.of(matrix, rows, max_bins, own) for matrix in fit(fold.train)]

        with ThreadPoolExecutor(pool.size if side_by_side else 1) as executor:
            return list(map(list, zip(*executor.map(bin_fold, self.folds), strict=True)))

    def scored(self, raw: Floats) -> LocalScoredRows:
        """Pair the held-out rows with their raw scores [row, output]."""
        return LocalScoredRows(self.problem.objective, self.held_out_from, raw, self.held_out_rows)


def _cut_folds(problem: TrainingProblem, n_folds: int) -> Folds:
    """Cut the examples' folds. Unless they go by time, a row shares a fold with its copies."""
    targets, seed = problem.data.targets, problem.params.random_state
    if targets.time is not None or problem.copies is None:
        are_queries = problem.objective.target.group is not None
        return make_folds(targets, n_folds, seed, are_queries)
    cut = make_folds(replace(targets, group=problem.copies), n_folds, seed)
    return replace(cut, method=", stratified, with equal rows together")


class Candidate(NamedTuple):
    """Some params, and the folds with the inputs that they are to be tried on."""

    params: BoostingParams
    folds: Sequence[BinnedMatrix]


class Trial:
    """One set of params, tried on every fold. Its `history` holds the folds' mean losses."""

    def __init__(
        self, problem: TrainingProblem, candidate: Candidate, new_pool: Callable[[], ThreadPool]
    ) -> None:
        params, folds = candidate
        self.params, self.history = params, History(params)
        rows = (
            LocalState(f, problem.objective, params, new_pool(), problem.validation_metric)
            for f in folds
        )
        self.runs = [Run(each, params) for each in rows]
        self._watches_loss = problem.validation_metric is None
        self._held_out = [fold.validation for fold in folds if fold.validation]

    @property
    def n_rounds(self) -> int:
        """How many rounds are worth keeping."""
        return self.history.kept_rounds

    @property
    def loss(self) -> float:
        """The least mean loss on the held-out rows."""
        return min(self.history.validation)

    def worse_loss(self, fold: int) -> float:
        """Return the greater of a fold's training and held-out losses after the kept rounds."""
        history = self.runs[fold].history
        held_out = history.validation if self._watches_loss else history.train
        return max(history.train[self.n_rounds - 1], held_out[self.n_rounds - 1])

    def average_folds(self) -> None:
        """Record the mean losses of the rounds that all folds have made."""
        done, reached = len(self.history), min(len(run.history) for run in self.runs)
        sizes, histories = list(map(len, self._held_out)), [run.history for run in self.runs]
        train = np.mean([history.train[done:reached] for history in histories], axis=0)
        held_out = np.array([history.validation[done:reached] for history in histories])
        means = np.average(held_out, 0, sizes).tolist() if sizes else [None] * len(train)
        for losses in zip(train.tolist(), means, strict=True):
            if not self.history.is_over:
                self.history.record(*losses)

    def held_out_scores(self, n_rounds: int | None = None) -> Floats:
        """Return the held-out rows' raw scores [row, output], after the kept rounds or so many."""
        n_rounds = self.n_rounds if n_rounds is None else n_rounds
        pairs = zip(self.runs, self._held_out, strict=True)
        return np.concatenate([raw_scores(run.forest(n_rounds), rows) for run, rows in pairs])


def run_trials(
    problem: TrainingProblem, candidates: Sequence[Candidate], progress: Progress
) -> list[Trial]:
    """Try each candidate on each fold, until all are over or the time is up.

    Threads go to separate runs first, where none waits for another, and then within runs.
    """
    n_threads = problem.backend.pool.size
    pool_size = max(1, n_threads // sum(len(each.folds) for each in candidates))
    with ExitStack() as pools:

        def new_pool() -> ThreadPool:
            return pools.enter_context(ThreadPool(pool_size))

        trials = [Trial(problem, candidate, new_pool) for candidate in candidates]
        _advance_together(trials, n_threads, progress)
    return trials


def _advance_together(trials: Sequence[Trial], n_threads: int, progress: Progress) -> None:
    """Boost all runs in short steps, so that a time limit finds them equally far."""

    def step(run: Run) -> None:
        for _ in range(min(_ROUNDS_PER_STEP, run.history.params.n_estimators - len(run.history))):
            run.advance()
            progress.repeat_report()
            if progress.out_of_time():
                return

    with ThreadPoolExecutor(n_threads) as executor:
        while active := [trial for trial in trials if not trial.history.is_over]:
            list(executor.map(step, [run for trial in active for run in trial.runs]))
            reported = max(len(trial.history) for trial in active)
            for trial in active:
                trial.average_folds()
            _report(trials, active, reported, progress)
            if progress.out_of_time():
                return


def _report(
    trials: Sequence[Trial], active: Sequence[Trial], first: int, progress: Progress
) -> None:
    """Report the new rounds of the trial that has the least loss."""
    shares = [1 if t.history.is_over else len(t.history) / t.params.n_estimators for t in trials]
    history = min((t.history for t in active), key=lambda h: (h.validation or h.train)[-1])
    for index in range(first, len(history)):
        validation = history.validation[index] if history.validation else None
        progress.report(float(np.mean(shares)), index, history.train[index], validation)
