"""XGBoost's `train` and `cv`."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from gbdt_core.compat.callbacks import mean_over_folds
from gbdt_core.compat.rows import require_rows, split_evenly
from gbdt_core.compat.xgboost.callback import (
    EarlyStopping,
    EvalsLog,
    EvaluationMonitor,
    TrainingCallback,
    as_ours,
)
from gbdt_core.compat.xgboost.core import Booster, DMatrix, Params, as_dict


def train(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    *,
    obj: Any = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Any = None,
) -> Booster:
    """Train a booster. The arguments are XGBoost's."""
    booster = Booster(params, model_file=xgb_model)
    booster.start_training(dtrain, obj)

    def advance() -> Sequence[Any]:
        booster.update(dtrain)
        return booster.evaluate(evals or (), custom_metric, gets_margins=obj is not None)

    every = _all_callbacks(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    history, _ = _boost(booster, num_boost_round, every, advance)
    booster.finish()
    for callback in every:
        booster = callback.after_training(booster)
    if evals_result is not None:
        evals_result.update(history)
    return booster


class _Fold(NamedTuple):
    """One fold, under the names that callbacks read."""

    bst: Booster
    dtrain: DMatrix
    dtest: DMatrix


class _Folds:
    """What a callback gets in place of a booster during a cross-validation."""

    def __init__(self, folds: list[_Fold]) -> None:
        self.cvfolds = folds

    def __getattr__(self, name: str) -> Any:
        return getattr(self.cvfolds[0].bst, name)

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)


def cv(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    *,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Any = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Any = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Any = None,
) -> Any:
    """Cross-validate, and return each metric's means and deviations, as "test-rmse-mean"."""
    require_rows(DMatrix, dtrain)
    params = as_dict(params)
    if metrics:
        params["eval_metric"] = metrics
    if folds is None and stratified:
        folds = StratifiedKFold(nfold, shuffle=True, random_state=seed)
    elif folds is None:
        folds = _even_folds(dtrain, nfold, seed if shuffle else None)
    if hasattr(folds, "split"):
        folds = folds.split(dtrain.label, dtrain.label)

    model = _Folds([])
    for kept, held_out in folds:
        rows = dtrain.slice(kept)
        test = dtrain.slice(held_out)
        of_fold = params
        if fpreproc is not None:
            rows, test, of_fold = fpreproc(rows, test, dict(params))
        model.cvfolds.append(_Fold(Booster(of_fold), rows, test))

    def advance() -> Sequence[Any]:
        by_fold = []
        for booster, rows, test in model.cvfolds:
            booster.update(rows, fobj=obj)
            sets = [(rows, "train"), (test, "test")]
            by_fold.append(booster.evaluate(sets, custom_metric, gets_margins=obj is not None))
        return mean_over_folds(by_fold)

    every = _all_callbacks(callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize)
    history, n_kept = _boost(model, num_boost_round, every, advance)
    for callback in every:
        callback.after_training(model)
    table = {}
    for set_name, by_name in history.items():
        for name, pairs in by_name.items():
            table[f"{set_name}-{name}-mean"] = [mean for mean, _ in pairs[:n_kept]]
            table[f"{set_name}-{name}-std"] = [deviation for _, deviation in pairs[:n_kept]]
    if not (as_pandas and find_spec("pandas")):
        return table
    import pandas

    return pandas.DataFrame(table)


def _even_folds(rows: DMatrix, n_folds: int, seed: int | None) -> list[Any]:
    """Return each fold's training and held-out rows. The rows of a query stay together."""
    if rows.queries is None:
        return split_evenly(len(rows), n_folds, seed)
    folds = split_evenly(rows.queries.max() + 1, n_folds, seed)
    return [[np.flatnonzero(np.isin(rows.queries, part)) for part in fold] for fold in folds]


def _all_callbacks(
    given: Sequence[Any] | None,
    period: int | None,
    show_stdv: bool,
    stopping_rounds: int | None,
    maximize: bool | None,
) -> list[TrainingCallback]:
    """Return the user's callbacks, and then those that the other arguments stand for."""
    callbacks = list(map(as_ours, given or ()))
    if period:
        callbacks.append(EvaluationMonitor(period=int(period), show_stdv=show_stdv))
    if stopping_rounds:
        callbacks.append(EarlyStopping(stopping_rounds, maximize=maximize))
    return callbacks


def _boost(
    model: Booster | _Folds,
    n_rounds: int,
    callbacks: Sequence[TrainingCallback],
    advance: Callable[[], Sequence[Any]],
) -> tuple[EvalsLog, int]:
    """Call `advance` for each round's results, between the callbacks.

    Return the results of all rounds, and how many rounds count: up to the best, after a stop.
    """
    history: EvalsLog = {}
    for callback in callbacks:
        callback.before_training(model)
    for epoch in range(n_rounds):
        if any(each.before_iteration(model, epoch, history) for each in callbacks):
            break
        for result in advance():
            value = result.metric_value
            entry = (value, result.metric_std_dev) if result.is_cv_result() else value
            by_name = history.setdefault(result.dataset_name, {})
            by_name.setdefault(result.metric_name, []).append(entry)
        if any(each.after_iteration(model, epoch, history) for each in callbacks):
            return history, getattr(model, "best_iteration", epoch) + 1
    return history, n_rounds
