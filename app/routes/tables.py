"""See how a table would be read, before training on it."""

from fastapi import APIRouter, Request

from app.requests.bodies import read_upload
from app.routes.dependencies import CurrentService
from app.routes.openapi import table_request
from gbdt_core.any_model.inspection import inspect
from gbdt_core.data import TableOptions
from gbdt_core.training.inspection import Inspection

router = APIRouter(tags=["Tables"])

_EXAMPLE = {"data": {"zip": ["01234", "99501"], "sold": ["31 Jan 2024", None], "price": [5.5, 7]}}


@router.post("/tables/inspect", openapi_extra=table_request(TableOptions, example=_EXAMPLE))
async def inspect_table(request: Request, service: CurrentService) -> Inspection:
    """Show each column's type, missing share, distinct count, sample values and warnings.

    A column that training would refuse has an `error`. With `target`, the task is told too, and
    columns that give the target away. With `task=forecast`, each input says when it is `known`.
    """
    upload = await read_upload(request, TableOptions, service.limits)
    return await upload.run(
        lambda: inspect(upload.training_table(), upload.options, service.limits)
    )
