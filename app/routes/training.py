"""Follow a training, stop it, or look back on it."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from app.routes.dependencies import CurrentModel, CurrentRecord, CurrentService, ModelId
from app.routes.schemas import ModelDocument, Progress
from app.scoring.writers import JsonResponse
from app.store.records import Record, Status

router = APIRouter(tags=["Training"])


class History(BaseModel):
    """The losses of a training, round by round."""

    model_id: str
    metric: str | None = None
    train: list[float | None] | None = Field(None, description="The loss after each round.")
    validation: list[float | None] | None = None
    validation_metric: str | None = Field(None, description="If the param `metric` names another.")
    held_out: dict[str, list[float]] | None = Field(
        None, description="For regression: `actual` and `predicted` on some unseen rows."
    )


class _HasStatus(BaseModel):
    status: Status


class ProgressEvent(Progress, _HasStatus):
    """The data of a `progress` event."""

    restarted: bool = Field(False, description="The training begins again: drop earlier rounds.")


def _event_schema(name: str, data: dict[str, Any]) -> dict[str, Any]:
    content = {"contentMediaType": "application/json", "contentSchema": data}
    return {
        "properties": {"event": {"const": name}, "data": content},
        "required": ["event", "data"],
    }


_EVENTS = [
    _event_schema("progress", ProgressEvent.model_json_schema()),
    _event_schema("done", {"$ref": "#/components/schemas/ModelDocument"}),
]


@router.get("/models/{model_id}/history", response_model=History)
def history(loaded: CurrentModel) -> Response:
    """Give the loss after each round. An imported model has none."""
    report = loaded.model.report
    losses = dict.fromkeys(History.model_fields) | (report.history or {})
    return JsonResponse({**losses, "model_id": loaded.id, "held_out": report.held_out})


@router.get(
    "/models/{model_id}/events",
    response_class=EventSourceResponse,
    responses={200: {"content": {"text/event-stream": {"itemSchema": {"oneOf": _EVENTS}}}}},
)
async def events(record: CurrentRecord, service: CurrentService) -> AsyncIterator[ServerSentEvent]:
    """Stream a `progress` event for each round from the first on, then `done` with the model."""
    async for update in service.trainings.follow(record):
        if isinstance(update, Record):
            yield ServerSentEvent(event="done", data=ModelDocument.of(update))
        else:
            yield ServerSentEvent(event="progress", data=ProgressEvent(**update))


@router.post("/models/{model_id}/cancel")
def cancel(model_id: ModelId, service: CurrentService) -> ModelDocument:
    """Stop a queued or running training, and delete its table."""
    record = service.store.queue.cancel(model_id)
    service.store.records.remove_leftovers(record.id)
    return ModelDocument.of(record)
