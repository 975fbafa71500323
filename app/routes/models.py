"""Train, retrain, copy, list, show, rename and delete models."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from app.requests.bodies import read_small_json, read_upload
from app.requests.training import Name, NameAndTags, RetrainRequest, TrainRequest
from app.routes.dependencies import (
    CurrentModel,
    CurrentRecord,
    CurrentService,
    IdempotencyKey,
    ModelId,
)
from app.routes.monitoring import refuse_forecast_model
from app.routes.openapi import json_request, table_request
from app.routes.schemas import ModelDocument
from app.store.records import Record, Status, Submission, new_id
from app.threads import ANALYSING
from gbdt_core.any_model import with_tree_model
from gbdt_core.data.schema import Task
from gbdt_core.model.table_drift import require_profile, with_profile
from gbdt_core.params import Probability
from gbdt_core.training.retraining import with_parent, with_threshold

router = APIRouter(tags=["Models"])

_EXAMPLE = {
    "X": [[1], [2], [3], [4], [5], [6], [7], [8], [9], [10]],
    "y": [5.56, 5.7, 5.91, 6.4, 6.8, 7.05, 8.9, 8.7, 9.0, 9.05],
    "params": {"n_estimators": 6, "learning_rate": 1, "max_depth": 1, "init": "zero"},
    "trace": True,
}


class CopyRequest(NameAndTags):
    """The options of a copy."""

    threshold: Probability | None = Field(None, description="Above it, the answer is positive.")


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
    return _created(response, *await service.trainings.train(request, key))


@router.post(
    "/models/{model_id}/retrain",
    status_code=201,
    responses={202: {"model": ModelDocument, "description": "Accepted, with `wait=false`."}},
    openapi_extra=table_request(RetrainRequest, example=_EXAMPLE),
)
async def retrain(
    loaded: CurrentModel,
    request: Request,
    response: Response,
    service: CurrentService,
    key: IdempotencyKey = None,
) -> ModelDocument:
    """Train a new model on a table, with this one's options. Those that you give override them."""
    return _created(
        response, *await service.trainings.train(request, key, (loaded.id, loaded.whole))
    )


@router.post(
    "/models/{model_id}/copy",
    status_code=201,
    openapi_extra=table_request(CopyRequest, {"threshold": 0.3}, needs_table=False),
)
async def copy_model(
    loaded: CurrentModel,
    request: Request,
    response: Response,
    service: CurrentService,
    key: IdempotencyKey = None,
) -> ModelDocument:
    """Make a new model with the same trees, and another threshold or the profile of a table."""
    model = loaded.model
    upload = await read_upload(
        request, CopyRequest, service.limits, model.schema, needs_table=False
    )
    options = upload.options
    content: list[object] = [loaded.id, options.threshold]
    if options.threshold is not None:
        model = with_threshold(model, options.threshold)
    table = await upload.run(upload.labelled_table)
    if table.names or table.n_rows:
        refuse_forecast_model(loaded)
        table.check_size(service.limits, len(model.schema.columns))
        model = await ANALYSING.run(with_profile, model, table, service.threads)
        profile = require_profile(model)
        content += [profile.edges.tolist(), profile.counts.tolist()]
    submission = Submission.of(new_id(), options.name, options.tags, key, content)
    copied = with_tree_model(loaded.whole, with_parent(model, loaded.id))
    add = service.store.records.add_finished
    return _created(response, await run_in_threadpool(add, submission, copied))


def _created(response: Response, record: Record, is_finished: bool = True) -> ModelDocument:
    response.status_code = 201 if is_finished else 202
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
    q: Annotated[
        str | None,
        Query(
            max_length=200, pattern=r"^[^\x00]*$", description="Words in its name, tags or target."
        ),
    ] = None,
    task: Task | None = None,
) -> ModelList:
    """List the models, newest first. Levels, ranges and messages are in a model's own document."""
    page, next_cursor = service.store.records.search(limit, cursor, name, tag, status, q, task)
    items = [ModelDocument.of(record).without_cells() for record in page]
    return ModelList(items=items, next_cursor=next_cursor)


@router.get("/models/{model_id}")
def get_model(record: CurrentRecord) -> ModelDocument:
    """Show a model, whatever its status."""
    return ModelDocument.of(record)


@router.patch(
    "/models/{model_id}",
    openapi_extra=json_request(NameAndTags, {"name": "prices", "tags": ["2025"]}),
)
async def relabel_model(
    model_id: ModelId, request: Request, service: CurrentService
) -> ModelDocument:
    """Change a model's name, its tags, or both. A name of null removes it."""
    changes = (await read_small_json(request, NameAndTags, '{"name": "prices"}')).model_dump(
        exclude_unset=True
    )
    return ModelDocument.of(
        await run_in_threadpool(service.store.records.relabel, model_id, changes)
    )


@router.delete("/models/{model_id}", status_code=204, response_class=Response)
async def delete_model(
    model_id: ModelId,
    service: CurrentService,
    force: Annotated[bool, Query(description="Even if a rollback would return to it.")] = False,
) -> None:
    """Delete a model, and stop its training. This is refused while an alias points at it."""
    await run_in_threadpool(service.store.delete_model, model_id, force=force)
    service.cache.forget_names()
