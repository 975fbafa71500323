"""Write a model's report for a reviewer: as it was trained, or with a test table's figures."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import HTMLResponse

from app.cache import LoadedModel
from app.report.document import POLICY, write_report
from app.report.evaluation import Evidence
from app.requests.bodies import Upload, read_upload
from app.routes.dependencies import CurrentModel, CurrentService, Service
from app.routes.openapi import table_request
from app.scoring.predict import EvaluateOptions, evaluation
from app.threads import ANALYSING
from gbdt_core.data.options import DropMissingTarget
from gbdt_core.limits import Limits
from gbdt_core.params import Probability

router = APIRouter(tags=["Monitoring"])

_EXAMPLE = {"X": [[2], [6], [9]], "y": [5.6, 7.0, 9.1], "notes": "Tested on the rows of March."}


class ReportOptions(BaseModel):
    """What a report says of a test table."""

    model_config = ConfigDict(extra="forbid")

    by: Annotated[list[str], Field(max_length=10)] = Field(
        [], description="Columns, each of which divides the rows into segments."
    )
    notes: str | None = Field(
        None, max_length=20_000, description="The author's words, which are shown as plain text."
    )
    against: str | None = Field(None, description="Another model's id or alias, to compare with.")
    threshold: Probability | None = Field(
        None, description="The probability above which the model is to say its last class."
    )
    drop_missing_target: DropMissingTarget = False


@router.get("/models/{model_id}/report", response_class=HTMLResponse)
@ANALYSING.route
def report(loaded: CurrentModel, service: CurrentService) -> Response:
    """Give one HTML file for a reviewer, which opens offline and prints well."""
    return _page(loaded, service)


@router.post(
    "/models/{model_id}/report",
    response_class=HTMLResponse,
    openapi_extra=table_request(ReportOptions, example=_EXAMPLE),
)
async def report_with_table(
    loaded: CurrentModel, request: Request, service: CurrentService
) -> Response:
    """Give the report with your notes, and the model's figures on a table that holds its target."""
    upload = await read_upload(request, ReportOptions, service.limits, loaded.whole.schema)
    against = upload.options.against
    other = None if against is None else await service.cache.get(against)
    evidence = await upload.run(_evidence, loaded, upload, other, service.limits)
    return await ANALYSING.run(_page, loaded, service, evidence)


def _evidence(
    loaded: LoadedModel, upload: Upload[ReportOptions], other: LoadedModel | None, limits: Limits
) -> Evidence:
    """Evaluate a model on the whole table, and then once for each column of `by`."""
    table = upload.labelled_table()
    options = upload.options
    common = options.model_dump(include={"threshold", "drop_missing_target"})
    whole = evaluation(loaded, Upload(EvaluateOptions(**common), table), other, limits)
    segments = {}
    for column in dict.fromkeys(options.by):
        divided = Upload(EvaluateOptions(by=column, **common), table)
        segments[column] = evaluation(loaded, divided, None, limits)["by"]
    return Evidence(whole, segments, options.threshold, options.notes)


def _page(loaded: LoadedModel, service: Service, evidence: Evidence | None = None) -> Response:
    record = service.store.records.get(loaded.id)
    page = write_report(loaded.whole, record, service.threads, evidence)
    return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})
