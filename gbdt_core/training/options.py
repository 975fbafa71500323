"""What a caller asks of a training."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, GetPydanticSchema
from pydantic_core.core_schema import literal_schema

from gbdt_core import capabilities
from gbdt_core.data import TableOptions
from gbdt_core.metrics.validation import MetricFunction
from gbdt_core.model import Model
from gbdt_core.model.report import Chosen
from gbdt_core.objectives.custom import LossFunction
from gbdt_core.objectives.registry import loss_names
from gbdt_core.params import Params, Probability

LossName = Annotated[str, GetPydanticSchema(lambda *_: literal_schema(loss_names()))]


class TrainParams(Params):
    """Whatever is left out is chosen for you. Giving `n_estimators` selects plain boosting."""

    loss: LossName | None = Field(
        None, description="`squared_error` for regression and `log_loss` for classes if left out."
    )


class TrainOptions(TableOptions):
    """How to read the table, and what to learn from it."""

    params: TrainParams = TrainParams()
    trace: bool = Field(False, description="Keep every round's residuals and candidate splits.")
    threshold: Probability | None = Field(
        None, description="The probability above which a binary model answers with its last class."
    )

    @property
    def loss(self) -> str | None:
        return "quantile" if self.params.quantiles else self.params.loss

    def as_given(self) -> dict[str, Any]:
        """Return those of these options that are not at their defaults, for a model to keep."""
        return self.model_dump(include=set(TrainOptions.model_fields), exclude_defaults=True)


@dataclass(frozen=True)
class Extras:
    """What a training takes beside its options, which hold only what JSON can."""

    earlier: Model | None = None  # the model that `continue_from` names
    loss: LossFunction | None = None
    metric: MetricFunction | None = None
    chosen: Chosen | None = None  # an earlier model's choices, to repeat in place of a search


def requested_by(options: TrainOptions, extras: Extras, has_validation: bool) -> list[str]:
    """Return all that a training asks for, under the names of `gbdt_core.capabilities`."""
    names = capabilities.requested(options, options.params)
    if extras.earlier and "continue_from" not in names:
        names.append("continue_from")
    if extras.loss or extras.metric:
        names.append(capabilities.FUNCTION)
    if has_validation:
        names.append(capabilities.VALIDATION_TABLE)
    return names
