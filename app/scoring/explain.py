"""The options and answers of `POST /models/{id}/explain`, and the pages of a model's trees."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator
from starlette.responses import Response

from app.cache import LoadedModel
from app.requests.bodies import Upload
from app.scoring.writers import (
    AnswerOptions,
    answer_frame,
    check_answer_size,
    chunk_rows,
    common_fields,
    json_response,
    text_budget,
)
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits, excess_length
from gbdt_core.model import Model
from gbdt_core.model.explain import explain_rows
from gbdt_core.model.explain.effects import Direction
from gbdt_core.model.explain.rules import Rules

_PAGE_SIZE = 100_000  # nodes and listed categories; a page ends with the tree that passes this
_MAX_PATHS = 100_000
_MAX_REASONS = 1_000_000


class ExplainOptions(AnswerOptions):
    """The options of an explanation."""

    top: int | None = Field(None, ge=1, description="Add each row's largest effects as `reasons`.")
    direction: Direction | None = Field(
        None, description="Only reasons that push the score this way."
    )
    paths: bool = Field(False, description="Add the leaf and the rules of each row in each tree.")
    staged: bool = Field(False, description="Add each row's answer after each round.")

    @model_validator(mode="after")
    def _has_top(self) -> Self:
        if self.direction and not self.top:
            raise ValueError("direction chooses among reasons, so it needs top, such as top=4")
        return self


def explanation(
    loaded: LoadedModel, upload: Upload[ExplainOptions], limits: Limits, threads: int
) -> Response:
    """Explain an upload, and answer with JSON."""
    model = loaded.model
    options = upload.options
    table = upload.table()
    table.check_size(limits, len(model.schema.columns))
    rows = model.encode(table)
    columns = model.schema.columns
    n_values = check_size(model, options, len(rows.values), limits)
    result = explain_rows(model, rows, threads)
    expected = result.expected_value
    has_several = model.forest.n_outputs > 1
    answer = common_fields(loaded, table, rows, result.prediction, options.keep, limits) | {
        "features": [column.name for column in columns],
        "expected_value": expected if has_several else expected[0],
        "values": result.effects if has_several else result.effects[:, 0],
    }
    if options.top:
        answer["reasons"] = reasons = result.reasons(options.top, options.direction)
        texts = (reason[key] for row in reasons for reason in row for key in ("feature", "value"))
        text_budget(limits).spend(
            sum(excess_length(text) * n for text, n in Counter(texts).items())
        )
    if options.paths:
        answer["leaves"] = leaves = model.predictor.leaves(rows)
        answer["paths"] = tree_rules(model, limits).paths(rows.values, leaves)
    if options.staged:
        answer["staged"] = model.staged_predict(rows)
    return json_response(answer, n_values)


def check_size(model: Model, options: ExplainOptions, n_rows: int, limits: Limits) -> int:
    """Refuse an answer that would be too large, or else return how many numbers it has."""
    forest = model.forest
    n_columns = len(model.schema.columns)
    n_values = n_rows * forest.n_outputs * n_columns
    if options.staged:
        n_values += n_rows * forest.n_trees
    check_answer_size(n_values, limits)
    for what, per_row, most in (
        ("paths", forest.n_trees if options.paths else 0, _MAX_PATHS),
        ("reasons", min(options.top or 0, n_columns), _MAX_REASONS),
    ):
        if n_rows > 1 and n_rows * per_row > most:
            raise LimitError(
                "limit_exceeded",
                f"The answer would hold {n_rows * per_row:,} {what}, past the limit of {most:,}. "
                f"Send at most {max(1, most // per_row):,} rows at a time.",
            )
    return n_values


def explanation_frames(
    loaded: LoadedModel, upload: Upload[ExplainOptions], limits: Limits, threads: int
) -> Iterator[pl.DataFrame]:
    """Explain an upload chunk by chunk, and yield each as part of a table."""
    model = loaded.model
    budget = text_budget(limits)
    options = upload.options
    names = [column.name for column in model.schema.columns]
    if options.paths or options.staged:
        raise GBDTError("invalid_option", "paths and staged do not fit a table. Ask for JSON.")
    n_outputs = model.forest.n_outputs
    suffixes = [f"[{output}]" for output in model.objective.output_names] if n_outputs > 1 else [""]
    what = f"The answer would have {n_outputs * len(names):,} columns of effects"
    limits.check(
        "max_json_values",
        100 * n_outputs * len(names),
        f"{what}, each counting 100",
        "Ask for JSON",
    )
    budget.spend(
        sum(map(excess_length, names)) * n_outputs + sum(map(excess_length, suffixes)) * len(names)
    )
    for table in upload.chunks(chunk_rows(n_outputs * (len(names) + 1), loaded, options)):
        rows = model.encode(table)
        result = explain_rows(model, rows, threads)
        expected, effects = result.expected_value, result.effects
        columns = model.table_columns(result.prediction)
        if options.top:
            positions = result.largest(options.top, options.direction)
            largest = np.array([*names, None], object)[positions]
            columns |= ((f"reason_{k}", each) for k, each in enumerate(largest.T, start=1))
        for k, suffix in enumerate(suffixes):
            columns[f"expected_value{suffix}"] = np.full(len(effects), expected[k])
            columns |= (
                (f"effect_{name}{suffix}", effects[:, k, j]) for j, name in enumerate(names)
            )
        yield answer_frame(table, rows, columns, options.keep, budget)


def tree_rules(model: Model, limits: Limits) -> Rules:
    """Return the reader that describes a model's trees in the user's own columns."""
    return Rules(model.forest, model.schema.columns, limits, model.schema.date_styles)


def page_of_trees(model: Model, first: int, limit: int | None, limits: Limits) -> dict[str, Any]:
    """Return up to `limit` trees from the index `first` on, and the cursor of the next page."""
    rules = tree_rules(model, limits)
    n_trees = model.forest.n_trees
    page = []
    size = 0
    for index in range(n_trees)[first:][:limit]:
        try:
            page.append(rules.tree(index))
        except LimitError:
            if not page:
                raise
            break  # this tree opens the next page
        size += sum(1 + len(node.get("categories") or ()) for node in page[-1]["nodes"])
        if size > _PAGE_SIZE or rules.budget.spent > limits.max_answer_text_bytes // 4:
            break
    end = first + len(page)
    return {"n_trees": n_trees, "trees": page, "next_cursor": end if end < n_trees else None}
