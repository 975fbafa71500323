"""All that a training may be asked for."""

from pydantic import Field

from gbdt_core.data import TableOptions
from gbdt_core.params import Params, Probability


class TrainOptions(TableOptions):
    params: Params = Params()
    trace: bool = Field(False, description="Keep every round's residuals and candidate splits.")
    threshold: Probability | None = Field(
        None, description="The probability above which a binary model answers the positive class."
    )
