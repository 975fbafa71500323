"""LightGBM's `train` and `cv`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedKFold

from gbdt_core.compat.callbacks import mean_over_folds
from gbdt_core.compat.keywords import as_list
from gbdt_core.compat.lightgbm.basic import Booster, Dataset
from gbdt_core.compat.lightgbm.callback import (
    Callback,
    CallbackEnv,
    EarlyStopException,
    as_ours,
    early_stopping,
    record_evaluation,
)
from gbdt_core.compat.lightgbm.keywords import KEYWORDS
from gbdt_core.compat.lightgbm.objectives import objective_name
from gbdt_core.compat.rows import require_rows, split_evenly
from gbdt_core.errors import GBDTError


class CVBooster:
    """The boosters of all folds. A booster's method is called on each, and gives a list."""

    train_data_name = "train"

    def __init__(self) -> None:
        self.boosters: list[Booster] = []
        self.best_iteration = -1

    def __getattr__(self, name: str) -> Callable[..., list[Any]]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call_each(*arguments: Any, **keywords: Any) -> list[Any]:
            return [getattr(each, name)(*arguments, **keywords) for each in self.boosters]

        return call_each

    def save_model(self, *_: Any, **__: Any) -> None:
        """Refuse, since each fold would overwrite the file of the one before."""
        message = "A CVBooster has no save_model here. Save each of its boosters, or pickle it."
        raise GBDTError("unsupported_function", message)


def train(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Dataset | Sequence[Dataset] | None = None,
    valid_names: Sequence[str] | None = None,
    feval: Any = None,
    init_model: Any = None,
    keep_training_booster: bool = False,
    callbacks: Sequence[Callback] | None = None,
) -> Booster:
    """Train a booster. The arguments are LightGBM's."""
    sets = [valid_sets] if isinstance(valid_sets, Dataset) else list(valid_sets or ())
    require_rows(Dataset, train_set, *sets)
    params = _with_rounds(params, num_boost_round)
    booster = Booster(params, train_set, init_model)
    names = dict(enumerate(as_list(valid_names)))
    for k, rows in enumerate(sets):
        if rows is train_set:
            booster.train_data_name = names.get(k, "training")
        else:
            booster.add_valid(rows, names.get(k, f"valid_{k}"))

    def evaluate() -> list[Any]:
        of_training = booster.eval_train(feval) if train_set in sets else []
        return of_training + booster.eval_valid(feval)

    first = booster.current_iteration()
    booster.best_iteration, results = _boost(booster, params, first, callbacks or (), evaluate)
    for set_name, metric_name, value, *_ in results:
        booster.best_score.setdefault(set_name, {})[metric_name] = value
    if not keep_training_booster:
        booster.finish(booster.best_iteration)
    return booster


def cv(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: Any = None,
    feval: Any = None,
    init_model: Any = None,
    fpreproc: Any = None,
    seed: int = 0,
    callbacks: Sequence[Callback] | None = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """Cross-validate, and return each metric's means and deviations, as "valid l2-mean"."""
    require_rows(Dataset, train_set)
    params = _with_rounds(params, num_boost_round)
    if metrics is not None:
        params["metric"] = metrics
    if folds is None and objective_name(KEYWORDS.resolve(params)) == "lambdarank":
        folds = GroupKFold(nfold)
    elif folds is None and stratified:
        folds = StratifiedKFold(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
    elif folds is None:
        folds = split_evenly(len(train_set), nfold, seed if shuffle else None)

    boosters = CVBooster()
    for kept, held_out in _positions(folds, train_set):
        rows = train_set.subset(kept)
        valid = train_set.subset(held_out)
        of_fold = params
        if fpreproc is not None:
            rows, valid, of_fold = fpreproc(rows, valid, dict(params))
        booster = Booster(of_fold, rows, init_model)
        if eval_train_metric:
            booster.add_valid(rows, "train")
        boosters.boosters.append(booster.add_valid(valid, "valid"))

    def evaluate() -> list[Any]:
        return mean_over_folds(boosters.eval_valid(feval))

    history: dict[str, dict[str, list[float]]] = {}
    recording: list[Callback] = [*(callbacks or ()), record_evaluation(history)]
    n_best, _ = _boost(boosters, params, 0, recording, evaluate)
    if n_best:
        boosters.best_iteration = n_best
        for booster in boosters.boosters:
            booster.best_iteration = n_best
    answer: dict[str, Any] = {
        f"{set_name} {name}": values[: n_best or None]
        for set_name, by_name in history.items()
        for name, values in by_name.items()
    }
    return answer | {"cvbooster": boosters} if return_cvbooster else answer


def _with_rounds(params: dict[str, Any], num_boost_round: int) -> dict[str, Any]:
    """Return the params with the number of rounds. Their own overrules the argument."""
    n_rounds = KEYWORDS.given(params).get("num_iterations", num_boost_round)
    if n_rounds < 1:
        raise GBDTError("invalid_option", f"There are {n_rounds} rounds to boost. Ask for more.")
    return {**params, "num_iterations": n_rounds}


def _positions(folds: Any, rows: Dataset) -> Iterable[Any]:
    """Return each fold's training and held-out rows, given those or a splitter."""
    if not hasattr(folds, "split"):
        return list(folds)
    return list(folds.split(np.empty(len(rows)), rows.label, rows.queries))


def _boost(
    model: Booster | CVBooster,
    params: dict[str, Any],
    first: int,
    given: Sequence[Callback],
    evaluate: Callable[[], list[Any]],
) -> tuple[int, Sequence[Any]]:
    """Boost from round `first` on, between the callbacks.

    Return the number of rounds up to the best, with that round's results. Without early stopping,
    return 0 and the last round's.
    """
    values = KEYWORDS.resolve(params)
    stopping = early_stopping(
        values["early_stopping_round"],
        values["first_metric_only"],
        values["verbosity"] > 0,
        values["early_stopping_min_delta"],
    )
    callbacks: list[Callback] = [*map(as_ours, given), stopping]
    callbacks.sort(key=lambda each: getattr(each, "order", -1))
    before = [each for each in callbacks if getattr(each, "before_iteration", False)]
    after = [each for each in callbacks if each not in before]
    stop = first + values["num_iterations"]
    results: list[Any] = []
    for index in range(first, stop):
        for callback in before:
            callback(CallbackEnv(model, params, index, first, stop, None))
        model.update()
        results = evaluate()
        try:
            for callback in after:
                callback(CallbackEnv(model, params, index, first, stop, results))
        except Exception as error:
            if type(error).__name__ != EarlyStopException.__name__:  # ours, or LightGBM's own
                raise
            return vars(error)["best_iteration"] + 1, vars(error)["best_score"]
    return 0, results
