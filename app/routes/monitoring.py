"""Look after a live model: drift, what it has served, and outcomes."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from app.cache import LoadedModel
from app.errors import Problem
from app.monitoring.answers import (
    OutcomeOptions,
    id_column,
    join_outcomes,
    rows_by_model,
)
from app.monitoring.periods import Days, Period, days_under_alias
from app.monitoring.recorder import read_row_ids
from app.monitoring.timeline import MonitorOptions, monitor_answer
from app.requests.bodies import read_upload
from app.routes.dependencies import CurrentModel, CurrentService, ModelId, Service
from app.routes.openapi import table_request
from app.scoring.writers import rows_per_chunk
from app.store.errors import NotFoundError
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


class _DriftFigures(BaseModel):
    n_rows: int
    drifted: list[str]
    max_psi: float | None
    prediction: PredictionDrift


class Day(_DriftFigures):
    """The rows that were served on one day, in UTC."""

    day: str


class _Coverage(BaseModel):
    coverage: float | None = Field(description="The share of outcomes within the served intervals.")
    interval: float | None = Field(description="The coverage that was asked for, on average.")


class _PeriodFigures(_Coverage, _DriftFigures):
    n_outcomes: int = Field(description="The rows from which `metrics` are taken.")
    metrics: dict[str, Any] | None


class ModelInPeriod(_PeriodFigures):
    """What one model served in a period."""

    model_id: str


class ServedPeriod(_PeriodFigures):
    """The rows that were served in one day, week or month."""

    start: date
    end: date = Field(description="The last day, which is included.")
    enough_rows: bool = Field(description="Whether a model served `min_rows` or more.")
    models: list[ModelInPeriod] = Field(description="The one that was released last comes last.")


class Headline(BaseModel):
    """The rows that the answer's own `drifted`, `columns` and `prediction` speak of."""

    start: date
    end: date
    n_rows: int
    model_id: str = Field(description="The latest model that served some of them.")


class LiveMetrics(BaseModel):
    """The metrics of the served rows that have an outcome, beside those of validation."""

    n_rows: int
    live: dict[str, Any]
    validation: dict[str, Any] | None


class ServedDrift(_Coverage, _Drift):
    """The rows that were served, beside the training data."""

    headline: Headline | None
    period: Period
    min_rows: int = Field(description="Fewer rows raise no alarm.")
    periods: list[ServedPeriod]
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
    refuse_forecast_model(loaded)
    model = loaded.model
    upload = await read_upload(request, DriftOptions, service.limits, model.schema)
    chunks = upload.chunks(rows_per_chunk(model.forest.n_outputs + len(model.schema.columns)))
    return TableDrift(
        model_id=loaded.id, **await upload.run(table_drift, model, chunks, service.threads)
    )


@router.get("/models/{model_id}/monitor")
async def monitor(
    model_id: ModelId,
    loaded: CurrentModel,
    service: CurrentService,
    options: Annotated[MonitorOptions, Query()],
) -> ServedDrift:
    """Compare the served rows with the training data, period by period. Outcomes add metrics.

    `drifted` is that of the latest period with enough rows, unless dates are given. An alias spans
    the models that served under it.
    """
    _require_monitoring(service)
    refuse_forecast_model(loaded)
    served = [(loaded, [options.days])]
    if model_id != loaded.id:
        served = await _served_under(model_id, options.days, service)
    await ANALYSING.run(service.recorder.flush)
    answer = await ANALYSING.run(monitor_answer, service.store, loaded, served, options)
    return ServedDrift(model_id=loaded.id, **answer)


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


async def _served_under(
    alias: str, asked: Days, service: Service
) -> list[tuple[LoadedModel, list[Days]]]:
    """Return the models that held an alias on the asked days, each with its days."""
    history = (await run_in_threadpool(service.store.aliases.get, alias)).history
    served = []
    for model_id, spans in days_under_alias(history, asked).items():
        with suppress(NotFoundError):  # what a model has served is deleted with it
            served.append((await service.cache.get(model_id), spans))
    return served


def refuse_forecast_model(loaded: LoadedModel) -> None:
    """Refuse a model that can have no profile."""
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
