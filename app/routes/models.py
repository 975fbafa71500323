"""Train, list, show and delete models."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from app.readers.options import Name, TrainRequest
from app.routes.dependencies import CurrentRecord, CurrentService, IdempotencyKey, ModelId
from app.routes.openapi import table_request
from app.routes.schemas import ModelDocument
from app.store.records import Status

router = APIRouter(tags=["Models"])

_EXAMPLE = {
    "X": [[1], [2], [3], [4], [5], [6], [7], [8], [9], [10]],
    "y": [5.56, 5.7, 5.91, 6.4, 6.8, 7.05, 8.9, 8.7, 9.0, 9.05],
    "params": {"n_estimators": 6, "learning_rate": 1, "max_depth": 1, "init": "zero"},
    "trace": True,
}


class ModelList(BaseModel):
    """A page of models."""

    items: list[ModelDocument]
    next_cursor: str | None = Field(description="Give it as `cursor` for the next page.")


@router.post(
    "/models",
    status_code=201,
    responses={202: {"model": ModelDocument, "description": "Accepted, with `wait=false`."}},
    openapi_extra=table_request(TrainRequest, example=_EXAMPLE),
)
async def train(
    request: Request, response: Response, service: CurrentService, key: IdempotencyKey = None
) -> ModelDocument:
    """Train a model on a table. Once accepted, the training goes on even if you hang up."""
    record, has_waited = await service.trainings.train(request, key)
    response.status_code = 201 if has_waited else 202
    response.headers["Location"] = f"/models/{record.id}"
    return ModelDocument.of(record)


@router.get("/models")
def list_models(
    service: CurrentService,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
    name: Name | None = None,
    tag: Name | None = None,
    status: Status | None = None,
) -> ModelList:
    """List the models, newest first."""
    page, next_cursor = service.store.records.search(limit, cursor, name, tag, status)
    return ModelList(items=list(map(ModelDocument.of, page)), next_cursor=next_cursor)


@router.get("/models/{model_id}")
def get_model(record: CurrentRecord) -> ModelDocument:
    """Show a model, whatever its status."""
    return ModelDocument.of(record)


@router.delete("/models/{model_id}", status_code=204, response_class=Response)
async def delete_model(model_id: ModelId, service: CurrentService) -> None:
    """Delete a model, and stop its training. This is refused while an alias points at it."""
    await run_in_threadpool(service.store.records.delete, model_id)
    service.cache.forget_names()
