"""Try settings on held-out rows: one run for each fold, in step, stopped by their mean loss."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from gbdt_core.boosting.progress import Monitor
from gbdt_core.boosting.run import History, Run
from gbdt_core.boosting.workspace import Binned, LocalWorkspace, Sample, bin_samples
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset
from gbdt_core.inputs import Input, derive
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.training.folds import Fold
from gbdt_core.training.problem import Problem, raw_scores

# Gives the inputs for a fit on some rows, and those rows as a matrix [row, input].
InputMaker = Callable[[Problem, Ints], tuple[list[Input], Floats]]
_STRIDE = 20  # rounds that a run makes before the folds are compared


@dataclass(frozen=True)
class Bench:
    """One fold, binned, and its held-out rows as the fold's forest will read them."""

    data: Binned
    values: Floats
    offset: Floats | None


def make_bench(
    problem: Problem,
    fold: Fold,
    judge: Dataset,
    make_inputs: InputMaker,
    max_bins: int,
    pool: ThreadPool,
) -> Bench:
    """Inputs and bins are learnt from the fold's training rows. The held-out ones are `judge`'s."""
    inputs, matrix = make_inputs(problem, fold.train)
    train = Sample(matrix, problem.labels_of(problem.data).take(fold.train))
    values, labels = judge.values[fold.held_out], problem.labels_of(judge).take(fold.held_out)
    held_out = Sample(derive(inputs, values), labels) if len(values) else None
    binned = bin_samples(inputs, train, held_out, problem.directions, max_bins, pool)
    return Bench(binned, values, labels.offset)


class Trial:
    def __init__(
        self,
        benches: Sequence[Bench],
        loss: Objective,
        settings: BoostingParams,
        pool: Callable[[], ThreadPool],
    ) -> None:
        self.settings, self.history, self._benches = settings, History(), benches
        self.runs = [LocalWorkspace(b.data, loss, settings, pool()).start_run() for b in benches]

    @property
    def is_over(self) -> bool:
        return self.history.is_over(self.settings)

    @property
    def n_rounds(self) -> int:
        return self.history.kept_rounds(self.settings)

    @property
    def loss(self) -> float:
        """The least mean loss on the held-out rows."""
        return min(self.history.validation)

    def compare_folds(self) -> None:
        """Record the mean losses of the rounds that all folds have made."""
        done, reached = len(self.history), min(len(run.history) for run in self.runs)
        sizes = np.array([len(bench.values) for bench in self._benches])
        histories = [run.history for run in self.runs]
        train = np.mean([history.train[done:reached] for history in histories], axis=0)
        held_out = np.array([history.validation[done:reached] for history in histories])
        means = np.average(held_out, 0, sizes).tolist() if sizes.any() else [None] * len(train)
        for losses in zip(train.tolist(), means, strict=True):
            if not self.is_over:
                self.history.record(*losses)

    def held_out_scores(self) -> Floats:
        """Raw scores [row, output] of the folds' held-out rows, fold after fold."""
        return self._held_out_scores(self.n_rounds)

    def held_out_base(self) -> Floats:
        """The part of those scores that no tree gave."""
        return self._held_out_scores(0)

    def _held_out_scores(self, n_rounds: int) -> Floats:
        return np.concatenate(
            [
                raw_scores(run.forest(n_rounds), bench.values, bench.offset, n_threads=1)
                for run, bench in zip(self.runs, self._benches, strict=True)
            ]
        )


def run_trials(
    benches: Sequence[Bench],
    loss: Objective,
    candidates: Sequence[BoostingParams],
    n_threads: int,
    monitor: Monitor,
) -> list[Trial]:
    """Threads go to separate runs first, where none waits for another, and then within runs."""
    pool_size = max(1, n_threads // (len(benches) * len(candidates)))
    with ExitStack() as pools:
        trials = [
            Trial(benches, loss, settings, lambda: pools.enter_context(ThreadPool(pool_size)))
            for settings in candidates
        ]
        _advance_together(trials, n_threads, monitor)
    return trials


def _advance_together(trials: Sequence[Trial], n_threads: int, monitor: Monitor) -> None:
    """So a time limit finds all trials equally far."""

    def stride(run: Run) -> None:
        for _ in range(min(_STRIDE, run.settings.n_estimators - len(run.history))):
            run.advance()
            monitor.pulse()
            if monitor.out_of_time():
                return

    with ThreadPoolExecutor(n_threads) as pool:
        while active := [trial for trial in trials if not trial.is_over]:
            list(pool.map(stride, [run for trial in active for run in trial.runs]))
            reported = max(len(trial.history) for trial in active)
            for trial in active:
                trial.compare_folds()
            _report(trials, active, reported, monitor)
            if monitor.out_of_time():
                return


def _report(trials: Sequence[Trial], active: Sequence[Trial], first: int, monitor: Monitor) -> None:
    """Pass on the new rounds of the trial that is ahead."""
    shares = [1 if t.is_over else len(t.history) / t.settings.n_estimators for t in trials]
    history = min((t.history for t in active), key=lambda h: (h.validation or h.train)[-1])
    for index in range(first, len(history)):
        validation = history.validation[index] if history.validation else None
        monitor.report(float(np.mean(shares)), index, history.train[index], validation)
