"""Predictions, as JSON or as a table."""

import asyncio
from collections.abc import Iterator
from typing import Literal

import polars as pl
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app import contributions
from app.cache import Served
from app.readers.request import Upload, read_upload
from app.responses import JsonResponse
from app.routes.common import CurrentService, ModelId, served_model
from app.routes.openapi import table_request
from app.routes.scoring import CHUNK_VALUES, Keep, Scored, check_answer_size, scored
from app.service import Service
from app.writers import TABLE_CONTENT, answer_frame, table_media_type, table_response
from gbdt_core.data import Encoded
from gbdt_core.errors import Notice
from gbdt_core.model import Model, Prediction

router = APIRouter(tags=["Predictions"])

PREDICT_PATH = "/models/{model_id}/predict"
_CONTRIBUTIONS_UNASKED = 1_000_000
_LEAVES_ON_LOOP = 20_000  # rows times trees: more would keep other requests waiting
_EXAMPLE = {"X": [[6]], "n_rounds": 2}


class PredictOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    contributions: Literal["trees", "none"] | None = Field(
        None, description="Each tree's part. If left out: in JSON answers of a million at most."
    )
    n_rounds: int | None = Field(None, ge=0, description="Use only the first rounds.")
    interval: float | None = Field(None, gt=0, lt=1, description="A coverage, such as 0.9.")
    threshold: float | None = Field(
        None, ge=0, le=1, description="The probability above which a binary model says positive."
    )
    keep: Keep = None


class Predictions(Scored):
    base_value: float | list[float]
    contributions: list[list[float]] | list[list[list[float]]] | None = Field(
        description="[row][round], or [row][output][round]. With `base_value`, the raw score."
    )
    intervals: list[list[float]] | None = Field(None, description="[row][low, high], if asked.")


@router.post(
    PREDICT_PATH,
    response_model=Predictions,
    responses={200: {"content": TABLE_CONTENT}},
    openapi_extra=table_request(PredictOptions, example=_EXAMPLE),
)
async def predict(model_id: ModelId, request: Request, service: CurrentService) -> Response:
    """Score a table. With `Accept: text/csv`, JSON Lines or Parquet, the answer is one too."""
    served = await served_model(model_id, request, service)
    upload = await read_upload(request, PredictOptions, service.limits)
    if media_type := table_media_type(request):
        frames = _frames(served.model, upload, service.threads)
        return await upload.run(table_response, media_type, frames)
    if not upload.is_small or upload.table().n_rows * served.model.forest.n_trees > _LEAVES_ON_LOOP:
        return await upload.run(_json_answer, served, upload, service)
    # Under load these pauses have all waiting requests read, then all scored, then all sent. The
    # code of each step then stays in the CPU's caches.
    await asyncio.sleep(0)
    answer = _json_answer(served, upload, service)
    await asyncio.sleep(0)
    return answer


def _json_answer(served: Served, upload: Upload[PredictOptions], service: Service) -> Response:
    model, options, table = served.model, upload.options, upload.table()
    rows, forest = model.encode(table), model.forest
    n_scores = len(rows.values) * forest.n_outputs
    n_rounds = forest.n_rounds if options.n_rounds is None else options.n_rounds
    n_parts = _n_contributions(n_scores * min(n_rounds, forest.n_rounds), options, rows)
    check_answer_size(n_scores + (n_parts or 0), service.limits)
    streams = options.n_rounds is None and contributions.are_many(n_parts or 0, forest)
    result = _predict(model, options, rows, n_parts is not None and not streams, service.threads)
    answer = scored(served, table, rows, result, options.keep)
    answer["base_value"] = model.base_value
    if result.intervals is not None:
        answer["intervals"] = result.intervals
    if streams:
        return contributions.streamed(answer, model, rows.values)
    answer["contributions"] = result.contributions
    return JsonResponse(answer)


def _n_contributions(n_parts: int, options: PredictOptions, rows: Encoded) -> int | None:
    """All of them, or None where a JSON answer leaves them out."""
    if options.contributions is None and n_parts > _CONTRIBUTIONS_UNASKED:
        message = (
            f"The trees' contributions are {n_parts:,} values, so they are left out. "
            "Ask with contributions=trees, or silence this with contributions=none."
        )
        rows.warnings.append(Notice("contributions_left_out", None, message))
        return None
    return None if options.contributions == "none" else n_parts


def _frames(model: Model, upload: Upload[PredictOptions], threads: int) -> Iterator[pl.DataFrame]:
    options = upload.options
    with_parts = options.contributions == "trees"
    per_row = max(model.forest.n_outputs, model.forest.n_trees * with_parts)
    for table in upload.chunks(max_rows=max(1, CHUNK_VALUES // per_row)):
        rows = model.encode(table)
        result = _predict(model, options, rows, with_parts, threads)
        yield answer_frame(table, rows, model.table_columns(result), options.keep)


def _predict(
    model: Model, options: PredictOptions, rows: Encoded, with_parts: bool, threads: int
) -> Prediction:
    return model.predict(
        rows,
        contributions=with_parts,
        n_rounds=options.n_rounds,
        interval=options.interval,
        threshold=options.threshold,
        n_threads=threads,
    )
