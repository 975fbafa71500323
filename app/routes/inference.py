"""The Open Inference Protocol over HTTP. A model's name is its id or an alias."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from app.cache import LoadedModel
from app.errors import Problem
from app.readers.formats import unsupported_error
from app.requests.tensors import LENGTH_HEADER, read_inference
from app.routes.dependencies import (
    CurrentModel,
    CurrentService,
    ModelId,
    get_loaded_model,
    get_service,
)
from app.routes.openapi import MODEL_ID_PARAMETER
from app.scoring.inference import inference_response, metadata, refuse_options_in_query
from app.scoring.predict import is_quick
from app.threads import PREDICTING

_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
_ERRORS: dict[int | str, dict[str, Any]] = {
    key: {"description": "An error.", "content": {"application/json": {"schema": _ERROR}}}
    for key in ("4XX", "5XX")
}
router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"], responses=_ERRORS)
first_router = APIRouter(prefix="/v2", tags=router.tags, responses=_ERRORS)  # matched early

_SMALL_BYTES = 2**14
_EXAMPLE = {"inputs": [{"name": "rows", "shape": [1, 1], "datatype": "FP64", "data": [6]}]}
_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"type": "object"}, "example": _EXAMPLE}},
}


async def _versioned_model(loaded: CurrentModel, request: Request) -> LoadedModel:
    if request.path_params.get("version", loaded.id) != loaded.id:
        raise Problem(404, "model_not_found", f"The model's only version is {loaded.id}.")
    return loaded


VersionedModel = Annotated[LoadedModel, Depends(_versioned_model)]


@router.get("")
@router.get("/", include_in_schema=False)
async def server_metadata() -> dict[str, Any]:
    """Give the server's name, its version, and the protocol's extensions that it has."""
    return {
        "name": "gbdt-service",
        "version": version("gbdt-service"),
        "extensions": ["binary_tensor_data"],
    }


@router.get("/health/live", openapi_extra={"security": []})
async def server_live() -> dict[str, bool]:
    """Answer 200 while the process lives."""
    return {"live": True}


@router.get("/health/ready", openapi_extra={"security": []})
async def server_ready(service: CurrentService) -> dict[str, bool]:
    """Answer 200 when `/ready` does."""
    await service.check_ready()
    return {"ready": True}


@router.get("/models/{model_id}")
@router.get("/models/{model_id}/versions/{version}", include_in_schema=False)
def model_metadata(model_id: ModelId, loaded: VersionedModel) -> dict[str, Any]:
    """Describe a model's input and output tensors. Its one version is its id."""
    return metadata(model_id, loaded)


@router.get("/models/{model_id}/ready")
@router.get("/models/{model_id}/versions/{version}/ready", include_in_schema=False)
async def model_ready(model_id: ModelId, loaded: VersionedModel) -> dict[str, Any]:
    """Answer 200 once a model can predict."""
    return {"name": model_id, "ready": True}


@first_router.post(
    "/models/{model_id}/infer",
    operation_id="infer",
    openapi_extra={"requestBody": _BODY, "parameters": [MODEL_ID_PARAMETER]},
)
@router.post("/models/{model_id}/versions/{version}/infer", include_in_schema=False)
async def infer(request: Request) -> Response:
    """Score one matrix, or one tensor for each column. `contributions` is given if asked for."""
    name = request.path_params["model_id"]
    service = await get_service(request)
    loaded = await _versioned_model(await get_loaded_model(name, request, service), request)
    if request.headers.get("content-encoding", "identity") != "identity":
        raise unsupported_error("A compressed inference request")
    if request.scope["query_string"]:
        refuse_options_in_query(request.query_params)
    body = await request.body()
    arguments = body, request.headers.get(LENGTH_HEADER), loaded.row_model().schema, service.limits
    is_small = len(body) <= _SMALL_BYTES
    if is_small:
        asked, table = read_inference(*arguments)
    else:
        asked, table = await PREDICTING.run(read_inference, *arguments)
    tally = service.recorder.tally(loaded)
    if is_small and is_quick(loaded, table):
        answer = inference_response(name, tally, asked, table, service.scorer)
    else:
        answer = await PREDICTING.run(inference_response, name, tally, asked, table, service.scorer)
    await service.recorder.record(tally)
    return answer
