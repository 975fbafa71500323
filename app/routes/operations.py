"""The routes for load balancers and monitoring."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from app.routes.dependencies import CurrentService
from app.telemetry.metrics import MAX_DRIFT_MODELS

router = APIRouter(tags=["Operations"])


class Health(BaseModel):
    """The answer of a passed check."""

    status: str


@router.get("/health", openapi_extra={"security": []})
@router.head("/health", include_in_schema=False)
async def health() -> Health:
    """Answer 200 while the process lives."""
    return Health(status="ok")


@router.get("/ready", openapi_extra={"security": []})
@router.head("/ready", include_in_schema=False)
async def ready(service: CurrentService) -> Health:
    """Answer 200 while the service can predict and can queue a training, and 503 otherwise."""
    await service.check_ready()
    return Health(status="ready")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: CurrentService) -> Response:
    """Give the metrics in Prometheus's text format, summed over this replica's processes."""
    drift = service.store.served.todays_summaries(MAX_DRIFT_MODELS)
    text = service.metrics.render(service.store.records.count_by_status(), drift)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
