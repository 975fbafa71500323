"""What each column means to a model as a whole."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.responses import JsonResponse
from app.routes.common import CurrentService, ServedModel
from app.routes.schemas import ClassLabel
from app.routes.scoring import linked
from gbdt_core.errors import GBDTError
from gbdt_core.explain import summary
from gbdt_core.explain.rules import decode
from gbdt_core.table import Table
from gbdt_core.table.cells import listed, shown
from gbdt_core.table.kinds import ColumnType

router = APIRouter(tags=["Explanations"])


class ColumnImportance(BaseModel):
    feature: str
    mean_abs_shap: float | None = Field(
        description="Over a sample of the training rows, and all outputs. Null if imported."
    )
    gain: float = Field(description="The sum over its splits.")
    gain_share: float
    n_splits: int
    typical: float | str | None = Field(description="The sample's median or most frequent level.")


class Importance(BaseModel):
    model_id: str
    importance: list[ColumnImportance] = Field(description="The most important first.")


class Dependence(BaseModel):
    model_id: str
    feature: str
    type: ColumnType
    method: Literal["rows", "cover"] = Field(
        description="The mean is over a sample of training rows or, if imported, by nodes' covers."
    )
    classes: list[ClassLabel] | None
    grid: list[float | str | None] = Field(description="The values tried; null is missing.")
    predictions: list[float] | list[list[float]] = Field(
        description="The mean answer [point], and then [class] of probabilities, or [quantile]."
    )
    raw: list[float] | list[list[float]] = Field(
        description="The mean raw score [point], or [point][output]."
    )


@router.get("/models/{model_id}/importance", response_model=Importance)
def importance(served: ServedModel, service: CurrentService) -> Response:
    """Each column's mean |SHAP|, and the gain and number of its splits."""
    model = served.model
    ranked = summary.importance(
        model.forest, model.schema.columns, model.background, service.threads
    )
    return JsonResponse({"model_id": served.id, "importance": ranked})


@router.get("/models/{model_id}/dependence", response_model=Dependence)
def dependence(
    served: ServedModel,
    feature: Annotated[str, Query(description="A column of the model.", examples=["x0"])],
    points: Annotated[int, Query(ge=2, le=256, description="The most values to try.")] = 30,
) -> Response:
    """Partial dependence: the mean answer when one column is set to each of some values."""
    model = served.model
    names = [column.name for column in model.schema.columns]
    [position] = Table(names, 0).locate([feature])
    if position is None:
        message = f"The model has no column {shown(feature)}. Give one of: {listed(names, 20)}."
        raise GBDTError("unknown_column", message, feature[:200])
    column = model.schema.columns[position]
    cells = summary.grid(model.forest, position, column, model.background, points)
    raw = summary.scores_along(model.forest, model.predictor, position, model.background, cells)
    means = raw.mean(axis=1)
    return JsonResponse(
        {
            "model_id": served.id,
            "feature": column.name,
            "type": column.type,
            "method": "cover" if model.background is None else "rows",
            "classes": model.schema.target.classes,
            "grid": [decode(column, cell) for cell in cells],
            "predictions": linked(model, raw).mean(axis=1),
            "raw": means if model.forest.n_outputs > 1 else means[:, 0],
        }
    )
