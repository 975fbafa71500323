"""Continue the series of a forecast model."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.requests.bodies import read_upload
from app.routes.dependencies import CurrentModel, CurrentService, require_full_key
from app.routes.openapi import TABLE_ANSWER, table_request
from app.scoring.forecast import ForecastOptions, forecast_response
from app.scoring.writers import table_media_type
from app.threads import PREDICTING
from gbdt_core.errors import Notice

router = APIRouter(tags=["Predictions"])


class Forecasts(BaseModel):
    """A forecast for each step, ordered by series and then by time."""

    model_id: str
    series: list[Any] = Field(description="A series that several columns name is a list.")
    times: list[str | float]
    predictions: list[float]
    intervals: list[list[float]] | None
    quantiles: list[list[float]] | None = Field(description="[row][quantile], if asked for.")
    base_value: float
    offsets: list[float] = Field(description="With the contributions, they add up to the forecast.")
    contributions: list[list[float]] | None
    history: dict[str, list[Any]] | None = Field(None, description="If `history` asks for it.")
    warnings: list[Notice]


@router.post(
    "/models/{model_id}/forecast",
    response_model=Forecasts,
    responses=TABLE_ANSWER,
    openapi_extra=table_request(ForecastOptions, {"horizon": 1}, needs_table=False),
)
async def forecast(loaded: CurrentModel, request: Request, service: CurrentService) -> Response:
    """Forecast every series, or those of a table.

    In a table, rows with a target are newer history, and rows without one are the steps to
    forecast.
    """
    schema, limits = loaded.forecast_model().schema, service.limits
    upload = await read_upload(request, ForecastOptions, limits, schema, needs_table=False)
    if upload.options.history:
        require_full_key(request, "history")
    media_type = table_media_type(request)
    arguments = loaded, upload, media_type, limits, service.threads
    return await upload.run(forecast_response, *arguments, pool=PREDICTING)
