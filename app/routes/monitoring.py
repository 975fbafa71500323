"""Look after a live model: drift, what it has served, outcomes, and a report for a reviewer."""

from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse

from app.cache import LoadedModel
from app.errors import Problem
from app.monitoring.answers import (
    OutcomeOptions,
    id_column,
    join_outcomes,
    monitor_answer,
    rows_by_model,
)
from app.monitoring.recorder import read_row_ids
from app.report.document import POLICY, write_report
from app.requests.bodies import read_upload
from app.routes.dependencies import CurrentModel, CurrentService, ModelId, Service
from app.routes.openapi import table_request
from app.scoring.writers import rows_per_chunk
from app.threads import ANALYSING
from gbdt_core.data.dataset import require_rows
from gbdt_core.errors import NoProfileError, Notice
from gbdt_core.forecasting import ForecastModel
from gbdt_core.model.table_drift import table_drift
from gbdt_core.monitoring.drift import ColumnDrift, PredictionDrift

router = APIRouter(tags=["Monitoring"])


class DriftOptions(BaseModel):
    """A comparison has no options but those of its file."""

    model_config = ConfigDict(extra="forbid")


class _Drift(BaseModel):
    model_id: str
    n_rows: int
    drifted: list[str] = Field(description="The columns that have drifted, the furthest first.")
    columns: list[ColumnDrift]
    prediction: PredictionDrift


class TableDrift(_Drift):
    """A table beside the training data."""

    warnings: list[Notice]


class Day(BaseModel):
    """The rows that were served on one day, in UTC."""

    day: str
    n_rows: int
    drifted: list[str]
    max_psi: float | None
    prediction: PredictionDrift


class LiveMetrics(BaseModel):
    """The metrics of the served rows that have an outcome, beside those of validation."""

    n_rows: int
    live: dict[str, Any]
    validation: dict[str, Any] | None


class ServedDrift(_Drift):
    """The rows that were served, beside the training data."""

    days: list[Day]
    metrics: LiveMetrics | None


class Outcomes(BaseModel):
    """What became of a table of outcomes. The three counts add up to `n_rows`."""

    n_rows: int
    matched: int
    repeated: int = Field(description="Ids with no prediction left to join. The last one counts.")
    unknown: int = Field(description="Ids that were never predicted, or are no longer kept.")
    models: dict[str, int] = Field(description="How many rows went to each model, by its id.")


@router.post(
    "/models/{model_id}/drift", openapi_extra=table_request(DriftOptions, {"X": [[6], [70]]})
)
async def drift(loaded: CurrentModel, request: Request, service: CurrentService) -> TableDrift:
    """Compare a table with the data that the model was trained on."""
    _refuse_forecast_model(loaded)
    model = loaded.model
    upload = await read_upload(request, DriftOptions, service.limits, model.schema)
    chunks = upload.chunks(rows_per_chunk(model.forest.n_outputs + len(model.schema.columns)))
    return TableDrift(
        model_id=loaded.id, **await upload.run(table_drift, model, chunks, service.threads)
    )


@router.get("/models/{model_id}/monitor")
@ANALYSING.route
def monitor(
    loaded: CurrentModel,
    service: CurrentService,
    since: Annotated[date, Query(description="The first day, in UTC.")] = date.min,
    until: Annotated[date, Query(description="The last day, which is included.")] = date.max,
) -> ServedDrift:
    """Compare the rows that were served with the training data, by day. Outcomes add metrics."""
    _require_monitoring(service)
    _refuse_forecast_model(loaded)
    service.recorder.flush()
    return ServedDrift(model_id=loaded.id, **monitor_answer(loaded, service.store, since, until))


@router.post(
    "/models/{model_id}/outcomes",
    openapi_extra=table_request(OutcomeOptions, {"data": [{"id": "a7", "y": 7.1}]}),
)
async def outcomes(
    model_id: ModelId, loaded: CurrentModel, request: Request, service: CurrentService
) -> Outcomes:
    """Join true targets to the rows that were predicted with `row_id`.

    An outcome joins the earliest prediction of its id that has none. On an alias, that may be one
    by any model that has served under it.
    """
    _require_monitoring(service)
    store = service.store
    upload = await read_upload(request, OutcomeOptions, service.limits)
    table = await upload.run(lambda: require_rows(upload.table()).numbered())
    name = id_column(table, upload.options, loaded.model)
    model_ids = [loaded.id]
    if model_id != loaded.id:
        alias = await run_in_threadpool(store.aliases.get, model_id)
        model_ids += [move.model_id for move in alias.history]
    ids = await ANALYSING.run(read_row_ids, table, name)
    rows = await ANALYSING.run(rows_by_model, ids, model_ids, store.predictions)
    models = {key: (await service.cache.get(key)).model for key in rows}
    counts = await ANALYSING.run(join_outcomes, table, ids, rows, models, store.predictions)
    return Outcomes(**counts)


@router.get("/models/{model_id}/report", response_class=HTMLResponse)
@ANALYSING.route
def report(loaded: CurrentModel, service: CurrentService) -> Response:
    """Give one HTML file for a reviewer, which opens offline and prints well."""
    page = write_report(loaded.whole, service.store.records.get(loaded.id), service.threads)
    return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})


def _refuse_forecast_model(loaded: LoadedModel) -> None:
    if isinstance(loaded.whole, ForecastModel):
        raise NoProfileError(
            "no_profile",
            "A forecast model has no profile, since its series move on. Use /evaluate on new rows.",
        )


def _require_monitoring(service: Service) -> None:
    if not service.recorder.is_on:
        raise Problem(
            409, "monitoring_off", "This service records nothing. Set GBDT_MONITORING to true."
        )
