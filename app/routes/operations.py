"""The routes for load balancers and monitoring."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from app.errors import RETRY_SOON, Problem
from app.routes.dependencies import CurrentService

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
    """Answer 200 once the kernels are loaded and the store answers, and 503 otherwise."""
    if service.trainings.is_draining:
        raise Problem(503, "shutting_down", "The service is stopping.", headers=RETRY_SOON)
    if not service.is_warm:
        detail = "The service is loading its kernels, or compiling them if this is its first start."
        raise Problem(503, "warming_up", detail, headers=RETRY_SOON)
    await service.check_store()
    return Health(status="ready")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: CurrentService) -> Response:
    """Give the metrics in Prometheus's text format, summed over this replica's processes."""
    text = service.metrics.render(service.store.records.count_by_status())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
