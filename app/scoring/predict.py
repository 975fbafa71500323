"""The options and the answers of `POST /models/{id}/predict` and `/evaluate`."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.responses import Response

from app.cache import LoadedModel
from app.monitoring.recorder import Recorder, Tally
from app.requests.bodies import Upload
from app.scoring.table_writers import table_response
from app.scoring.writers import (
    AnswerOptions,
    answer_frame,
    check_answer_size,
    chunk_rows,
    common_fields,
    json_response,
    text_budget,
)
from app.threads import PREDICTING
from gbdt_core.any_model.evaluation import evaluate
from gbdt_core.data import Encoded, Table
from gbdt_core.data.options import DropMissingTarget
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits
from gbdt_core.model import Model, Prediction
from gbdt_core.params import Probability

_MAX_DEFAULT_CONTRIBUTIONS = 1_000_000  # more values than this are sent only on request
_MAX_COST_ON_EVENT_LOOP = 20_000  # rows times `row_cost`; more would keep other requests waiting
_Time = Annotated[float | str, Field(union_mode="left_to_right")]  # so that "365" is a number


class PredictOptions(AnswerOptions):
    """The options of a prediction."""

    contributions: Literal["trees", "none"] | None = Field(
        None,
        description="Each tree's contribution. By default, JSON has them up to a million values.",
    )
    n_rounds: int | None = Field(None, ge=0, description="Use only the first rounds.")
    interval: float | None = Field(None, gt=0, lt=1, description="A coverage, such as 0.9.")
    threshold: float | None = Field(
        None, ge=0, le=1, description="The probability above which a model says its last class."
    )
    times: list[_Time] | None = Field(
        None,
        max_length=1_000,
        description="For survival: add the chance of lasting past each, as `365` or `52 weeks`.",
    )
    ranks: bool = Field(
        False, description="For a ranking: add each row's `rank` in its query to a table."
    )
    row_id: str | None = Field(
        None, description="A column of ids. The predictions are kept, to be joined to outcomes."
    )
    monitor: bool = Field(True, description="If false, `/monitor` does not count these rows.")

    @model_validator(mode="after")
    def _ranks_fit_in_memory(self) -> Self:
        if self.ranks and self.contributions == "trees":
            raise ValueError("ranks does not go with contributions=trees, so leave one out")
        return self


class EvaluateOptions(BaseModel):
    """The options of an evaluation."""

    model_config = ConfigDict(extra="forbid")

    against: str | None = Field(None, description="Another model's id or alias, to compare with.")
    by: str | None = Field(
        None,
        description=(
            "A column to measure by too. Numbers are cut into tenths, and dates into periods. "
            "For a forecast, also `series` or `step`."
        ),
    )
    threshold: Probability | None = Field(None, description="In place of the model's own.")
    drop_missing_target: DropMissingTarget = False


@dataclass(frozen=True)
class Scorer:
    """Scores tables for every route that serves predictions, and has them recorded.

    A `Tally` collects what one request scored. The `recorder` adds it to the model's monitoring
    once the answer is ready, so a request that fails leaves no record.
    """

    limits: Limits
    threads: int
    recorder: Recorder

    async def response(
        self, loaded: LoadedModel, upload: Upload[PredictOptions], media_type: str | None
    ) -> Response:
        """Score an upload. Answer with a table of `media_type`, or with JSON if that is None."""
        tally = self.recorder.tally(loaded)
        if media_type:
            frames = self._frames(tally, upload)
            escape = upload.options.escape
            answer = await upload.run(
                table_response, media_type, frames, escape, self.limits, pool=PREDICTING
            )
        elif not upload.is_small or not is_quick(loaded, upload.table()):
            answer = await upload.run(self._json, tally, upload, pool=PREDICTING)
        else:
            # A few rows are scored on the event loop, in less time than a thread takes to wake.
            # Under load, yielding has all waiting requests read, then all scored, then all sent.
            # Each step's code then stays in the CPU's caches, which answers about a fifth more.
            await asyncio.sleep(0)
            answer = self._json(tally, upload)
            await asyncio.sleep(0)
        await self.recorder.record(tally)
        return answer

    def fields(
        self, tally: Tally, table: Table, options: PredictOptions
    ) -> tuple[dict[str, Any], int]:
        """Return the fields of a JSON answer, and about how many values they hold."""
        loaded = tally.loaded
        model, limits = loaded.model, self.limits
        _check_table_size(table, model, limits)
        rows = model.encode(table, keep_sparse=True)
        forest = model.forest
        n_scores = len(rows.values) * forest.n_outputs
        n_rounds = forest.n_rounds if options.n_rounds is None else options.n_rounds
        n_possible = n_scores * min(n_rounds, forest.n_rounds)
        n_sent = n_contributions(n_possible, options.contributions, rows.warnings)
        n_values = n_scores * (1 + len(options.times or ())) + (n_sent or 0)
        check_answer_size(n_values, limits)
        result = self._predict(tally, table, rows, options, n_sent is not None)
        answer = common_fields(loaded, table, rows, result, options.keep, limits)
        answer["base_value"] = model.base_value
        if result.intervals is not None:
            answer["intervals"] = result.intervals
        answer["contributions"] = result.contributions
        return answer, n_values

    def _json(self, tally: Tally, upload: Upload[PredictOptions]) -> Response:
        return json_response(*self.fields(tally, upload.table(), upload.options))

    def _frames(self, tally: Tally, upload: Upload[PredictOptions]) -> Iterator[pl.DataFrame]:
        """Score an upload a chunk of rows at a time, and yield each chunk's answer as a table."""
        loaded = tally.loaded
        model = loaded.model
        options = upload.options
        budget = text_budget(self.limits)
        with_contributions = options.contributions == "trees"
        n_tree_columns = model.forest.n_trees if with_contributions else 0
        values_per_row = max(model.forest.n_outputs, n_tree_columns, len(options.times or ()))
        tables = upload.chunks(chunk_rows(values_per_row, loaded, options))
        if options.ranks:  # a query's rows may lie anywhere, so the table is scored as one chunk
            whole = upload.table()
            _check_table_size(whole, model, self.limits)
            tables = iter([whole])
        for table in tables:
            rows = model.encode(table, keep_sparse=True)
            result = self._predict(tally, table, rows, options, with_contributions)
            columns = model.table_columns(result)
            if options.ranks:
                columns |= _rank_column(model, table, result)
            yield answer_frame(table, rows, columns, options.keep, budget)

    def _predict(
        self,
        tally: Tally,
        table: Table,
        rows: Encoded,
        options: PredictOptions,
        with_contributions: bool,
    ) -> Prediction:
        result = tally.loaded.model.predict(
            rows,
            contributions=with_contributions,
            n_rounds=options.n_rounds,
            interval=options.interval,
            threshold=options.threshold,
            times=options.times,
            n_threads=self.threads,
        )
        if not options.monitor:
            if options.row_id is not None:
                message = "row_id keeps predictions, which monitor=false forbids. Leave one out."
                raise GBDTError("invalid_option", message)
            return result
        if options.row_id is not None:
            tally.keep(table, options.row_id, result, options.interval)
        # Drift is measured against the whole model's predictions. So if only the first rounds were
        # used, the rows are counted, but none of their scores.
        tally.count(rows, result.raw if options.n_rounds is None else result.raw[:0])
        return result


