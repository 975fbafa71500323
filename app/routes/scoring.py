"""What the routes that score rows have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from app.cache import Served
from app.routes.schemas import ClassLabel
from app.writers import kept_columns
from gbdt_core.arrays import Floats
from gbdt_core.errors import Notice
from gbdt_core.limits import Limits
from gbdt_core.links import answers, class_probabilities
from gbdt_core.model import Model, Prediction
from gbdt_core.params import Link
from gbdt_core.table import Encoded, Table

CHUNK_VALUES = 4_000_000  # of an answer that is a table
Keep = Annotated[list[str] | None, Field(description="Input columns to copy to the answer.")]


class Scored(BaseModel):
    model_id: str
    predictions: list[ClassLabel] | list[list[float]]
    probabilities: list[list[float]] | None = Field(description="[row][class]")
    classes: list[ClassLabel] | None
    link: Link
    warnings: list[Notice]
    offsets: list[float] | None = Field(None, description="If the model has an offset column.")
    kept: dict[str, list[Any]] | None = Field(None, description="The columns named by `keep`.")


def scored(
    served: Served, table: Table, rows: Encoded, result: Prediction, keep: list[str] | None
) -> dict[str, Any]:
    """The fields of `Scored`."""
    answer: dict[str, Any] = {
        "model_id": served.id,
        "predictions": result.predictions,
        "probabilities": result.probabilities,
        "classes": served.model.schema.target.classes,
        "link": served.model.link,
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


def answer_columns(model: Model, result: Prediction) -> dict[str, Any]:
    """A prediction as the columns of a table."""
    columns: dict[str, Any] = {"prediction": result.predictions}
    if result.predictions.ndim == 2:
        names = (f"prediction_{quantile}" for quantile in model.quantiles or ())
        columns = dict(zip(names, result.predictions.T, strict=True))
    if result.probabilities is not None:
        classes = model.schema.target.classes or ()
        labels = (str(c).lower() if isinstance(c, bool) else c for c in classes)
        names = (f"probability_{label}" for label in labels)
        columns |= zip(names, result.probabilities.T, strict=True)
    if result.intervals is not None:
        columns["low"], columns["high"] = result.intervals.T
    if result.contributions is not None:
        # Reversing the axes puts rounds before outputs, which is how trees are numbered.
        by_round = result.contributions.T
        parts = by_round if by_round.ndim == 2 else (part for one in by_round for part in one)
        columns |= ((f"tree_{k}", part) for k, part in enumerate(parts))
    return columns


def linked(model: Model, raw: Floats) -> Floats:
    """Raw scores [a, b, output] as numbers [a, b], or as probabilities or quantiles [a, b, k]."""
    link = answers if model.labels is None else class_probabilities
    flat = link(model.link, raw.reshape(-1, model.forest.n_outputs))
    return flat.reshape(raw.shape[:2] + flat.shape[1:])
