"""What most routes need: the service, a model, and a model's document."""

from typing import Annotated, Any

from fastapi import Depends, Header, Path, Request, Response

from app.cache import Served
from app.responses import JsonResponse
from app.routes.schemas import ModelDocument
from app.service import Service
from app.store.records import Record

ModelId = Annotated[str, Path(description="A model's id, or an alias.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A request that is sent again with the same key gets the same model.",
    ),
]

MODEL_ID_KEY = "gbdt.model_id"  # in a request's scope: who answers, for a header and the log
_BLANK_DOCUMENT: dict[str, Any] = dict.fromkeys(ModelDocument.model_fields) | {"warnings": []}


async def _current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_current_service)]


async def served_model(model_id: ModelId, request: Request, service: CurrentService) -> Served:
    served = await service.cache.get(model_id)
    request.scope[MODEL_ID_KEY] = served.id
    return served


ServedModel = Annotated[Served, Depends(served_model)]


def document(record: Record) -> dict[str, Any]:
    return {
        **_BLANK_DOCUMENT,
        **record.description,
        "id": record.id,
        "name": record.name,
        "status": record.status,
        "created_at": record.created_at,
        "progress": record.progress,
        "error": record.error,
    }


def located(record: Record, status: int) -> Response:
    return JsonResponse(document(record), status, {"Location": f"/models/{record.id}"})