def _rank_column(model: Model, table: Table, result: Prediction) -> dict[str, Any]:
    """Return the column of ranks. As in a JSON answer, a table without queries gets none."""
    if model.schema.target.group is None:
        raise GBDTError("invalid_option", "ranks applies to ranking models only. Leave it out.")
    fields = model.objective.table_fields(table, result.raw)
    return {"rank": fields["ranks"]} if fields else {}


def _check_table_size(table: Table, model: Model, limits: Limits) -> None:
    """Refuse a table that is too large to encode. Sparse rows need no room for dense columns."""
    stays_sparse = model.can_score_sparse(table)
    table.check_size(limits, 0 if stays_sparse else len(model.schema.columns))


def is_quick(loaded: LoadedModel, table: Table) -> bool:
    """Say whether a small table may be scored on the event loop."""
    return table.n_rows * loaded.row_cost <= _MAX_COST_ON_EVENT_LOOP and table.n_rows <= 1_000


def n_contributions(n_possible: int, asked: str | None, warnings: list[Notice]) -> int | None:
    """Return how many contributions a JSON answer holds: all `n_possible`, or else None.

    `asked` is the `contributions` option. If it is left out and there are too many, a notice is
    added to `warnings`.
    """
    if asked is None and n_possible > _MAX_DEFAULT_CONTRIBUTIONS:
        message = (
            f"The trees' contributions are {n_possible:,} values, so they are left out. "
            "Ask with contributions=trees, or silence this with contributions=none."
        )
        warnings.append(Notice("contributions_left_out", None, message))
        return None
    return None if asked == "none" else n_possible


def evaluation(
    loaded: LoadedModel, upload: Upload[EvaluateOptions], other: LoadedModel | None, limits: Limits
) -> dict[str, Any]:
    """Return a model's metrics on a labelled upload, and its comparison with `other` if given."""
    table = upload.labelled_table()
    for each in filter(None, (loaded, other)):
        _check_table_size(table, each.model, limits)
    result = evaluate(
        loaded.whole,
        table,
        other.whole if other else None,
        drop_missing_target=upload.options.drop_missing_target,
        by=upload.options.by,
        threshold=upload.options.threshold,
    )
    if other:
        result["against"] = {"model_id": other.id, **result["against"]}
    return {"model_id": loaded.id, **result}
