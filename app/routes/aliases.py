"""Release a model under a lasting name, and take a release back."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.concurrency import run_in_threadpool

from app.errors import Problem, invalid_options
from app.requests.bodies import read_small_json
from app.routes.dependencies import CurrentService
from app.routes.openapi import json_request
from app.store.aliases import Alias

router = APIRouter(tags=["Aliases"])

_MAX_BODY_BYTES = 4096
_FORCE = "Move it even to a model with another target, or other columns, types or classes."
_FROM = "The id of the model that you take to be live. If another is, the answer is 409."
Force = Annotated[bool, Query(description=_FORCE)]


class Target(BaseModel):
    """The model that an alias should point at."""

    model_config = ConfigDict(extra="forbid")

    model_id: str = Field(description="A model's id, or another alias.")
    force: bool = Field(False, description=_FORCE)


class RollbackOptions(BaseModel):
    """The options of a rollback."""

    model_config = ConfigDict(extra="forbid")

    live_id: str | None = Field(None, alias="from", description=_FROM)
    force: bool = Field(False, description=_FORCE)


class AliasList(BaseModel):
    """Every alias."""

    items: list[Alias]


@router.get("/aliases")
def list_aliases(service: CurrentService) -> AliasList:
    """List the aliases, by name."""
    return AliasList(items=service.store.aliases.all())


@router.get("/aliases/{alias}")
def get_alias(alias: str, service: CurrentService) -> Alias:
    """Show an alias, with its latest moves first."""
    return service.store.aliases.get(alias)


@router.put(
    "/aliases/{alias}",
    openapi_extra={
        "requestBody": {"content": {"application/json": {"schema": Target.model_json_schema()}}}
    },
)
async def set_alias(
    alias: str,
    request: Request,
    service: CurrentService,
    model_id: Annotated[str | None, Query(description="Instead of a body.")] = None,
    force: Force = False,
) -> Alias:
    """Create an alias, or move it. Every process follows within a second."""
    target = await _read_target(request, model_id)
    loaded = await service.cache.get(target.model_id)  # only a model that loads is released
    put = service.store.aliases.put
    moved = await run_in_threadpool(put, alias, loaded.id, force=force or target.force)
    service.cache.forget_names()
    return moved


@router.post(
    "/aliases/{alias}/rollback", openapi_extra=json_request(RollbackOptions, {"force": False})
)
async def roll_back(
    alias: str,
    request: Request,
    service: CurrentService,
    live_id: Annotated[str | None, Query(alias="from", description=_FROM)] = None,
    force: Force = False,
) -> Alias:
    """Move an alias back to the model that it pointed at before its last move."""
    options = await read_small_json(request, RollbackOptions, '{"from": "ID"}')
    if live_id not in (None, options.live_id):
        raise Problem(422, "invalid_option", "from is given twice, differently. Give it once.")
    aliases = service.store.aliases
    previous_id = await run_in_threadpool(aliases.previous_model_id, alias, options.live_id)
    await service.cache.get(previous_id)  # only a model that loads is released
    moved = await run_in_threadpool(
        aliases.roll_back, alias, options.live_id, force=force or options.force
    )
    service.cache.forget_names()
    return moved


@router.delete("/aliases/{alias}", status_code=204, response_class=Response)
async def delete_alias(alias: str, service: CurrentService) -> None:
    """Delete an alias. The model that it points at stays."""
    await run_in_threadpool(service.store.aliases.delete, alias)
    service.cache.forget_names()


async def _read_target(request: Request, queried: str | None) -> Target:
    """Read the body as JSON whatever its media type, since `curl -d` calls it a form."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            detail = f"An alias's body has {_MAX_BODY_BYTES} bytes at most."
            raise Problem(413, "limit_exceeded", detail)
    if queried is not None and not body:
        return Target(model_id=queried)
    try:
        target = Target.model_validate_json(body)
    except ValidationError as error:
        raise invalid_options(error.errors(), 'Send {"model_id": "ID"}.') from None
    if queried not in (None, target.model_id):
        detail = "model_id is given twice, differently. Give it once."
        raise Problem(422, "invalid_option", detail)
    return target
