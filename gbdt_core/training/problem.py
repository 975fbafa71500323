"""What plain mode and automatic mode are given, and what they hand back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from gbdt_core.backends.base import Backend, ScoredRows, TrainingMatrix
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset
from gbdt_core.data.copies import find_copies
from gbdt_core.features import Features, TrainingRows
from gbdt_core.features.stage import Fitter
from gbdt_core.features.word_fitting import fit_text_scores, fit_word_scores
from gbdt_core.limits import Limits
from gbdt_core.metrics.registry import greater_is_better
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.model.report import Chosen
from gbdt_core.model.uses import Use
from gbdt_core.objectives import Objective
from gbdt_core.params import Params
from gbdt_core.training.constraints import Constraints
from gbdt_core.training.intervals import MAX_HELD_OUT_ROWS
from gbdt_core.training.progress import GreaterIsBetter
from gbdt_core.training.run import Losses

VALIDATION_TABLE = "validation table"


@dataclass(frozen=True)
class TrainingProblem:
    """A training that has been read and checked."""

    backend: Backend
    data: Dataset  # the training examples or, on a cluster, a sample of them
    objective: Objective
    params: Params
    limits: Limits
    constraints: Constraints
    validation_metric: ValidationMetric | None = None  # on held-out rows, in place of the loss

    @cached_property
    def weighted(self) -> Dataset:
        """The examples with the weights that trees are fitted by."""
        return self.objective.weighted(self.data)

    @cached_property
    def copies(self) -> Ints | None:
        """A number [row] that each example shares with its copies, if any example has some."""
        return find_copies(self.data)

    @property
    def greater_is_better(self) -> GreaterIsBetter:
        """Which way is better, in the metric of the training rows and of the held-out rows."""
        in_training = greater_is_better(self.objective.metric)
        if self.validation_metric:
            return GreaterIsBetter(in_training, self.validation_metric.greater_is_better)
        return GreaterIsBetter(in_training, in_training)

    def with_targets(self, **changes: Any) -> Self:
        """Return the problem with some fields of its examples' `Targets` replaced."""
        targets = replace(self.data.targets, **changes)
        return replace(self, data=replace(self.data, targets=targets))

    def fit_features(
        self,
        fitters: Sequence[Fitter],
        rows: Ints | None = None,
        gains: Mapping[tuple[int, ...], float] | None = None,
    ) -> TrainingMatrix:
        """Fit a feature stage on the examples at `rows`, or on all, and transform them.

        `gains` says how much some first trees gained by each column, and by each pair of columns.
        """
        data = self.weighted
        bin_weight = self.data.targets.weight  # bins follow the user's weights alone
        if rows is not None:
            data = data.take(rows)
            bin_weight = None if bin_weight is None else bin_weight[rows]
        monotone = self.constraints.monotone
        seed = self.params.random_state

        def copies() -> Ints | None:
            if self.copies is None or rows is None:
                return self.copies
            return self.copies[rows]

        training_rows = TrainingRows(data, self.objective, monotone, seed, gains or {}, copies)
        if data.targets.earlier is not None:  # only the earlier model's trees read text
            fitters = [each for each in fitters if each not in (fit_text_scores, fit_word_scores)]
        features, inputs = Features.fit_transform(fitters, training_rows, self.constraints.allows)
        constraints = self.constraints.of(features)
        return TrainingMatrix(features, inputs, data.targets, constraints, bin_weight)


class HeldOut(NamedTuple):
    """A sample of the held-out rows, scored by trees that did not see them."""

    rows: Dataset
    raw: Floats  # [row, output]


@dataclass(frozen=True)
class Validation:
    """Held-out rows, scored by trees that did not see them."""

    rows: ScoredRows
    method: str  # how they were held out, in words
    folds: Sequence[tuple[dict[str, object], ScoredRows]] = ()  # each one's description and rows

    @cached_property
    def sample(self) -> HeldOut:
        """Some of the rows. They are kept, since a cluster must read its table to fetch them."""
        return HeldOut(*self.rows.sample(MAX_HELD_OUT_ROWS))


class ValidatedUse(NamedTuple):
    """A use that differs from familiar rows, with rows that were held out like it."""

    name: Literal["later", "new_entities"]
    use: Use
    validation: Validation
    widening: Floats | None = None  # [row]: how much larger each one's error is expected to be


@dataclass(frozen=True)
class FittedForest:
    """A forest, with how it came about and how it scores."""

    forest: Forest
    history: Losses
    chosen: Chosen
    train: ScoredRows
    validation: Validation | None
    uses: tuple[ValidatedUse, ...] = ()  # later dates come first


def raw_scores(forest: Forest, data: Dataset, n_threads: int = 1) -> Floats:
    """Return a forest's raw scores [row, output] of some rows, with their offsets."""
    raw, _ = Predictor(forest).score(data.encoded, n_threads=n_threads, offset=data.targets.start())
    return raw
