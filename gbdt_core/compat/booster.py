"""One fit in another library's terms: its settings, its evaluation sets and its fitted trees."""

import warnings
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from gbdt_core.compat.callbacks import Callback, Result, Round
from gbdt_core.compat.metrics import Metric
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded, Targets
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.estimators import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTWarning
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.tables import Array, Data
from gbdt_core.model import explain
from gbdt_core.model.fingerprint import fingerprint
from gbdt_core.objectives.registry import restore_objective, store_objective
from gbdt_core.training import ProgressUpdate, TrainParams

_ESTIMATORS = {"regression": GBDTRegressor, "classification": GBDTClassifier, "ranking": GBDTRanker}


class _PeerParams(TrainParams):
    """Our params, and the fields of `BoostingParams` that only the other libraries name."""

    colsample_per_tree: float | None = Field(None, gt=0, le=1)
    by_depth: bool | None = None
    max_step: float | None = Field(None, gt=0)

    is_strict: ClassVar[bool] = False


@dataclass
class Settings:
    """What another library's keywords mean in our terms."""

    params: dict[str, Any]  # the fields of `_PeerParams`, and keywords of our estimators
    metrics: list[Metric]
    hessian_factor: float = 1.0  # the library's hessians are this many times ours
    start: float | None = None  # the raw score before any tree, if it is not the best constant
    absent: float = 0.0  # what an entry that a sparse matrix leaves out stands for
    missing_values: tuple[str, ...] = ()  # the numbers that the caller turns into NaN
    callbacks: list[Callback] = field(default_factory=list)


class Booster:
    """Our estimator, fitted by such settings.

    `history` holds the metrics by set, name and round.
    """

    missing_values: tuple[str, ...] = ()  # as in `Settings`; earlier releases pickled none

    def __init__(
        self, task: str, settings: Settings, rows: FitArguments, eval_sets: dict[str, FitArguments]
    ) -> None:
        self.history: dict[str, dict[str, list[float]]] = {}
        self.best: tuple[int, list[Result]] | None = None  # the round from 0, if it stopped early
        self.results: list[Result] = []  # of the last round
        self.missing_values = settings.missing_values
        self.estimator: Any = _ESTIMATORS[task]()
        own: Any = self.estimator
        own._params_type, own._absent = _PeerParams, settings.absent
        own.__dict__.update(_in_relative_weights(settings, rows.weight))
        own.split_search = "exact"  # as both libraries search
        own.spelling = "exact"  # as both libraries take levels
        has_start = settings.start is not None and rows.offset is None
        if settings.start is not None or rows.offset is not None:
            own.init = "zero"
        start = (settings.start or 0.0) if has_start else 0.0
        if start:
            rows = rows._replace(offset=np.full(len(rows.y), start))
            eval_sets = {
                k: v._replace(offset=np.full(len(v.y), start)) for k, v in eval_sets.items()
            }
        if eval_sets:
            own.metric = _Evaluation(self, eval_sets, settings.metrics)
        with warnings.catch_warnings(action="ignore", category=GBDTWarning):
            own._fit(rows, _joined(list(eval_sets.values())), [_Listener(self, settings)])
        own.metric = own.loss = None  # so that it can be pickled
        self._settle(start)

    def _settle(self, start: float) -> None:
        """Keep the rounds up to the best. Neither library needs an offset again to predict."""
        own, model = self.estimator, self.estimator._model
        forest = replace(model.forest, base=model.forest.base + start)
        forest = forest.first_rounds(self.best[0] + 1) if self.best else forest
        schema = replace(model.schema, offset=None)
        options = {k: v for k, v in model.report.provenance["options"].items() if k != "offset"}
        provenance = model.report.provenance | {
            "options": options,
            "fingerprint": fingerprint(schema, forest, model.objective),
        }
        report = replace(model.report, provenance=provenance)
        own._set_model(
            replace(model, schema=schema, forest=forest, report=report, intervals=None),
            own._reader.names,
        )

    def name_classes(self, classes: list[Any]) -> None:
        """Give the model these classes in place of their positions."""
        own, model = self.estimator, self.estimator._model
        # In both libraries, the last class is the positive one.
        target = replace(model.schema.target, classes=tuple(classes), positive_class=None)
        objective = restore_objective(
            target, store_objective(model.objective), model.forest.n_outputs
        )
        own._set_model(
            replace(model, schema=replace(model.schema, target=target), objective=objective),
            own._reader.names,
        )

    def with_class_positions(self) -> Any:
        """Return a copy of the estimator that a later fit can continue from."""
        twin = deepcopy(self)
        if classes := twin.estimator._model.schema.target.classes:
            twin.name_classes(list(range(len(classes))))
        return twin.estimator

    @property
    def n_rounds(self) -> int:
        """How many rounds it predicts with."""
        return int(self.estimator._model.forest.n_rounds)

    def raw(self, X: Data, first: int = 0, stop: int | None = None) -> Floats:
        """Return the raw scores [row, output] of the rounds from `first` up to `stop`."""
        rows = self._encode(X)
        score = self.estimator._model.predictor.score
        raw = score(rows, stop, n_threads=self.estimator._n_threads())[0]
        return np.asarray(raw - score(rows, first)[0] if first else raw)

    def leaves(self, X: Data, stop: int | None, counts_leaves_only: bool) -> Array:
        """Return each row's leaf [row, tree], by its place among its tree's nodes or leaves."""
        forest = self.estimator._model.forest
        leaves = self.estimator._model.predictor.leaves(self._encode(X))
        if counts_leaves_only:
            before = np.append(0, np.cumsum(forest.nodes["input"] < 0))
            roots = forest.tree_starts[:-1]
            leaves = (before[roots + leaves] - before[roots]).astype(np.int32)
        return np.asarray(leaves[:, : None if stop is None else stop * forest.n_outputs])

    def contributions(self, X: Data, stop: int | None) -> Floats:
        """Return SHAP values [row, output, column + 1], with the expected value last."""
        own = self.estimator
        rows = self._encode(X)
        forest = own._model.forest.first_rounds(self.n_rounds if stop is None else stop)
        if isinstance(rows.values, SparseRows):
            rows.values = rows.values.dense()
        effects = np.zeros((len(rows.values), forest.n_outputs, own.n_features_in_ + 1))
        effects[:, :, own._reader.used] = explain.shap_values(forest, rows, own._n_threads())
        effects[:, :, -1] = explain.expected_value(forest)
        return effects

    def split_totals(self) -> tuple[Array, Floats]:
        """Return each column's number of splits, and their gain."""
        own, model = self.estimator, self.estimator._model
        counts = np.zeros(own.n_features_in_, np.int32)
        gains = np.zeros(own.n_features_in_)
        used = own._reader.used
        counts[used], gains[used], _ = explain.split_totals(model.forest, len(used))
        return counts, gains

    def save_model(self, filename: Any) -> None:
        """Write the model as our own JSON, which the service imports.

        The file says which cells are missing, since its reader will not have the keywords.
        """
        saved = copy(self.estimator)
        model = self.estimator._model
        schema = replace(
            model.schema,
            missing_values=self.missing_values or model.schema.missing_values,
            absent_is_missing=bool(np.isnan(saved._absent)),
        )
        saved._set_model(replace(model, schema=schema), saved._reader.names)
        saved.save(filename, "json")

    def _encode(self, X: Data) -> Encoded:
        with warnings.catch_warnings(action="ignore", category=GBDTWarning):
            rows: Encoded = self.estimator._reader.encode(X)
        return rows


