"""Export a model to a file, or import one."""

from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, model_validator
from starlette.concurrency import run_in_threadpool

from app.readers.options import Name, NameAndTags, level_orders
from app.routes.dependencies import CurrentModel, CurrentService, IdempotencyKey
from app.routes.schemas import ModelDocument
from app.store.records import Submission, new_id
from gbdt_core.model.formats.exchange import ExportFormat, ImportFormat, read_model, write_model
from gbdt_core.model.formats.importing import Names

router = APIRouter(tags=["Exchange"])

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_JSON = {"application/json": {"schema": {"description": "Our own format, which can be imported."}}}


class ImportOptions(NameAndTags):
    """The options of an import."""

    format: ImportFormat = Field("json", description="Ours, LightGBM's text or XGBoost's JSON.")
    target: Name | None = Field(None, description="The column that evaluate looks for.")
    feature_names: list[Name] | None = Field(None, description="In place of the file's, in order.")
    classes: list[Name] | None = Field(None, description="Labels in place of 0, 1, ..., in order.")
    offset: Name | None = Field(None, description="The column of `base_margin` or `init_score`.")
    level_order: list[str] = Field(
        [], description="Each category's levels in the order of their codes, as `column:level`."
    )

    @model_validator(mode="before")
    @classmethod
    def _gather_level_orders(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Take `level_order.grade=A` for another way to write `level_order=grade:A`."""
        for key in [key for key in given if key.startswith("level_order.")]:
            levels = [value] if isinstance(value := given.pop(key), str) else value
            entry = orjson.dumps({key.partition(".")[2]: levels}).decode()
            given["level_order"] = [*given.get("level_order", ()), entry]
        return given


@router.get(
    "/models/{model_id}/export",
    responses={200: {"description": "The model: our own JSON, or ONNX.", "content": _JSON | _FILE}},
)
def export_model(loaded: CurrentModel, format: ExportFormat = "json") -> Response:
    """Export our own JSON, which imports back to the same bits, or an ONNX graph."""
    headers = {"Content-Disposition": f'attachment; filename="{loaded.id}.{format}"'}
    media_type = "application/json" if format == "json" else "application/octet-stream"
    return Response(write_model(loaded.model, format), 200, headers, media_type)


@router.post(
    "/models/import",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def import_model(
    request: Request,
    response: Response,
    options: Annotated[ImportOptions, Query()],
    service: CurrentService,
    key: IdempotencyKey = None,
) -> ModelDocument:
    """Import a model. The file is the body, whatever its type: `curl --data-binary @model.txt`."""
    levels = level_orders(options.level_order)
    names = Names(options.target, options.feature_names, options.classes, levels, options.offset)
    data = await request.body()
    model = await run_in_threadpool(read_model, data, options.format, names, service.limits)
    content = (
        [model.report.provenance, options.offset] if options.offset else model.report.provenance
    )
    submission = Submission.of(new_id(), options.name, options.tags, key, content)
    record = await run_in_threadpool(service.store.records.add_finished, submission, model)
    response.headers["Location"] = f"/models/{record.id}"
    return ModelDocument.of(record)
