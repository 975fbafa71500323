"""Predict with a model, or measure it on a labelled table."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.requests.bodies import read_upload
from app.routes.dependencies import CurrentModel, CurrentService, get_loaded_model, get_service
from app.routes.openapi import ANY_ERROR, MODEL_ID_PARAMETER, TABLE_ANSWER, table_request
from app.routes.schemas import Scored
from app.scoring.predict import EvaluateOptions, PredictOptions, evaluation
from app.scoring.writers import table_media_type
from gbdt_core.errors import Notice

router = APIRouter(tags=["Predictions"])
first_router = APIRouter(tags=["Predictions"])  # for the busiest route, which is matched first

_PREDICT_EXAMPLE = {"X": [[6]], "n_rounds": 2}
_EVALUATE_EXAMPLE = {"X": [[2], [6], [9]], "y": [5.6, 7.0, 9.1]}


class Predictions(Scored):
    """A prediction for each row, and the parts that it is the sum of."""

    base_value: float | list[float]
    contributions: list[list[float]] | list[list[list[float]]] | None = Field(
        description="[row][round], or [row][output][round]. With `base_value`, the raw score."
    )
    intervals: list[list[float]] | None = Field(None, description="[row][low, high], if asked.")
    survival: list[list[float | None]] | None = Field(
        None, description="[row][time], for `times`. Null past the model's `follow_up`."
    )


class ThresholdMetrics(BaseModel):
    """What a binary model would decide at one threshold on the probability of its last class."""

    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None
    accuracy: float
    positive_share: float


class Difference(BaseModel):
    """One metric of both models on the same rows. A value that overflows is null."""

    value: float | None
    against_value: float | None
    difference: float | None = Field(description="`value` less `against_value`.")
    interval: list[float | None] | None = Field(description="The difference's paired 95% interval.")
    better: Literal["this", "other"] | None = Field(description="Null if the interval holds 0.")


class Comparison(Difference):
    """Two models by their main metric, and under `metrics` by every one."""

    model_id: str = Field(description="The other model.")
    metric: str
    verdict: str = Field(description="Which model is better, as a sentence.")
    metrics: dict[str, Difference]


class Segment(BaseModel):
    """The rows of one value, range or period in the column `by`. The rates are for two classes."""

    value: str | None
    n_rows: int
    metrics: dict[str, Any]
    mean_actual: float | None = None
    mean_predicted: float | None = None
    selection_rate: float | None = None
    false_positive_rate: float | None = None
    false_negative_rate: float | None = None
    intervals: dict[str, list[float | None] | None] = Field(description="Their 95% intervals.")


class Evaluation(BaseModel):
    """A model's metrics on a labelled table."""

    model_id: str
    n_rows: int
    metrics: dict[str, Any]
    thresholds: list[ThresholdMetrics] | None = Field(description="For binary models.")
    against: Comparison | None
    by: list[Segment] | None = Field(None, description="In order, or else the commonest first.")
    warnings: list[Notice]


# This route reads its path and its service by hand, since each declared parameter or dependency
# would add a twentieth to the time of a one-row prediction.
@first_router.post(
    "/models/{model_id}/predict",
    operation_id="predict",
    response_model=Predictions,
    responses=ANY_ERROR | TABLE_ANSWER,
    openapi_extra=table_request(PredictOptions, _PREDICT_EXAMPLE, [MODEL_ID_PARAMETER]),
)
async def predict(request: Request) -> Response:
    """Score a table. With `Accept: text/csv`, JSON Lines or Parquet, the answer is one too."""
    service = await get_service(request)
    loaded = await get_loaded_model(request.path_params["model_id"], request, service)
    upload = await read_upload(request, PredictOptions, service.limits, loaded.row_model().schema)
    media_type = table_media_type(request)
    return await service.scorer.response(loaded, upload, media_type)


@router.post(
    "/models/{model_id}/evaluate",
    openapi_extra=table_request(EvaluateOptions, example=_EVALUATE_EXAMPLE),
)
async def evaluate(loaded: CurrentModel, request: Request, service: CurrentService) -> Evaluation:
    """Measure a model on a table that holds its target column."""
    upload = await read_upload(request, EvaluateOptions, service.limits, loaded.whole.schema)
    against = upload.options.against
    other = None if against is None else await service.cache.get(against)
    return Evaluation(**await upload.run(evaluation, loaded, upload, other, service.limits))
