"""Follow a training, stop it, or look back on it."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from app.responses import JsonResponse, to_json
from app.routes.common import CurrentService, ModelId, ServedModel, document
from app.routes.schemas import ModelDocument, Progress
from app.store.errors import NotFoundError
from app.store.records import ACTIVE, Record

router = APIRouter(tags=["Training"])

_POLL_SECONDS = 0.2
_NO_ROUND = Progress().model_dump()


class History(BaseModel):
    model_id: str
    metric: str | None = None
    train: list[float | None] | None = Field(None, description="The loss after each round.")
    validation: list[float | None] | None = None
    held_out: dict[str, list[float]] | None = Field(
        None, description="For regression: `actual` and `predicted` on some unseen rows."
    )


@router.get("/models/{model_id}/history", response_model=History)
async def history(served: ServedModel) -> Response:
    """The loss per round. An imported model has none."""
    report = served.model.report
    losses = dict.fromkeys(History.model_fields) | (report.history or {})
    return JsonResponse({**losses, "model_id": served.id, "held_out": report.held_out})


def _record(model_id: ModelId, service: CurrentService) -> Record:
    return service.store.records.get(model_id)


@router.get("/models/{model_id}/events", response_class=EventSourceResponse)
async def events(
    record: Annotated[Record, Depends(_record)], service: CurrentService
) -> AsyncIterator[ServerSentEvent]:
    """A `progress` event for each round from the first on, then `done` with the model."""
    position, status = 0, None
    while True:
        rounds, position = await run_in_threadpool(
            service.store.queue.rounds_after, record.id, position
        )
        if not rounds and record.status in ACTIVE and record.status != status:
            yield _event("progress", {"status": record.status, **_NO_ROUND})
        for entry in rounds:
            yield _event("progress", {"status": "training", **entry})
        if record.status not in ACTIVE:
            yield _event("done", document(record))
            return
        if service.is_draining:
            return  # the client asks again, and another replica answers
        status = record.status
        await asyncio.sleep(_POLL_SECONDS)
        try:
            record = await run_in_threadpool(service.store.records.get, record.id)
        except NotFoundError:  # deleted meanwhile
            record = replace(record, status="cancelled", progress=None)


@router.post("/models/{model_id}/cancel", response_model=ModelDocument)
def cancel(model_id: ModelId, service: CurrentService) -> Response:
    """Stop a queued or running training, and delete its table."""
    record = service.store.queue.cancel(model_id)
    service.store.records.remove_leftovers(record.id)
    return JsonResponse(document(record))


def _event(name: str, data: dict[str, Any]) -> ServerSentEvent:
    return ServerSentEvent(event=name, raw_data=to_json(data).decode())
