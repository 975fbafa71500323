"""Why each row gets its prediction."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.cache import Served
from app.readers.request import Upload, read_upload
from app.responses import JsonResponse
from app.routes.common import CurrentService, ServedModel
from app.routes.openapi import table_request
from app.routes.scoring import (
    CHUNK_VALUES,
    Keep,
    Scored,
    check_answer_size,
    scored,
)
from app.service import Service
from app.writers import TABLE_CONTENT, answer_frame, table_media_type, table_response
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.model.explain import explain_rows
from gbdt_core.model.explain.rules import Rules

router = APIRouter(tags=["Explanations"])

_MAX_PATHS = 100_000
_MAX_REASONS = 1_000_000


class ExplainOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    top: int | None = Field(None, ge=1, description="Add each row's largest effects as `reasons`.")
    paths: bool = Field(False, description="Add the leaf and the rules of each row in each tree.")
    staged: bool = Field(False, description="Add each row's answer after each round.")
    keep: Keep = None


class Reason(BaseModel):
    feature: str
    value: float | str | None
    effect: float


class Explanations(Scored):
    features: list[str]
    expected_value: float | list[float]
    values: list[list[float]] | list[list[list[float]]] = Field(
        description="[row][feature] or [row][output][feature]. With `expected_value`: the score."
    )
    reasons: list[list[Reason]] | None = Field(
        None, description="With several outputs: of the predicted class, or the middle quantile."
    )
    leaves: list[list[int]] | None = Field(None, description="[row][tree]: a node's `id`.")
    paths: list[list[list[str]]] | None = Field(None, description="[row][tree][condition]")
    staged: list[list[float]] | list[list[list[float]]] | None = Field(
        None, description="[row][round], and then [class] of probabilities, or [quantile]."
    )


@router.post(
    "/models/{model_id}/explain",
    response_model=Explanations,
    responses={200: {"content": TABLE_CONTENT}},
    openapi_extra=table_request(ExplainOptions, example={"X": [[6]], "top": 1, "paths": True}),
)
async def explain(served: ServedModel, request: Request, service: CurrentService) -> Response:
    """Predictions with exact SHAP values, one for each column, on the raw score.

    With `Accept: text/csv`, JSON Lines or Parquet, the answer is a table.
    """
    upload = await read_upload(request, ExplainOptions, service.limits)
    if media_type := table_media_type(request):
        frames = _frames(served.model, upload, service.threads)
        return await upload.run(table_response, media_type, frames)
    return await upload.run(_json_answer, served, upload, service)


def _json_answer(served: Served, upload: Upload[ExplainOptions], service: Service) -> Response:
    model, options, table = served.model, upload.options, upload.table()
    rows, columns = model.encode(table), model.schema.columns
    _check_size(model, options, len(rows.values), service.limits)
    result = explain_rows(model, rows, service.threads)
    expected, several = result.expected_value, model.forest.n_outputs > 1
    answer = scored(served, table, rows, result.prediction, options.keep) | {
        "features": [column.name for column in columns],
        "expected_value": expected if several else expected[0],
        "values": result.effects if several else result.effects[:, 0],
    }
    if options.top:
        answer["reasons"] = result.reasons(options.top)
    if options.paths:
        answer["leaves"] = leaves = model.predictor.leaves(rows.values)
        answer["paths"] = Rules(model.forest, columns).paths(rows.values, leaves)
    if options.staged:
        answer["staged"] = model.staged_predict(rows)
    return JsonResponse(answer)


def _check_size(model: Model, options: ExplainOptions, n_rows: int, limits: Limits) -> None:
    forest, n_columns = model.forest, len(model.schema.columns)
    n_values = n_rows * (forest.n_outputs * n_columns + options.staged * forest.n_trees)
    check_answer_size(n_values, limits)
    for what, per_row, most in (
        ("paths", options.paths * forest.n_trees, _MAX_PATHS),
        ("reasons", min(options.top or 0, n_columns), _MAX_REASONS),
    ):
        if n_rows > 1 and n_rows * per_row > most:
            raise LimitError(
                "limit_exceeded",
                f"The answer would hold {n_rows * per_row:,} {what}, past the limit of {most:,}. "
                f"Send at most {max(1, most // per_row):,} rows at a time.",
            )


def _frames(model: Model, upload: Upload[ExplainOptions], threads: int) -> Iterator[pl.DataFrame]:
    options, names = upload.options, [column.name for column in model.schema.columns]
    if options.paths or options.staged:
        raise GBDTError("invalid_option", "paths and staged do not fit a table. Ask for JSON.")
    n_outputs = model.forest.n_outputs
    suffixes = [f"[{output}]" for output in model.output_names] if n_outputs > 1 else [""]
    for table in upload.chunks(max(1, CHUNK_VALUES // n_outputs // (len(names) + 1))):
        rows = model.encode(table)
        result = explain_rows(model, rows, threads)
        expected, effects = result.expected_value, result.effects
        columns = model.table_columns(result.prediction)
        if options.top:
            largest = np.array(names, object)[result.largest(options.top)]
            columns |= ((f"reason_{k}", each) for k, each in enumerate(largest.T, start=1))
        for k, suffix in enumerate(suffixes):
            columns[f"expected_value{suffix}"] = np.full(len(effects), expected[k])
            columns |= (
                (f"effect_{name}{suffix}", effects[:, k, j]) for j, name in enumerate(names)
            )
        yield answer_frame(table, rows, columns, options.keep)
