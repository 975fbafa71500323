"""What the routes that score rows have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from app.cache import Served
from app.routes.schemas import ClassLabel
from app.writers import kept_columns
from gbdt_core.data import Encoded, Table
from gbdt_core.errors import Notice
from gbdt_core.limits import Limits
from gbdt_core.model import Prediction
from gbdt_core.objectives.links import LinkName

CHUNK_VALUES = 4_000_000  # of an answer that is a table
Keep = Annotated[list[str] | None, Field(description="Input columns to copy to the answer.")]


class Scored(BaseModel):
    model_id: str
    predictions: list[ClassLabel] | list[list[float]]
    probabilities: list[list[float]] | None = Field(description="[row][class]")
    classes: list[ClassLabel] | None
    link: LinkName
    warnings: list[Notice]
    offsets: list[float] | None = Field(None, description="If the model has an offset column.")
    kept: dict[str, list[Any]] | None = Field(None, description="The columns named by `keep`.")


def scored(
    served: Served, table: Table, rows: Encoded, result: Prediction, keep: list[str] | None
) -> dict[str, Any]:
    """The fields of `Scored`."""
    answer: dict[str, Any] = {
        "model_id": served.id,
        **result.fields,
        "warnings": rows.warnings,
    }
    if rows.offset is not None:
        answer["offsets"] = rows.offset
    if keep:
        answer["kept"] = kept_columns(table, keep)
    return answer


def check_answer_size(n_values: int, limits: Limits) -> None:
    if n_values > limits.max_json_values:
        what = f"The answer would hold {n_values:,} values"
        raise limits.refusal("max_json_values", what, "Ask for a table with 'Accept: text/csv'")
