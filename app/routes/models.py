"""Train, list, show and delete models."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from app.errors import Problem
from app.jobs.engines import check_engine
from app.readers.options import JobOptions
from app.readers.request import save_job
from app.responses import JsonResponse, to_json
from app.routes.common import CurrentService, IdempotencyKey, ModelId, document, located
from app.routes.openapi import table_request
from app.routes.schemas import Label, Labels, ModelDocument
from app.service import Service
from app.store import Store
from app.store.records import Record, Status, Submission, new_id

router = APIRouter(tags=["Models"])

_EXAMPLE = {
    "X": [[1], [2], [3], [4], [5], [6], [7], [8], [9], [10]],
    "y": [5.56, 5.7, 5.91, 6.4, 6.8, 7.05, 8.9, 8.7, 9.0, 9.05],
    "params": {"n_estimators": 6, "learning_rate": 1, "max_depth": 1, "init": "zero"},
    "trace": True,
}


class TrainRequest(Labels, JobOptions):
    wait: bool = Field(True, description="If false, answer 202 at once, and train meanwhile.")


class ModelList(BaseModel):
    items: list[ModelDocument]
    next_cursor: str | None = Field(description="Give it as `cursor` for the next page.")


@router.post(
    "/models",
    status_code=201,
    response_model=ModelDocument,
    responses={202: {"model": ModelDocument, "description": "Accepted, with `wait=false`."}},
    openapi_extra=table_request(TrainRequest, example=_EXAMPLE),
)
async def train(request: Request, service: CurrentService, key: IdempotencyKey = None) -> Response:
    """Train a model on a table. Once accepted, the training goes on even if you hang up."""
    model_id = new_id()
    record, options = await _accept(request, service, model_id, key)
    service.nudge_trainers()
    if not options.wait:
        return located(record, 202)
    record = await service.wait_for(record)
    if record.error is not None:
        problem = Problem.from_document(record.error)
        if record.id == model_id and problem.status != 503:
            # The caller now learns why it was refused, so there is nothing left to keep.
            await run_in_threadpool(service.store.records.delete, model_id)
        raise problem
    record.require_ready()
    return located(record, 201)


@router.get("/models", response_model=ModelList)
def list_models(
    service: CurrentService,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
    name: Label | None = None,
    tag: Label | None = None,
    status: Status | None = None,
) -> Response:
    """Newest first."""
    before = None if cursor is None else int(cursor)
    records = service.store.records.search(limit + 1, before, name, tag, status)
    page, next_cursor = records[:limit], None
    if len(records) > limit:
        next_cursor = str(page[-1].position)
    return JsonResponse({"items": [document(r) for r in page], "next_cursor": next_cursor})


@router.get("/models/{model_id}", response_model=ModelDocument)
def get_model(model_id: ModelId, service: CurrentService) -> Response:
    return JsonResponse(document(service.store.records.get(model_id)))


@router.delete("/models/{model_id}", status_code=204)
async def delete_model(model_id: ModelId, service: CurrentService) -> Response:
    """Also stops its training. Refused while an alias points at the model."""
    await run_in_threadpool(service.store.records.delete, model_id)
    service.cache.forget_names()
    return Response(status_code=204)


async def _accept(
    request: Request, service: Service, model_id: str, key: str | None
) -> tuple[Record, TrainRequest]:
    """Put the request on disk and in the queue, or leave no trace of it."""
    store = service.store
    if key is None:  # a retry needs no room
        await run_in_threadpool(store.queue.check_room)
    try:
        with store.files.new_work_folder(model_id) as folder:
            options = await save_job(request, TrainRequest, folder, service.limits)
            check_engine(options, service.settings)
            return await run_in_threadpool(_submit, store, model_id, options, key), options
    finally:
        await run_in_threadpool(store.records.tidy, model_id)


def _submit(store: Store, model_id: str, options: TrainRequest, key: str | None) -> Record:
    request = to_json([store.files.sync_work_folder(model_id), options.name, options.tags])
    digest = hashlib.sha256(request).hexdigest()
    known = {
        "mode": "auto" if options.params.n_estimators is None else "plain",
        "task": options.task,
        "target": options.target,
        "params": options.params.model_dump(mode="json", exclude_unset=True),
    }
    return store.queue.submit(Submission(model_id, options.name, options.tags, key, digest), known)
