"""For load balancers and monitoring."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse

from app.errors import RETRY_SOON, Problem
from app.responses import JsonResponse
from app.routes.common import CurrentService

router = APIRouter(tags=["Operations"])


class Health(BaseModel):
    status: str


@router.get("/health", response_model=Health, openapi_extra={"security": []})
@router.head("/health", include_in_schema=False)
async def health() -> Response:
    """200 while the process lives."""
    return JsonResponse({"status": "ok"})


@router.get("/ready", response_model=Health, openapi_extra={"security": []})
@router.head("/ready", include_in_schema=False)
def ready(service: CurrentService) -> Response:
    """200 once the kernels are warm and the store answers, and 503 otherwise."""
    if service.is_draining:
        raise Problem(503, "shutting_down", "The service is stopping.", headers=RETRY_SOON)
    if not service.is_warm:
        detail = "The service is loading its kernels, or compiling them if this is its first start."
        raise Problem(503, "warming_up", detail, headers=RETRY_SOON)
    service.store.database.revision()
    return JsonResponse({"status": "ready"})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: CurrentService) -> Response:
    """Prometheus's text format, summed over this replica's processes."""
    service.journal.flush()
    counts = await run_in_threadpool(service.store.records.count_by_status)
    text = await run_in_threadpool(service.metrics.render, counts)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
