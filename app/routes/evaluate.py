"""Judge a model on a labelled table."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.readers.request import read_upload
from app.responses import JsonResponse
from app.routes.common import CurrentService, ServedModel
from app.routes.openapi import table_request
from gbdt_core.errors import Notice
from gbdt_core.model.evaluate import evaluate as judge

router = APIRouter(tags=["Predictions"])

_EXAMPLE = {"X": [[2], [6], [9]], "y": [5.6, 7.0, 9.1]}


class EvaluateOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    against: str | None = Field(None, description="Another model's id or alias, to compare with.")


class Evaluation(BaseModel):
    model_id: str
    n_rows: int
    metrics: dict[str, Any]
    warnings: list[Notice]
    thresholds: list[dict[str, Any]] | None = Field(None, description="For binary models.")
    against: dict[str, Any] | None = Field(
        None, description="The other model's figures, and the paired difference with its interval."
    )


@router.post(
    "/models/{model_id}/evaluate",
    response_model=Evaluation,
    openapi_extra=table_request(EvaluateOptions, example=_EXAMPLE),
)
async def evaluate(served: ServedModel, request: Request, service: CurrentService) -> Response:
    """Metrics on a table that holds the model's target column."""
    upload = await read_upload(request, EvaluateOptions, service.limits)
    against = upload.options.against
    other = None if against is None else await service.cache.get(against)

    def answer() -> Response:
        result = judge(served.model, upload.table(), other.model if other else None)
        if other:
            result["against"] = {"model_id": other.id, **result["against"]}
        return JsonResponse({"model_id": served.id, **result})

    return await upload.run(answer)
