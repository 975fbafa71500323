"""The options and the answers of `POST /models/{id}/predict` and `/evaluate`."""

import asyncio
from collections.abc import Iterator
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from app.readers.request import Upload
from app.scoring.cache import LoadedModel
from app.scoring.writers import (
    AnswerOptions,
    answer_frame,
    check_answer_size,
    chunk_rows,
    common_fields,
    json_response,
    table_response,
    text_budget,
)
from gbdt_core.data import Encoded
from gbdt_core.data.options import DropMissingTarget
from gbdt_core.errors import Notice
from gbdt_core.limits import Limits
from gbdt_core.model import Model, Prediction
from gbdt_core.model.evaluate import evaluate

_CONTRIBUTIONS_UNASKED = 1_000_000
_COST_ON_LOOP = 20_000  # rows times `row_cost`: more would keep other requests waiting


class PredictOptions(AnswerOptions):
    """The options of a prediction."""

    contributions: Literal["trees", "none"] | None = Field(
        None, description="Each tree's part. If left out: in JSON answers of a million at most."
    )
    n_rounds: int | None = Field(None, ge=0, description="Use only the first rounds.")
    interval: float | None = Field(None, gt=0, lt=1, description="A coverage, such as 0.9.")
    threshold: float | None = Field(
        None, ge=0, le=1, description="The probability above which a binary model says positive."
    )


class EvaluateOptions(BaseModel):
    """The options of an evaluation."""

    model_config = ConfigDict(extra="forbid")

    against: str | None = Field(None, description="Another model's id or alias, to compare with.")
    drop_missing_target: DropMissingTarget = False


async def predictions_response(
    loaded: LoadedModel,
    upload: Upload[PredictOptions],
    media_type: str | None,
    limits: Limits,
    threads: int,
) -> Response:
    """Score an upload, and answer with a table of `media_type`, or with JSON if that is None."""
    if media_type:
        frames = _frames(loaded, upload, limits, threads)
        return await upload.run(table_response, media_type, frames, upload.options.escape, limits)
    if not upload.is_small or upload.table().n_rows * loaded.row_cost > _COST_ON_LOOP:
        return await upload.run(_json_answer, loaded, upload, limits, threads)
    # A few rows are scored on the event loop, in less time than a thread takes to wake. Under load,
    # yielding has all waiting requests read, then all scored, then all sent. Each step's code then
    # stays in the CPU's caches, and about a fifth more requests are answered.
    await asyncio.sleep(0)
    answer = _json_answer(loaded, upload, limits, threads)
    await asyncio.sleep(0)
    return answer


def _json_answer(
    loaded: LoadedModel, upload: Upload[PredictOptions], limits: Limits, threads: int
) -> Response:
    model, options, table = loaded.model, upload.options, upload.table()
    table.check_size(limits, len(model.schema.columns))
    rows, forest = model.encode(table), model.forest
    n_scores = len(rows.values) * forest.n_outputs
    n_rounds = forest.n_rounds if options.n_rounds is None else options.n_rounds
    n_parts = _n_contributions(n_scores * min(n_rounds, forest.n_rounds), options, rows)
    check_answer_size(n_scores + (n_parts or 0), limits)
    result = _predict(model, options, rows, n_parts is not None, threads)
    answer = common_fields(loaded, table, rows, result, options.keep, limits)
    answer["base_value"] = model.base_value
    if result.intervals is not None:
        answer["intervals"] = result.intervals
    answer["contributions"] = result.contributions
    return json_response(answer, n_scores + (n_parts or 0))


def _n_contributions(n_parts: int, options: PredictOptions, rows: Encoded) -> int | None:
    """Return `n_parts`, or None if a JSON answer leaves the contributions out."""
    if options.contributions is None and n_parts > _CONTRIBUTIONS_UNASKED:
        message = (
            f"The trees' contributions are {n_parts:,} values, so they are left out. "
            "Ask with contributions=trees, or silence this with contributions=none."
        )
        rows.warnings.append(Notice("contributions_left_out", None, message))
        return None
    return None if options.contributions == "none" else n_parts


def _frames(
    loaded: LoadedModel, upload: Upload[PredictOptions], limits: Limits, threads: int
) -> Iterator[pl.DataFrame]:
    model, options, budget = loaded.model, upload.options, text_budget(limits)
    with_parts = options.contributions == "trees"
    per_row = max(model.forest.n_outputs, model.forest.n_trees * with_parts)
    for table in upload.chunks(chunk_rows(per_row, loaded, options)):
        rows = model.encode(table)
        result = _predict(model, options, rows, with_parts, threads)
        yield answer_frame(table, rows, model.table_columns(result), options.keep, budget)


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


def evaluation(
    loaded: LoadedModel, upload: Upload[EvaluateOptions], other: LoadedModel | None, limits: Limits
) -> dict[str, Any]:
    """Return a model's metrics on a labelled upload, and its comparison with `other` if given."""
    table, drops = upload.table(), upload.options.drop_missing_target
    for each in filter(None, (loaded, other)):
        table.check_size(limits, len(each.model.schema.columns))
    result = evaluate(
        loaded.model, table, other.model if other else None, drop_missing_target=drops
    )
    if other:
        result["against"] = {"model_id": other.id, **result["against"]}
    return {"model_id": loaded.id, **result}
