"""Take a model out, or bring one in."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.responses import to_json
from app.routes.common import CurrentService, IdempotencyKey, ServedModel, located
from app.routes.schemas import Label, Labels, ModelDocument
from app.store.records import Submission, new_id
from gbdt_core.model.formats.exchange import ExportFormat, ImportFormat, read_model, write_model
from gbdt_core.model.formats.foreign import Names

router = APIRouter(tags=["Exchange"])

_MEDIA_TYPES = {"json": "application/json", "onnx": "application/octet-stream"}
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class ImportOptions(Labels):
    format: ImportFormat = Field("json", description="Ours, LightGBM's text or XGBoost's JSON.")
    target: Label | None = Field(None, description="The column that evaluate looks for.")
    feature_names: list[Label] | None = Field(None, description="In place of the file's, in order.")
    classes: list[Label] | None = Field(None, description="Labels in place of 0, 1, ..., in order.")


@router.get("/models/{model_id}/export", responses={200: {"content": _FILE}})
def export_model(served: ServedModel, format: ExportFormat = "json") -> Response:
    """Our own JSON, which imports back to the same bits, or an ONNX graph."""
    headers = {"Content-Disposition": f'attachment; filename="{served.id}.{format}"'}
    return Response(write_model(served.model, format), 200, headers, _MEDIA_TYPES[format])


@router.post(
    "/models/import",
    status_code=201,
    response_model=ModelDocument,
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def import_model(
    request: Request,
    options: Annotated[ImportOptions, Query()],
    service: CurrentService,
    key: IdempotencyKey = None,
) -> Response:
    """The file is the body, whatever its Content-Type: `curl --data-binary @model.txt`."""
    names = Names(options.target, options.feature_names, options.classes)
    data = await request.body()
    model = await run_in_threadpool(read_model, data, options.format, names, service.limits)
    digest = hashlib.sha256(to_json([model.report.provenance, options.name, options.tags]))
    submission = Submission(new_id(), options.name, options.tags, key, digest.hexdigest())
    record = await run_in_threadpool(service.store.records.add_finished, submission, model)
    return located(record, 201)
