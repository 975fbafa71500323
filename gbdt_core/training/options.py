"""All that a training may be asked for."""

from pydantic import Field

from gbdt_core.errors import GBDTError
from gbdt_core.params import Params, Probability
from gbdt_core.table import Schema, TableOptions


class TrainOptions(TableOptions):
    params: Params = Params()
    trace: bool = Field(False, description="Keep every round's residuals and candidate splits.")
    threshold: Probability | None = Field(
        None, description="The probability above which a binary model answers the positive class."
    )


def check_threshold(options: TrainOptions, schema: Schema) -> None:
    if options.threshold and schema.target.task != "binary":
        raise GBDTError("invalid_option", "threshold applies to binary models only. Leave it out.")
