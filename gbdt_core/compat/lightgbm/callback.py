"""LightGBM's callbacks. Each is called with a `CallbackEnv`, as a rule after every round."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gbdt_core.errors import GBDTError


class CallbackEnv(NamedTuple):
    """What a callback sees."""

    model: Any
    params: dict[str, Any]
    iteration: int  # from 0
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: Any  # of `Result` or `MeanResult`, or None before a round


Callback = Callable[[CallbackEnv], object]


class EarlyStopException(Exception):
    """Ends a training, and names its best round, counted from 0, with that round's results."""

    def __init__(self, best_iteration: int, best_score: Sequence[Any]) -> None:
        super().__init__()
        self.best_iteration = best_iteration
        self.best_score = best_score


class early_stopping:
    """Stops once any metric of any set but the training set has stalled for so many rounds."""

    order = 30  # callbacks run in this order, and those that have none run first

    def __init__(
        self,
        stopping_rounds: int,
        first_metric_only: bool = False,
        verbose: bool = True,
        min_delta: float | list[float] = 0.0,
    ) -> None:
        self.stopping_rounds = stopping_rounds
        self.first_metric_only = first_metric_only
        self.verbose = verbose
        self.min_delta = min_delta
        self._best: dict[int, tuple[float, int, Sequence[Any]]] = {}  # score, round and results

    def __call__(self, env: CallbackEnv) -> None:
        if self.stopping_rounds <= 0:
            return
        results = env.evaluation_result_list
        if not results:
            message = "Early stopping needs a set to validate on, and a metric. Give both."
            raise GBDTError("needs_held_out_rows", message)
        deltas = (self.min_delta or [0.0]) if isinstance(self.min_delta, list) else [self.min_delta]
        for k, result in enumerate(results):
            score = result.metric_value if result.maximize else -result.metric_value
            is_first_round = env.iteration == env.begin_iteration
            if is_first_round or score > self._best[k][0] + deltas[k % len(deltas)]:
                self._best[k] = score, env.iteration, results
            if result.dataset_name == env.model.train_data_name:
                continue
            if self.first_metric_only and result.metric_name != results[0].metric_name:
                continue
            _, best_round, best_results = self._best[k]
            has_stalled = env.iteration - best_round >= self.stopping_rounds
            if has_stalled or env.iteration == env.end_iteration - 1:
                if self.verbose:
                    print("Early stopping." if has_stalled else "The last round was reached.")
                    print(f"Best iteration is:\n{_line(best_round, best_results, True)}")
                raise EarlyStopException(best_round, best_results)


class log_evaluation:
    """Prints the metrics every `period` rounds."""

    order = 10

    def __init__(self, period: int = 1, show_stdv: bool = True) -> None:
        self.period = period
        self.show_stdv = show_stdv

    def __call__(self, env: CallbackEnv) -> None:
        results = env.evaluation_result_list
        if self.period > 0 and results and (env.iteration + 1) % self.period == 0:
            print(_line(env.iteration, results, self.show_stdv))


class record_evaluation:
    """Fills a dict with the metrics of every round, by set and name."""

    order = 20

    def __init__(self, eval_result: dict[str, dict[str, list[float]]]) -> None:
        self.eval_result = eval_result

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for result in env.evaluation_result_list:
            by_name = self.eval_result.setdefault(result.dataset_name, {})
            name = result.metric_name
            if result.is_cv_result():
                by_name.setdefault(f"{name}-mean", []).append(result.metric_value)
                by_name.setdefault(f"{name}-stdv", []).append(result.metric_std_dev)
            else:
                by_name.setdefault(name, []).append(result.metric_value)


class reset_parameter:
    """Sets params before each round, from a list with a value for each, or from a function."""

    order = 10
    before_iteration = True

    def __init__(self, **schedules: list[Any] | Callable[[int], Any]) -> None:
        self.kwargs = schedules

    def __call__(self, env: CallbackEnv) -> None:
        index = env.iteration - env.begin_iteration
        n_rounds = env.end_iteration - env.begin_iteration
        params = {}
        for name, schedule in self.kwargs.items():
            if not callable(schedule) and len(schedule) != n_rounds:
                message = f"reset_parameter needs {n_rounds} values of {name}. Give one a round."
                raise GBDTError("invalid_option", message)
            params[name] = schedule(index) if callable(schedule) else schedule[index]
        env.model.reset_parameter(params)
        env.params.update(params)


def as_ours(callback: Any) -> Callback:
    """Replace those of LightGBM's own callbacks that work only with its own booster."""
    if type(callback).__name__ == "_EarlyStoppingCallback":
        settings = callback.first_metric_only, callback.verbose, callback.min_delta
        return early_stopping(callback.stopping_rounds, *settings)
    if type(callback).__name__ == "_ResetParameterCallback":
        return reset_parameter(**callback.kwargs)
    ours: Callback = callback
    return ours


def _line(index: int, results: Sequence[Any], shows_deviation: bool) -> str:
    parts = [f"[{index + 1}]"]
    for result in results:
        parts.append(f"{result.dataset_name}'s {result.metric_name}: {result.metric_value:g}")
        if shows_deviation and result.is_cv_result():
            parts[-1] += f" + {result.metric_std_dev:g}"
    return "\t".join(parts)
