"""An objective is a loss for one task. It also reads the labels and formats the predictions."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset, Table, Target, Targets
from gbdt_core.data.parse.durations import Time
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.metrics.evaluators import Evaluator
from gbdt_core.objectives.loss import Loss
from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.sums import LabelSums
from gbdt_core.params import Params

# Applies a function to the targets of each partition of a table, and joins the sums that it gives.
SumsOf = Callable[[Callable[[Targets], LabelSums]], LabelSums]


@dataclass(frozen=True, eq=False)
class Objective(Loss):
    """One loss for one task. The fields that a subclass adds are its params, and are stored.

    A task's class reads the labels and makes the evaluator. Every other method here has a default,
    which most losses keep. `raw` scores are the sums of the trees [row, output], before the inverse
    link. An objective is immutable, so the methods that adjust it return a new one.
    """

    target: Target
    # An imported model names only its link, and is given the usual loss for that link.
    is_loss_known: bool = field(default=True, kw_only=True)

    @property
    def params(self) -> dict[str, Any]:
        """The values of the fields that a subclass adds."""
        return {name: getattr(self, name) for name in self.param_types()}

    @classmethod
    def param_types(cls) -> dict[str, Any]:
        """Return the type of each field that a subclass adds, by its name."""
        after_target = fields(cls)[1:]
        return {param.name: param.type for param in after_target if not param.kw_only}

    def describe(self) -> dict[str, Any]:
        """Return the link, threshold and quantiles, for the description of a model."""
        return {"link": self.link.name, "threshold": None, "quantiles": None}

    # Preparing a training

    @abstractmethod
    def read_labels(self, column: RawColumn) -> Floats:
        """Return another table's labels [row], encoded as those of the training table were."""

    def check_targets(self, data: Dataset) -> None:
        """Refuse labels and offsets for which the loss has no meaning."""

    def configured(self, params: Params, targets: Targets) -> Self:
        """Return the objective with its params set from the request and the training targets."""
        return self

    def first_fit_objective(self, params: Params) -> "Objective | None":
        """Return the objective of a quick fit that must precede the training, or None.

        That fit's residuals are passed to `with_residuals`. Huber's loss sets its delta so.
        """
        return None

    def with_residuals(self, residuals: Floats, weight: Floats | None) -> Self:
        """Return the objective that suits the first fit's `residuals` [row] on held-out rows."""
        return self

    def warnings(self, data: Dataset) -> list[Notice]:
        """Return what is doubtful about training on these examples under this objective."""
        return []

    def with_threshold(self, threshold: float) -> Self:
        """Return the objective that predicts its last class above this probability."""
        raise GBDTError("invalid_option", "threshold applies to binary models only. Leave it out.")

    def with_times(self, times: Sequence[Time]) -> Self:
        """Return the objective that also answers with the chance of lasting past these times."""
        raise GBDTError("invalid_option", "times applies to survival models only. Leave it out.")

    def with_label_sums(self, sums_of: SumsOf) -> Self:
        """Return the objective with weights, such as the classes', computed from all labels."""
        return self

    def finished(self, targets: Targets, raw: Floats) -> Self:
        """Return the objective with what it learns from the training rows' final raw scores.

        Cox's loss, for example, estimates its baseline hazard here.
        """
        return self

    def weighted_targets(self, targets: Targets) -> Targets:
        """Return targets with the weights that trees are fitted by, which metrics do not use."""
        return targets

    def weighted(self, data: Dataset) -> Dataset:
        """Return the rows with their `weighted_targets`."""
        return replace(data, targets=self.weighted_targets(data.targets))

    # Answering

    @property
    def output_names(self) -> tuple[Any, ...]:
        """The class or quantile that each output stands for."""
        return ()

    @property
    def meanings(self) -> list[Meaning]:
        """What each output measures. The default is the target itself, in its unit if known."""
        name, unit = self.target.name, self.target.duration_unit
        prediction = f"{name} in {unit}" if unit else name
        return [Meaning(name, prediction, self.link.raw_score_of(prediction))]

    @property
    def has_intervals(self) -> bool:
        """Whether it predicts one number for a row, around which an interval can be put."""
        return False

    def are_counts(self, labels: Floats) -> bool:
        """Say whether these labels [row] are counts, whose intervals should have whole ends."""
        return False

    def response(self, raw: Floats) -> Floats:
        """Return numbers [row], quantiles [row, quantile] or probabilities [row, class]."""
        return self.link.inverse(raw)

    def predict(self, raw: Floats) -> Floats | Ints:
        """Return each row's prediction, encoded as its label would be."""
        return self.response(raw)

    def answer(self, raw: Floats) -> dict[str, Any]:
        """Return the fields of a JSON answer, given the raw scores [row, output]."""
        return {
            "predictions": self.predict(raw),
            "probabilities": None,
            "classes": None,
            "link": self.link.name,
        }

    def answer_columns(self, raw: Floats) -> dict[str, Any]:
        """Return, by name, the columns [row] of an answer that is a table."""
        return {"prediction": self.predict(raw)}

    def table_fields(self, table: Table, raw: Floats) -> dict[str, Any]:
        """Return the JSON fields that need the scored table, such as ranks within a query."""
        return {}

    def leading_output(self, raw: Floats) -> Ints | int:
        """Return the output to explain, for all rows or for each [row].

        The default is the only output, or the middle quantile. With several classes, it is the
        most likely one.
        """
        return self.n_outputs // 2

    @property
    @abstractmethod
    def evaluator(self) -> Evaluator:
        """What turns this objective's raw scores into metrics."""


class AveragedObjective(Objective):
    """An objective whose base value and leaves follow from sums over rows, as a cluster needs."""

    def base_value(self, targets: Targets) -> Floats:
        return self.base_value_from(lambda summarise: summarise(targets))

    @abstractmethod
    def base_value_from(self, sums_of: SumsOf) -> Floats:
        """Return the initial raw score [output], from sums over the partitions of a table."""
