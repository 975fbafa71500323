"""All that a training may be asked for."""

from typing import Annotated

from pydantic import Field, GetPydanticSchema
from pydantic_core.core_schema import literal_schema

from gbdt_core.data import TableOptions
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
        None, description="The probability above which a binary model answers the positive class."
    )
