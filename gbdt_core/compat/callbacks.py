"""Callbacks in LightGBM's manner: each is called after every round, with a `Round`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gbdt_core.errors import GBDTError


class Result(NamedTuple):
    """One metric of one set. LightGBM's own callbacks read these names."""

    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool

    @property
    def metric_std_dev(self) -> None:
        """Only a mean over folds would have one."""

    def is_cv_result(self) -> bool:
        """Say that it is no mean over folds."""
        return False


class Round(NamedTuple):
    """What a callback sees. The names are those that LightGBM's own callbacks read."""

    model: Any
    params: dict[str, Any]
    iteration: int  # from 0
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: list[Result]


Callback = Callable[[Round], object]


class StopError(Exception):
    """Ends a fit at its best round. LightGBM's own callback raises an error with these fields."""

    def __init__(self, best_iteration: int, best_score: list[Result]) -> None:
        self.best_iteration, self.best_score = best_iteration, best_score


class EarlyStopping:
    """Stops once a metric has not improved by more than its `min_delta` for so many rounds."""

    def __init__(
        self,
        rounds: int,
        watches: Callable[[list[Result]], list[Result]],
        verbose: bool = False,
        min_delta: float | Sequence[float] = 0.0,
    ) -> None:
        self._rounds, self._watches, self._verbose, self._min_delta = (
            rounds,
            watches,
            verbose,
            min_delta,
        )
        self._best: dict[int, tuple[float, Round]] = {}

    def __call__(self, now: Round) -> None:
        if not now.evaluation_result_list:
            raise GBDTError(
                "needs_held_out_rows", "Early stopping needs an eval_set. Give one to fit."
            )
        deltas = self._min_delta if isinstance(self._min_delta, Sequence) else [self._min_delta]
        for k, (_, _, value, rises) in enumerate(self._watches(now.evaluation_result_list)):
            score = value if rises else -value
            if now.iteration == 0 or score > self._best[k][0] + deltas[k % len(deltas)]:
                self._best[k] = score, now
            best = self._best[k][1]
            if (
                now.iteration - best.iteration >= self._rounds
                or now.iteration + 1 == now.end_iteration
            ):
                if self._verbose:
                    print(f"Early stopping, best iteration is:\n{_line(best)}")
                raise StopError(best.iteration, best.evaluation_result_list)


def early_stopping(
    stopping_rounds: int,
    first_metric_only: bool = False,
    verbose: bool = True,
    min_delta: float | Sequence[float] = 0.0,
) -> Callback:
    """Return a callback that stops once any metric of any `eval_set` has stalled for so many
    rounds.
    """
    return EarlyStopping(
        stopping_rounds, _first_metric if first_metric_only else _all_metrics, verbose, min_delta
    )


def log_evaluation(period: int = 1, show_stdv: bool = True) -> Callback:
    """Return a callback that prints the metrics every `period` rounds."""

    def log(now: Round) -> None:
        if period > 0 and now.evaluation_result_list and (now.iteration + 1) % period == 0:
            print(_line(now))

    return log


def _all_metrics(results: list[Result]) -> list[Result]:
    return [each for each in results if each[0] != "training"]


def _first_metric(results: list[Result]) -> list[Result]:
    return [each for each in _all_metrics(results) if each[1] == results[0][1]]


def _line(now: Round) -> str:
    figures = (f"{rows}'s {name}: {value:g}" for rows, name, value, _ in now.evaluation_result_list)
    return "\t".join([f"[{now.iteration + 1}]", *figures])
