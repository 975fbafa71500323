"""What the training pipeline asks of the place where the rows live."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from gbdt_core.boosting import BoostingState
from gbdt_core.capabilities import BackendName
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Schema, TableOptions, Targets
from gbdt_core.errors import Notice
from gbdt_core.features import Features
from gbdt_core.limits import Limits
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams, Params
from gbdt_core.tree.bins import Bins
from gbdt_core.tree.features import Constraint

# Gives a forest's raw scores [row, output] of some rows.
Scorer = Callable[[Dataset], Floats]


@dataclass(frozen=True)
class TrainingMatrix:
    """What trees are grown on: the output of the feature stage, with the targets."""

    features: Features
    inputs: Floats  # [row, input]
    targets: Targets
    constraints: Sequence[Constraint] = ()  # [input], if there are any
    bin_weight: Floats | None = None  # [row]: the user's own weights, which bin edges follow


@dataclass(frozen=True)
class TableSummary:
    """What a model keeps of its training table."""

    n_rows: int
    data_sha256: str
    background: Dataset  # `BACKGROUND_ROWS` of the examples at most, drawn by their weights
    label_range: tuple[float, float]
    warnings: list[Notice]  # from reading it and the validation table
    sample: Dataset | None  # `PROFILE_ROWS` of the examples at most, if a profile can be taken
    level_counts: dict[int, Ints]  # the examples [level] of each category, by its position


class BackendState(BoostingState, Protocol):
    """Rows to boost on, with what it takes to turn their trees into a forest."""

    features: Features
    bins: Bins


class ScoredRows(Protocol):
    """Labelled rows with a forest's raw scores, wherever they live."""

    n_rows: int

    def base_value(self) -> Floats:
        """Return the constant [output] that fits these rows best."""

    def finished(self, objective: Objective) -> Objective:
        """Return what `Objective.finished` does for these rows."""

    def metrics(self, objective: Objective, constant: Floats | None = None) -> dict[str, Any]:
        """Return the metrics of the scores, or else those of a constant [output]."""

    def sample(self, most: int) -> tuple[Dataset, Floats]:
        """Return the rows that `pick_rows` picks, with their raw scores [row, output]."""


class Backend(ABC):
    """Holds one training's tables. The pipeline calls its methods in the order given here."""

    n_rows: int  # of the training examples
    name: ClassVar[BackendName]  # under which `gbdt_core.capabilities` lists what it can do

    def __init__(self, has_validation: bool, n_threads: int) -> None:
        self.has_validation = has_validation
        self.validation: Dataset | None = None  # its examples, if this process holds them
        self.pool = ThreadPool(n_threads)  # for the work that is done in this process

    @abstractmethod
    def read(self, options: TableOptions, params: Params, limits: Limits) -> Dataset:
        """Infer the schema, and return the training table or, if it lives elsewhere, a sample."""

    @abstractmethod
    def examples(self, objective: Objective) -> Dataset:
        """Check both tables' targets, and return the training examples or a sample of them."""

    def continue_from(self, schema: Schema, objective: Objective, scorer: Scorer) -> None:
        """Have `read` use an earlier model's schema, and start the rows at that model's scores."""
        raise NotImplementedError

    @abstractmethod
    def bin(
        self,
        matrix: TrainingMatrix,
        params: BoostingParams,
        validation_metric: ValidationMetric | None,
    ) -> BackendState:
        """Put all the rows in bins, given the feature stage's output for those of `examples`."""

    @abstractmethod
    def scored(self, n_trees: int, scorer: Scorer) -> tuple[ScoredRows, ScoredRows | None]:
        """Return the training and the validation rows, scored by the first trees grown on them."""

    @abstractmethod
    def leaf_weights(self, add_up: Callable[[Dataset, Ints], Ints]) -> Ints:
        """Return the `whole_weights` [node] of the examples in each leaf of the final trees.

        `add_up` does that for rows that are in this process, given them and their weights [row].
        """

    @abstractmethod
    def summary(self) -> TableSummary:
        """Describe the training table."""
