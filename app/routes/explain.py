"""Why each row gets its prediction."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.cache import Served
from app.readers import Upload, receive, table_request
from app.responses import JsonResponse
from app.routes.common import CurrentService, ServedModel
from app.routes.predict import answer_columns
from app.routes.schemas import ClassLabel
from app.writers import TABLE_CONTENT, answer_frame, kept_columns, table_media_type, table_response
from gbdt_core.arrays import Floats, Ints
from gbdt_core.errors import GBDTError, LimitError, Notice
from gbdt_core.explain import expected_value, shap_values
from gbdt_core.explain.rules import Rules, decode
from gbdt_core.limits import Limits
from gbdt_core.links import answers, class_probabilities
from gbdt_core.model import Model, Prediction
from gbdt_core.params import Link
from gbdt_core.table import Encoded

router = APIRouter(tags=["Explanations"])

MAX_PATHS = 100_000
MAX_REASONS = 1_000_000
_CHUNK_EFFECTS = 4_000_000


class ExplainOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    top: int | None = Field(None, ge=1, description="Add each row's largest effects as `reasons`.")
    paths: bool = Field(False, description="Add the leaf and the rules of each row in each tree.")
    staged: bool = Field(False, description="Add each row's answer after each round.")
    keep: list[str] | None = Field(None, description="Input columns to copy to the answer.")


class Reason(BaseModel):
    feature: str
    value: float | str | None
    effect: float


class Explanations(BaseModel):
    model_id: str
    predictions: list[ClassLabel] | list[list[float]]
    probabilities: list[list[float]] | None = Field(description="[row][class]")
    classes: list[ClassLabel] | None
    link: Link
    warnings: list[Notice]
    features: list[str]
    expected_value: float | list[float]
    values: list[list[float]] | list[list[list[float]]] = Field(
        description="[row][feature] or [row][output][feature]. With `expected_value`: the score."
    )
    offsets: list[float] | None = Field(None, description="If the model has an offset column.")
    reasons: list[list[Reason]] | None = Field(
        None, description="With several outputs: of the predicted class, or the middle quantile."
    )
    leaves: list[list[int]] | None = Field(None, description="[row][tree]: a node's `id`.")
    paths: list[list[list[str]]] | None = Field(None, description="[row][tree][condition]")
    staged: list[list[float]] | list[list[list[float]]] | None = Field(
        None, description="[row][round], and then [class] of probabilities, or [quantile]."
    )
    kept: dict[str, list[Any]] | None = Field(None, description="The columns named by `keep`.")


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
    limits, threads = service.settings.limits, service.threads
    upload = await receive(request, ExplainOptions, limits)
    if media_type := table_media_type(request.headers.get("accept")):
        frames = _frames(served.model, upload, threads)
        return await upload.run(lambda: table_response(media_type, frames), heavy=True)
    return await upload.run(lambda: _json_answer(served, upload, limits, threads), heavy=True)


def _json_answer(
    served: Served, upload: Upload[ExplainOptions], limits: Limits, threads: int
) -> Response:
    model, options, table = served.model, upload.options, upload.table()
    rows, columns = model.schema.encode(table), model.schema.columns
    _check_size(model, options, len(rows.values), limits)
    result = model.predict(rows, n_threads=threads)
    effects, expected = (
        shap_values(model.forest, rows.values, threads),
        expected_value(model.forest),
    )
    several = model.forest.n_outputs > 1
    answer = {
        "model_id": served.id,
        "predictions": result.predictions.tolist(),
        "probabilities": result.probabilities,
        "classes": model.schema.target.classes,
        "link": model.link,
        "warnings": rows.warnings,
        "features": [column.name for column in columns],
        "expected_value": expected.tolist() if several else expected.item(),
        "values": effects if several else effects[:, 0],
    }
    if rows.offset is not None:
        answer["offsets"] = np.ascontiguousarray(rows.offset)
    if options.top:
        answer["reasons"] = [
            [
                {
                    "feature": columns[j].name,
                    "value": decode(columns[j], cells[j]),
                    "effect": own[j],
                }
                for j in largest
            ]
            for cells, own, largest in zip(
                rows.values, *_largest(model, result, effects, options.top), strict=True
            )
        ]
    if options.paths:
        answer["leaves"] = leaves = model.predictor.leaves(rows.values)
        answer["paths"] = Rules(model.forest, columns).paths(rows.values, leaves)
    if options.staged:
        answer["staged"] = _staged(model, rows)
    if options.keep:
        answer["kept"] = kept_columns(table, options.keep)
    return JsonResponse(answer)


def _check_size(model: Model, options: ExplainOptions, n_rows: int, limits: Limits) -> None:
    forest, n_columns = model.forest, len(model.schema.columns)
    n_values = n_rows * (forest.n_outputs * n_columns + options.staged * forest.n_trees)
    if n_values > limits.max_json_values:
        what = f"The answer would hold {n_values:,} values"
        raise limits.refusal("max_json_values", what, "Ask for a table with 'Accept: text/csv'")
    for what, per_row, most in (
        ("paths", options.paths * forest.n_trees, MAX_PATHS),
        ("reasons", min(options.top or 0, n_columns), MAX_REASONS),
    ):
        if n_rows > 1 and n_rows * per_row > most:
            raise LimitError(
                "limit_exceeded",
                f"The answer would hold {n_rows * per_row:,} {what}, past the limit of {most:,}. "
                f"Send at most {max(1, most // per_row):,} rows at a time.",
            )


def _largest(model: Model, result: Prediction, effects: Floats, top: int) -> tuple[Floats, Ints]:
    """The effects [row, column] on the output that speaks for a row, and their `top` columns."""
    if model.link == "softmax":
        own = effects[np.arange(len(effects)), result.raw.argmax(axis=1)]
    else:
        own = effects[:, model.forest.n_outputs // 2]
    return own, np.argsort(-np.abs(own), axis=1, kind="stable")[:, :top]


def _staged(model: Model, rows: Encoded) -> Floats:
    _, parts = model.predictor.score(rows.values, contributions=True)
    assert parts is not None
    raw = parts.cumsum(axis=2).transpose(0, 2, 1) + model.forest.base
    if rows.offset is not None:
        raw += rows.offset[:, None, None]
    return linked(model, raw)


def linked(model: Model, raw: Floats) -> Floats:
    """Raw scores [a, b, output] as numbers [a, b], or as probabilities or quantiles [a, b, k]."""
    link = answers if model.labels is None else class_probabilities
    flat = link(model.link, raw.reshape(-1, model.forest.n_outputs))
    return np.ascontiguousarray(flat).reshape(raw.shape[:2] + flat.shape[1:])


def _frames(model: Model, upload: Upload[ExplainOptions], threads: int) -> Iterator[pl.DataFrame]:
    options, names = upload.options, [column.name for column in model.schema.columns]
    if options.paths or options.staged:
        raise GBDTError("invalid_option", "paths and staged do not fit a table. Ask for JSON.")
    expected = expected_value(model.forest)
    outputs = model.quantiles or model.schema.target.classes or ()
    suffixes = [f"[{output}]" for output in outputs] if len(expected) > 1 else [""]
    for table in upload.chunks(
        max_rows=max(1, _CHUNK_EFFECTS // len(expected) // (len(names) + 1))
    ):
        rows = model.schema.encode(table)
        result = model.predict(rows, n_threads=threads)
        effects = shap_values(model.forest, rows.values, threads)
        columns = answer_columns(model, result)
        if options.top:
            largest = np.array(names, object)[_largest(model, result, effects, options.top)[1]]
            columns |= ((f"reason_{k}", each) for k, each in enumerate(largest.T, start=1))
        for k, suffix in enumerate(suffixes):
            columns[f"expected_value{suffix}"] = np.full(len(effects), expected[k])
            columns |= (
                (f"effect_{name}{suffix}", effects[:, k, j]) for j, name in enumerate(names)
            )
        yield answer_frame(table, rows, columns, options.keep)
