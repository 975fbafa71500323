"""What plain mode and automatic mode are given, and what they hand back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gbdt_core.backends.base import Backend, ScoredRows, TrainingMatrix
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset, Schema
from gbdt_core.errors import GBDTError
from gbdt_core.features import Features, TrainingRows
from gbdt_core.features.stage import Fitter
from gbdt_core.limits import Limits
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives import Objective
from gbdt_core.params import Params
from gbdt_core.training.run import History

VALIDATION_TABLE = "validation table"


@dataclass(frozen=True)
class Problem:
    """A training that has been read and checked."""

    backend: Backend
    data: Dataset  # the training examples or, on a cluster, a sample of them
    objective: Objective
    params: Params
    limits: Limits
    monotone: tuple[int, ...]  # each column's constraint, or 0

    @cached_property
    def weighted(self) -> Dataset:
        """The examples with the weights that trees are fitted by."""
        return self.objective.weighted(self.data)

    def fit_features(self, fitters: Sequence[Fitter], rows: Ints | None = None) -> TrainingMatrix:
        """Fit a feature stage on the examples at `rows`, or on all, and transform them."""
        data = self.weighted if rows is None else self.weighted.take(rows)
        given = TrainingRows(data, self.objective, self.monotone, self.params.random_state)
        features, inputs = Features.fit_transform(fitters, given)
        return TrainingMatrix(features, inputs, data.targets, features.monotone(self.monotone))


@dataclass(frozen=True)
class FittedForest:
    """A forest, with how it came about and how it scores."""

    forest: Forest
    history: History
    chosen: dict[str, Any]  # the params that were left to us
    train: ScoredRows
    held_out: ScoredRows | None  # scored by trees that did not see them
    validation_method: str


def raw_scores(forest: Forest, data: Dataset, n_threads: int = 1) -> Floats:
    """Return a forest's raw scores [row, output] of some rows, with their offsets."""
    values = forest.features.with_word_scores(data.values, data.texts)
    return Predictor(forest).score(values, n_threads=n_threads, offset=data.targets.offset)[0]


def monotone_constraints(params: Params, schema: Schema) -> tuple[int, ...]:
    """Return each column's constraint, or 0, and refuse one on a column that has no order."""
    wanted = params.monotone or {}
    has_order = {column.name: column.has_order for column in schema.columns}
    for name in wanted:
        if not has_order.get(name):
            fault = (
                "a category, which has no order. List its levels, lowest first, in level_order"
                if name in has_order
                else "not a column in use. Name a number or date column"
            )
            raise GBDTError(
                "invalid_option", f'monotone names "{name}", but that is {fault}.', name
            )
    return tuple(wanted.get(column.name, 0) for column in schema.columns)