def _in_relative_weights(settings: Settings, weight: Data) -> dict[str, Any]:
    """Restate penalties that count absolute weights and the library's hessians in our own."""
    params = dict(settings.params)
    factor = settings.hessian_factor
    params["max_step"] = params["max_step"] or 1e300  # neither library caps a step unasked
    weights = np.ones(1) if weight is None else np.asarray(weight, float)
    unit = weights[weights > 0].mean() if (weights > 0).any() else 1.0
    for name, divisor in (
        ("l1_regularization", unit),
        ("l2_regularization", unit * factor),
        ("min_child_weight", unit * factor),
        ("min_split_gain", unit / factor),
        ("learning_rate", factor),
        ("max_step", 1 / factor),
    ):
        if params.get(name):
            params[name] = float(params[name] / divisor)
    return params


def _joined(sets: Sequence[FitArguments]) -> FitArguments | None:
    """Return evaluation sets as one, without their weights, so that no row is dropped."""
    if not sets:
        return None
    tables = [rows.X for rows in sets]
    if len(sets) == 1:
        X = tables[0]
    elif hasattr(tables[0], "iloc"):
        import pandas

        X = pandas.concat(tables)
    else:
        X = sparse.vstack(tables) if sparse.issparse(tables[0]) else np.vstack(tables)
    offset = np.concatenate([np.zeros(len(r.y)) if r.offset is None else r.offset for r in sets])
    group = None if sets[0].group is None else np.concatenate([r.group for r in sets])
    return FitArguments(
        X, np.concatenate([r.y for r in sets]), None, offset if offset.any() else None, group
    )


class _Evaluation:
    """A metric function of the joined evaluation sets, which records every metric of each."""

    __name__ = "eval_metric"

    def __init__(
        self, booster: Booster, sets: dict[str, FitArguments], metrics: list[Metric]
    ) -> None:
        self._booster, self._sets, self._metrics = booster, sets, metrics

    def __call__(self, labels: Floats, predictions: Floats) -> float:
        results: list[Result] = []
        start = 0
        for name, rows in self._sets.items():
            own = slice(start, start + len(rows.y))
            start = own.stop
            weight = None if rows.weight is None else np.asarray(rows.weight, float)
            targets = Targets(labels[own], weight, group=rows.group)
            results += [
                Result(name, *metric(targets, predictions[own])) for metric in self._metrics
            ]
        for name, metric_name, value, _ in results:
            if not np.isfinite(value):
                raise GBDTError(
                    "invalid_metric", f"The eval_metric {metric_name} is {value}. Correct it."
                )
            self._booster.history.setdefault(name, {}).setdefault(metric_name, []).append(value)
        self._booster.results = results
        return results[-1][2] if results else 0.0


class _Listener:
    """Calls the library's callbacks, and says whether one has ended the fit."""

    def __init__(self, booster: Booster, settings: Settings) -> None:
        self._booster, self._settings = booster, settings

    def __call__(self, progress: ProgressUpdate) -> bool:
        booster = self._booster
        n_rounds = self._settings.params["n_estimators"]
        now = Round(booster, {}, progress.round, 0, n_rounds, booster.results)
        try:
            answers = [callback(now) for callback in self._settings.callbacks]
        except Exception as stop:
            if not hasattr(stop, "best_iteration"):
                raise
            booster.best = stop.best_iteration, vars(stop)["best_score"]
            return True
        return True in answers
