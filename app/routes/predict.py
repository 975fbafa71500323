"""Predictions, as JSON or as a table."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.cache import Served
from app.readers import Upload, receive, table_request
from app.responses import JsonResponse
from app.routes.common import CurrentService, ModelId, served_model
from app.routes.schemas import ClassLabel
from app.store.records import base_value
from app.writers import TABLE_CONTENT, answer_frame, kept_columns, table_media_type, table_response
from gbdt_core.errors import Notice
from gbdt_core.limits import Limits
from gbdt_core.model import Model, Prediction
from gbdt_core.params import Link
from gbdt_core.table import Encoded

router = APIRouter(tags=["Predictions"])

PREDICT_PATH = "/models/{model_id}/predict"
CONTRIBUTIONS_UNASKED = 1_000_000
_CHUNK_CONTRIBUTIONS = 4_000_000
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
    keep: list[str] | None = Field(None, description="Input columns to copy to the answer.")


class Predictions(BaseModel):
    model_id: str
    predictions: list[ClassLabel] | list[list[float]]
    probabilities: Annotated[list[list[float]] | None, Field(description="[row][class]")]
    classes: list[ClassLabel] | None
    base_value: float | list[float]
    link: Link
    warnings: list[Notice]
    contributions: list[list[float]] | list[list[list[float]]] | None = Field(
        description="[row][round], or [row][output][round]. With `base_value`, the raw score."
    )
    offsets: list[float] | None = Field(None, description="If the model has an offset column.")
    intervals: list[list[float]] | None = Field(None, description="[row][low, high], if asked.")
    kept: dict[str, list[Any]] | None = Field(None, description="The columns named by `keep`.")


@router.post(
    PREDICT_PATH,
    response_model=Predictions,
    responses={200: {"content": TABLE_CONTENT}},
    openapi_extra=table_request(PredictOptions, example=_EXAMPLE),
)
async def predict(model_id: ModelId, request: Request, service: CurrentService) -> Response:
    """Score a table. With `Accept: text/csv`, JSON Lines or Parquet, the answer is one too."""
    served = await served_model(model_id, request, service)
    limits, threads = service.settings.limits, service.threads
    upload = await receive(request, PredictOptions, limits)
    if media_type := table_media_type(request.headers.get("accept")):
        frames = _frames(served.model, upload, threads)
        return await upload.run(lambda: table_response(media_type, frames), heavy=True)
    heavy = upload.n_parsed_rows * served.model.forest.n_trees > _LEAVES_ON_LOOP
    return await upload.run(lambda: _json_answer(served, upload, limits, threads), heavy)


def _json_answer(
    served: Served, upload: Upload[PredictOptions], limits: Limits, threads: int
) -> Response:
    model, options, table = served.model, upload.options, upload.table()
    rows = model.schema.encode(table)
    with_parts = _gives_contributions(model, options, rows, limits)
    result = _predict(model, options, rows, with_parts, threads)
    answer = {
        "model_id": served.id,
        "predictions": _listed(result.predictions),
        "probabilities": _listed(result.probabilities),
        "classes": model.schema.target.classes,
        "base_value": base_value(model),
        "link": model.link,
        "warnings": rows.warnings,
        "contributions": _listed(result.contributions),
    }
    if rows.offset is not None:
        answer["offsets"] = _listed(rows.offset)
    if result.intervals is not None:
        answer["intervals"] = _listed(result.intervals)
    if options.keep:
        answer["kept"] = kept_columns(table, options.keep)
    return JsonResponse(answer)


def _gives_contributions(
    model: Model, options: PredictOptions, rows: Encoded, limits: Limits
) -> bool:
    n_rounds = model.forest.n_rounds
    if options.n_rounds is not None:
        n_rounds = min(n_rounds, options.n_rounds)
    n_scores = len(rows.values) * model.forest.n_outputs
    n_parts = n_scores * n_rounds
    if options.contributions is None and n_parts > CONTRIBUTIONS_UNASKED:
        message = (
            f"The trees' contributions are {n_parts:,} values, so they are left out. "
            "Ask with contributions=trees, or silence this with contributions=none."
        )
        rows.warnings.append(Notice("contributions_left_out", None, message))
    n_values = n_scores + (n_parts if options.contributions == "trees" else 0)
    if n_values > limits.max_json_values:
        what = f"The answer would hold {n_values:,} values"
        raise limits.refusal("max_json_values", what, "Ask for a table with 'Accept: text/csv'")
    return options.contributions == "trees" or (
        options.contributions is None and n_parts <= CONTRIBUTIONS_UNASKED
    )


def _frames(model: Model, upload: Upload[PredictOptions], threads: int) -> Iterator[pl.DataFrame]:
    options = upload.options
    with_parts = options.contributions == "trees"
    per_row = max(model.forest.n_outputs, model.forest.n_trees * with_parts)
    for table in upload.chunks(max_rows=max(1, _CHUNK_CONTRIBUTIONS // per_row)):
        rows = model.schema.encode(table)
        result = _predict(model, options, rows, with_parts, threads)
        yield answer_frame(table, rows, answer_columns(model, result), options.keep)


def answer_columns(model: Model, result: Prediction) -> dict[str, Any]:
    """A prediction as the columns of a table."""
    columns: dict[str, Any] = {"prediction": result.predictions}
    if result.predictions.ndim == 2:
        names = (f"prediction_{quantile}" for quantile in model.quantiles or ())
        columns = dict(zip(names, result.predictions.T, strict=True))
    if result.probabilities is not None:
        classes = model.schema.target.classes or ()
        labels = (str(c).lower() if isinstance(c, bool) else c for c in classes)
        names = (f"probability_{label}" for label in labels)
        columns |= zip(names, result.probabilities.T, strict=True)
    if result.intervals is not None:
        columns["low"], columns["high"] = result.intervals.T
    if result.contributions is not None:
        # Reversing the axes puts rounds before outputs, which is how trees are numbered.
        by_round = result.contributions.T
        parts = by_round if by_round.ndim == 2 else (part for one in by_round for part in one)
        columns |= ((f"tree_{k}", part) for k, part in enumerate(parts))
    return columns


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


def _listed(array: np.ndarray[Any, Any] | None) -> object:
    """In a form that the JSON writer takes."""
    if array is None:
        return None
    return array.tolist() if array.dtype.hasobject else np.ascontiguousarray(array)
