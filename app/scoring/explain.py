"""The options and answers of `POST /models/{id}/explain`, and the pages of a model's trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from app.readers.request import Upload
from app.scoring.cache import LoadedModel
from app.scoring.writers import (
    CHUNK_VALUES,
    JsonResponse,
    Keep,
    answer_frame,
    check_answer_size,
    common_fields,
)
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.model.explain import explain_rows
from gbdt_core.model.explain.rules import Rules

_PAGE_SIZE = 100_000  # nodes and listed categories; a page ends with the tree that passes this
_MAX_PATHS = 100_000
_MAX_REASONS = 1_000_000


class ExplainOptions(BaseModel):
    """The options of an explanation."""

    model_config = ConfigDict(extra="forbid")

    top: int | None = Field(None, ge=1, description="Add each row's largest effects as `reasons`.")
    paths: bool = Field(False, description="Add the leaf and the rules of each row in each tree.")
    staged: bool = Field(False, description="Add each row's answer after each round.")
    keep: Keep = None


def explanation(
    loaded: LoadedModel, upload: Upload[ExplainOptions], limits: Limits, threads: int
) -> Response:
    """Explain an upload, and answer with JSON."""
    model, options, table = loaded.model, upload.options, upload.table()
    rows, columns = model.encode(table), model.schema.columns
    _check_size(model, options, len(rows.values), limits)
    result = explain_rows(model, rows, threads)
    expected, several = result.expected_value, model.forest.n_outputs > 1
    answer = common_fields(loaded, table, rows, result.prediction, options.keep) | {
        "features": [column.name for column in columns],
        "expected_value": expected if several else expected[0],
        "values": result.effects if several else result.effects[:, 0],
    }
    if options.top:
        answer["reasons"] = result.reasons(options.top)
    if options.paths:
        answer["leaves"] = leaves = model.predictor.leaves(rows.values)
        answer["paths"] = tree_rules(model).paths(rows.values, leaves)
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


def explanation_frames(
    model: Model, upload: Upload[ExplainOptions], threads: int
) -> Iterator[pl.DataFrame]:
    """Explain an upload chunk by chunk, and yield each as part of a table."""
    options, names = upload.options, [column.name for column in model.schema.columns]
    if options.paths or options.staged:
        raise GBDTError("invalid_option", "paths and staged do not fit a table. Ask for JSON.")
    n_outputs = model.forest.n_outputs
    suffixes = [f"[{output}]" for output in model.objective.output_names] if n_outputs > 1 else [""]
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


def tree_rules(model: Model) -> Rules:
    """Return the reader that describes a model's trees in the user's own columns."""
    return Rules(model.forest, model.schema.columns)


def page_of_trees(model: Model, first: int, limit: int | None) -> dict[str, Any]:
    """Return up to `limit` trees from the index `first` on, and the cursor of the next page."""
    rules, n_trees, page, size = tree_rules(model), model.forest.n_trees, [], 0
    for index in range(n_trees)[first:][:limit]:
        page.append(rules.tree(index))
        size += sum(1 + len(node.get("categories") or ()) for node in page[-1]["nodes"])
        if size > _PAGE_SIZE:
            break
    end = first + len(page)
    return {"n_trees": n_trees, "trees": page, "next_cursor": end if end < n_trees else None}
