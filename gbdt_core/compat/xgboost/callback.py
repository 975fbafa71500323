"""XGBoost's callbacks. `evals_log` holds the metrics by set, name and round."""

from collections.abc import Callable, Sequence
from typing import Any

from gbdt_core.compat.refusals import unsupported
from gbdt_core.errors import GBDTError

# In a cross-validation, each entry is a mean with its standard deviation.
EvalsLog = dict[str, dict[str, list[Any]]]


class TrainingCallback:
    """The base class of callbacks. One that returns True before or after a round ends the fit."""

    def before_training(self, model: Any) -> Any:
        """Return the model to train."""
        return model

    def after_training(self, model: Any) -> Any:
        """Return the model to hand back."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Say whether to stop before this round."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Say whether to stop after this round."""
        return False


class EarlyStopping(TrainingCallback):
    """Stops once a metric has stalled for so many rounds: by default the last, of the last set."""

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        self.rounds = rounds
        self.metric_name = metric_name
        self.data = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.min_delta = min_delta

    def before_training(self, model: Any) -> Any:
        self._n_earlier_rounds = model.num_boosted_rounds()
        self._best_epoch = 0
        self._best_score = 0.0
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            message = "Early stopping needs a set to validate on. Give evals, or an eval_set."
            raise GBDTError("needs_held_out_rows", message)
        by_name = evals_log[_named_or_last("data_name", self.data, list(evals_log))]
        name = _named_or_last("metric_name", self.metric_name, list(by_name))
        latest = by_name[name][-1]
        value = latest[0] if isinstance(latest, tuple) else latest
        maximize = self.maximize
        if maximize is None:  # XGBoost goes by the name, even for a metric function
            maximize = name != "mape" and name.startswith(("auc", "pre", "map", "ndcg"))
        score = value if maximize else -value
        if epoch == 0 or score - self.min_delta > self._best_score:
            self._best_epoch, self._best_score = epoch, score
            model.set_attr(best_iteration=self._n_earlier_rounds + epoch, best_score=value)
        return epoch - self._best_epoch >= self.rounds

    def after_training(self, model: Any) -> Any:
        if not self.save_best:
            return model
        best = model[: model.best_iteration + 1]
        best.set_attr(best_iteration=model.best_iteration, best_score=model.best_score)
        return best


class EvaluationMonitor(TrainingCallback):
    """Prints the metrics every `period` rounds, and after the last."""

    def __init__(self, rank: int = 0, period: int = 1, show_stdv: bool = False) -> None:
        self.period = period
        self.show_stdv = show_stdv
        self._unprinted = ""

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        parts = [f"[{epoch}]"]
        for set_name, by_name in evals_log.items():
            for name, values in by_name.items():
                figures = values[-1] if isinstance(values[-1], tuple) else (values[-1],)
                shown = figures if self.show_stdv else figures[:1]
                parts.append(f"{set_name}-{name}:" + "+".join(f"{each:.5f}" for each in shown))
        self._unprinted = "\t".join(parts) if evals_log else ""
        if epoch % self.period == 0:
            self._print()
        return False

    def after_training(self, model: Any) -> Any:
        self._print()
        return model

    def _print(self) -> None:
        if self._unprinted:
            print(self._unprinted)
        self._unprinted = ""


class LearningRateScheduler(TrainingCallback):
    """After each round, sets the learning rate from a list, or from a function of the round."""

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        self.learning_rates = learning_rates

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


def as_ours(callback: Any) -> TrainingCallback:
    """Replace XGBoost's own `EarlyStopping`, which keeps the best round only of its own booster."""
    if not hasattr(callback, "after_iteration"):
        raise unsupported("callbacks", callback, "Give instances of TrainingCallback.")
    kind = type(callback)
    if (kind.__module__, kind.__name__) == ("xgboost.callback", "EarlyStopping"):
        settings = callback.metric_name, callback.data, callback.maximize, callback.save_best
        return EarlyStopping(callback.rounds, *settings, callback._min_delta)
    ours: TrainingCallback = callback
    return ours


def _named_or_last(keyword: str, name: str | None, names: list[str]) -> str:
    if name and name not in names:
        message = f"{keyword} is {name!r}, but there are only {', '.join(names)}. Name one."
        raise GBDTError("invalid_option", message)
    return name or names[-1]
