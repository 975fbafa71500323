"""Cross-validation: one boosting run for each fold, all in step, stopped by their mean loss."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gbdt_core.backends.local import BinnedMatrix, LocalState
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.params import BoostingParams
from gbdt_core.training.problem import TrainingProblem, raw_scores
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import Losses, Run
from gbdt_core.training.validation import BinnedFolds, Inputs

_ROUNDS_PER_STEP = 10  # rounds that each run makes before the folds are compared
_STEPS_WITHOUT_VALIDATION = 10
_LEAST_ROUNDS_TO_JUDGE = 30  # before a trial may be given up


@dataclass(frozen=True)
class Candidate:
    """Params to be tried, and the inputs that their trees may split on."""

    params: BoostingParams
    name: str = ""  # of the preset that the params come from, if any
    inputs: Inputs = "basic"

    def with_params(self, params: BoostingParams) -> Self:
        """Return a candidate of the same name and inputs, with other params."""
        return replace(self, params=params)


class Trial:
    """A candidate's boosting runs, one for each fold. `history` holds their mean losses."""

    def __init__(
        self,
        problem: TrainingProblem,
        candidate: Candidate,
        folds: Sequence[BinnedMatrix],
        pools: Sequence[ThreadPool],
    ) -> None:
        self.candidate = candidate
        self.params = candidate.params
        self.history = Losses(self.params)
        self.is_given_up = False
        self.runs: list[Run] = []
        for fold, pool in zip(folds, pools, strict=True):
            rows = LocalState(fold, problem.objective, self.params, pool, problem.validation_metric)
            self.runs.append(Run(rows, self.params))
        self._validates_by_loss = problem.validation_metric is None
        self._held_out = [fold.validation for fold in folds if fold.validation]

    @property
    def n_rounds(self) -> int:
        """How many rounds are worth keeping."""
        return self.history.kept_rounds

    @property
    def loss(self) -> float:
        """The least mean loss on the held-out rows."""
        return min(self.history.validation)

    @property
    def is_over(self) -> bool:
        """Whether it needs no more rounds."""
        return self.is_given_up or self.history.is_over

    @property
    def rounds_per_step(self) -> int:
        """How many rounds its runs make at a time.

        Trials with nothing to compare take equally many steps, so that they end together and no
        thread is left without work.
        """
        if self._held_out:
            return _ROUNDS_PER_STEP
        return math.ceil(self.params.n_estimators / _STEPS_WITHOUT_VALIDATION)

    def could_reach(self, loss: float) -> bool:
        """Say whether more rounds might bring the held-out loss down to `loss`.

        Boosting slows down, so all later rounds seldom gain more than the latter half so far did.
        """
        losses = self.history.validation
        if len(losses) < _LEAST_ROUNDS_TO_JUDGE:
            return True
        recent_gain = min(losses[: len(losses) // 2]) - self.loss
        return self.loss - recent_gain <= loss

    def worse_loss(self, fold: int) -> float:
        """Return the greater of a fold's training and held-out losses after the kept rounds."""
        history = self.runs[fold].history
        last = self.n_rounds - 1
        if not self._validates_by_loss:  # the held-out figure is then on another scale
            return history.train[last]
        return max(history.train[last], history.validation[last])

    def average_folds(self) -> None:
        """Record the mean losses of the new rounds that all folds have made."""
        histories = [run.history for run in self.runs]
        new_rounds = slice(len(self.history), min(map(len, histories)))
        train = np.mean([history.train[new_rounds] for history in histories], axis=0).tolist()
        validation = [None] * len(train)
        if self._held_out:
            by_fold = np.array([history.validation[new_rounds] for history in histories])
            sizes = [len(rows) for rows in self._held_out]
            validation = np.average(by_fold, axis=0, weights=sizes).tolist()
        for train_loss, validation_loss in zip(train, validation, strict=True):
            if not self.history.is_over:
                self.history.record(train_loss, validation_loss)

    def held_out_scores(self, n_rounds: int | None = None) -> Floats:
        """Return the held-out rows' raw scores [row, output] after `n_rounds`, or the kept ones."""
        if n_rounds is None:
            n_rounds = self.n_rounds
        pairs = zip(self.runs, self._held_out, strict=True)
        return np.concatenate([raw_scores(run.forest(n_rounds), rows) for run, rows in pairs])


def run_trials(
    problem: TrainingProblem,
    candidates: Sequence[Candidate],
    folds: BinnedFolds,
    progress: Progress,
    is_race: bool = False,
) -> list[Trial]:
    """Try each candidate on each fold, until all are over or the time is up.

    In a race, a trial is given up once it cannot catch up with the best. It keeps its rounds.
    Threads go to separate runs first, where none waits for another, and then within runs.
    """
    n_threads = problem.backend.pool.size
    n_runs = sum(len(folds[candidate.inputs]) for candidate in candidates)
    threads_per_run = max(1, n_threads // n_runs)
    trials = []
    with ExitStack() as stack:
        for candidate in candidates:
            matrices = folds[candidate.inputs]
            pools = [stack.enter_context(ThreadPool(threads_per_run)) for _ in matrices]
            trials.append(Trial(problem, candidate, matrices, pools))
        _advance_together(trials, n_threads, progress, is_race)
    return trials


def _advance_together(
    trials: Sequence[Trial], n_threads: int, progress: Progress, is_race: bool
) -> None:
    """Boost all runs in short steps, so that a time limit finds them equally far."""

    def step(run: Run, n_rounds: int) -> None:
        rounds_left = run.history.params.n_estimators - len(run.history)
        for _ in range(min(n_rounds, rounds_left)):
            run.advance()
            progress.repeat_report()
            if progress.out_of_time():
                return

    with ThreadPoolExecutor(n_threads) as executor:
        while active := [trial for trial in trials if not trial.is_over]:
            runs = [run for trial in active for run in trial.runs]
            n_rounds = [trial.rounds_per_step for trial in active for _ in trial.runs]
            list(executor.map(step, runs, n_rounds))
            n_reported = max(len(trial.history) for trial in active)
            for trial in active:
                trial.average_folds()
            if is_race:
                least_loss = min(trial.loss for trial in trials)
                for trial in active:
                    trial.is_given_up = not trial.could_reach(least_loss)
            _report_new_rounds(trials, active, n_reported, progress)
            if progress.out_of_time():
                return


def _report_new_rounds(
    trials: Sequence[Trial], active: Sequence[Trial], n_reported: int, progress: Progress
) -> None:
    """Report the new rounds of the active trial that has the least loss."""
    shares_done = [1.0 if trial.is_over else trial.history.share_done for trial in trials]
    share_done = float(np.mean(shares_done))
    best = min((trial.history for trial in active), key=lambda history: history.latest)
    for index in range(n_reported, len(best)):
        validation = best.validation[index] if best.validation else None
        progress.report(share_done, index, best.train[index], validation)
