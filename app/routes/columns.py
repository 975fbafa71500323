"""What each column means to a model as a whole."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.responses import JsonResponse
from app.routes.common import CurrentService, ServedModel
from app.routes.schemas import ClassLabel
from gbdt_core.data.schema import ColumnType
from gbdt_core.model import explain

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
    ranked = explain.importance(served.model, service.threads)
    return JsonResponse({"model_id": served.id, "importance": ranked})


@router.get("/models/{model_id}/dependence", response_model=Dependence)
def dependence(
    served: ServedModel,
    feature: Annotated[str, Query(description="A column of the model.", examples=["x0"])],
    points: Annotated[int, Query(ge=2, le=256, description="The most values to try.")] = 30,
) -> Response:
    """Partial dependence: the mean answer when one column is set to each of some values."""
    return JsonResponse(
        {"model_id": served.id, **explain.dependence(served.model, feature, points)}
    )
