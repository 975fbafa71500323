"""Export a model to a file, or import one."""

from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, model_validator
from starlette.concurrency import run_in_threadpool

from app.requests.options import level_orders
from app.requests.training import Name, NameAndTags
from app.routes.dependencies import CurrentModel, CurrentService, IdempotencyKey
from app.routes.schemas import ModelDocument
from app.store.records import Submission, new_id
from app.threads import ANALYSING
from gbdt_core.any_model import tree_model
from gbdt_core.any_model.exchange import ExportFormat, ImportFormat, read_model, write_model
from gbdt_core.any_model.json_file import JsonOptions
from gbdt_core.model.formats.importing import Names
from gbdt_core.model.formats.sql import SqlOptions

router = APIRouter(tags=["Exchange"])

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_JSON = {"application/json": {"schema": {"description": "Our own format, which can be imported."}}}


_SQL = {"application/sql": {"schema": {"type": "string"}}}
_TEXT = {"text/plain": {"schema": {"type": "string"}}}
_MEDIA_TYPES = {"json": "application/json", "sql": "application/sql", "lightgbm": "text/plain"}


class ImportOptions(NameAndTags):
    """The options of an import."""

    format: ImportFormat = Field(
        "json", description="Ours, LightGBM's text, or XGBoost's JSON or UBJSON."
    )
    task: Literal["ranking", "survival"] | None = Field(
        None, description="It follows from the objective, unless that is a custom one."
    )
    group: Name | None = Field(None, description="A ranker's column of queries.")
    event: Name | None = Field(None, description="A Cox model's column of events.")
    target: Name | None = Field(None, description="The column that evaluate looks for.")
    feature_names: list[Name] | None = Field(None, description="In place of the file's, in order.")
    classes: list[Name] | None = Field(None, description="Labels in place of 0, 1, ..., in order.")
    offset: Name | None = Field(None, description="The column of `base_margin` or `init_score`.")
    missing_values: list[Name] = Field(
        [], max_length=100, description="Cells that mean missing, such as XGBoost's `missing`."
    )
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


class ExportOptions(SqlOptions, JsonOptions, extra="ignore"):
    """The options of an export."""

    format: ExportFormat = "json"


@router.get(
    "/models/{model_id}/export",
    responses={
        200: {
            "description": "Our own JSON, ONNX, SQL or LightGBM's text.",
            "content": _JSON | _FILE | _SQL | _TEXT,
        }
    },
)
@ANALYSING.route
def export_model(
    loaded: CurrentModel, options: Annotated[ExportOptions, Query()], request: Request
) -> Response:
    """Export our own JSON for another service, an ONNX graph, one SELECT, or LightGBM's text."""
    format = options.format
    given = request.query_params.keys() - {"format"}
    content = write_model(loaded.whole, format, **options.model_dump(include=given))
    headers = {"Content-Disposition": f'attachment; filename="{loaded.id}.{format}"'}
    return Response(content, 200, headers, _MEDIA_TYPES.get(format, "application/octet-stream"))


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
    names = Names(
        options.target,
        options.feature_names,
        options.classes,
        levels,
        options.offset,
        options.task,
        options.group,
        options.event,
        tuple(options.missing_values),
    )
    data = await request.body()
    model = await ANALYSING.run(read_model, data, options.format, names, service.limits)
    roles = list(filter(None, (options.offset, options.group, options.event)))
    roles += options.missing_values
    provenance = tree_model(model).report.provenance
    content = [provenance, *roles] if roles else provenance
    submission = Submission.of(new_id(), options.name, options.tags, key, content)
    record = await run_in_threadpool(service.store.records.add_finished, submission, model)
    response.headers["Location"] = f"/models/{record.id}"
    return ModelDocument.of(record)
