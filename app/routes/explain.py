"""Why each row gets its prediction, and what each column means to a model as a whole."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from app.requests.bodies import read_upload
from app.routes.dependencies import CurrentModel, CurrentService, require_full_key
from app.routes.openapi import TABLE_ANSWER, table_request
from app.routes.schemas import ClassLabel, Scored
from app.scoring.explain import ExplainOptions, explanation, explanation_frames
from app.scoring.forecast import ForecastExplainOptions, forecast_explanation
from app.scoring.table_writers import table_response
from app.scoring.writers import JsonResponse, table_media_type
from app.threads import ANALYSING, EXPLAINING
from gbdt_core.data.schema import ColumnType
from gbdt_core.forecasting import ForecastModel
from gbdt_core.model.explain import column_importance, partial_dependence

router = APIRouter(tags=["Explanations"])


class Reason(BaseModel):
    """One column's value in a row, and its effect on that row's raw score."""

    feature: str
    value: float | str | None
    effect: float
    words: list[str] | None = Field(None, description="Of a text column: those that push most.")


class Explanations(Scored):
    """A prediction for each row, and each column's SHAP value."""

    features: list[str]
    series: list[Any] | None = Field(None, description="Of a forecast, as `/forecast` gives them.")
    times: list[str | float] | None = None
    expected_value: float | list[float]
    values: list[list[float]] | list[list[list[float]]] = Field(
        description="[row][feature] or [row][output][feature]. With `expected_value`: the score."
    )
    reasons: list[list[Reason]] | None = Field(
        None, description="With several outputs: of the predicted class, or the middle quantile."
    )
    leaves: list[list[int]] | None = Field(None, description="[row][tree]: a node's `id`.")
    paths: list[list[list[str]]] | None = Field(None, description="[row][tree][condition]")
    staged: list[list[float]] | list[list[list[float]]] | None = Field(
        None, description="[row][round], and then [class] of probabilities, or [quantile]."
    )


class ColumnImportance(BaseModel):
    """How much the model uses one column."""

    feature: str
    mean_abs_shap: float | None = Field(
        description="Over a sample of the training rows, and all outputs. Null if imported."
    )
    gain: float = Field(description="The sum over its splits.")
    gain_share: float
    n_splits: int
    typical: float | str | None = Field(description="The sample's median or most frequent level.")


class Importance(BaseModel):
    """The importance of each of the model's columns."""

    model_id: str
    importance: list[ColumnImportance] = Field(description="The most important first.")


class Dependence(BaseModel):
    """The partial dependence of the answer on one column."""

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


@router.post(
    "/models/{model_id}/explain",
    response_model=Explanations,
    responses=TABLE_ANSWER,
    openapi_extra=table_request(ExplainOptions, example={"X": [[6]], "top": 1, "paths": True}),
)
async def explain(loaded: CurrentModel, request: Request, service: CurrentService) -> Response:
    """Predict, with a SHAP value on the raw score for each column.

    With `Accept: text/csv`, JSON Lines or Parquet, the answer is a table.
    """
    if isinstance(loaded.whole, ForecastModel):
        limits = service.limits
        wanted = table_media_type(request)
        steps = await read_upload(
            request, ForecastExplainOptions, limits, loaded.whole.schema, needs_table=False
        )
        if steps.options.top:  # the reasons for a forecast are its series' past values
            require_full_key(request, "top")
        return await steps.run(
            forecast_explanation, loaded, steps, wanted, limits, service.threads, pool=EXPLAINING
        )
    upload = await read_upload(request, ExplainOptions, service.limits, loaded.model.schema)
    if upload.options.paths:
        require_full_key(request, "paths")
    if media_type := table_media_type(request):
        frames = explanation_frames(loaded, upload, service.limits, service.threads)
        escape = upload.options.escape
        return await upload.run(
            table_response, media_type, frames, escape, service.limits, pool=EXPLAINING
        )
    return await upload.run(
        explanation, loaded, upload, service.limits, service.threads, pool=EXPLAINING
    )


@router.get("/models/{model_id}/importance")
@ANALYSING.route
def importance(loaded: CurrentModel, service: CurrentService) -> Importance:
    """Give each column's mean |SHAP|, and the gain and number of its splits."""
    ranked = column_importance.importance(loaded.model, service.threads)
    return Importance.model_validate({"model_id": loaded.id, "importance": ranked})


@router.get("/models/{model_id}/dependence", response_model=Dependence)
@ANALYSING.route
def dependence(
    loaded: CurrentModel,
    feature: Annotated[str, Query(description="A column of the model.", examples=["x0"])],
    points: Annotated[int, Query(ge=2, le=256, description="The most values to try.")] = 30,
) -> Response:
    """Give the partial dependence: the mean answer with one column set to each of some values."""
    curve = partial_dependence.dependence(loaded.model, feature, points)
    return JsonResponse({"model_id": loaded.id, **curve})
