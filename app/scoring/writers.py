"""The parts that answers share: JSON straight from arrays, and the chunks of a table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import orjson
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from app.cache import LoadedModel
from app.readers.formats import FORMAT_OF_MEDIA_TYPE, FORMATS
from app.scoring.accept import preferred
from gbdt_core.data import Encoded, Table
from gbdt_core.data.table.cells import Cells, as_list, json_value, shown, text_of
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits, TextBudget, excess_length
from gbdt_core.model import Prediction

WARNING_HEADER = "X-Warning"  # for an answer that has no room for a warning of its own
_OFFERED = tuple(
    media_type
    for format in ("json", "csv", "jsonl", "parquet")
    for media_type in FORMATS[format].media_types
)
_CHUNK_VALUES = 4_000_000  # in each chunk of an answer that is a table
_PIECE_VALUES = 2**20  # in each piece of a streamed JSON answer


class AnswerOptions(BaseModel):
    """The options of every route that answers row by row."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    keep: Annotated[list[str], Field(fail_fast=True)] | None = Field(
        None, description="Input columns to copy to the answer."
    )
    escape: bool = Field(
        True, description="In CSV, put an apostrophe before text that a spreadsheet would run."
    )


def to_json(content: Any) -> bytes:
    """Return strict JSON for values, dataclasses and arrays. NaN and infinity become null."""
    return orjson.dumps(content, _listed, orjson.OPT_SERIALIZE_NUMPY)


def _listed(array: np.ndarray[Any, Any]) -> object:
    """Convert an array for orjson, which itself takes only numbers that lie in C order."""
    return array.tolist() if array.dtype.hasobject or array.flags.c_contiguous else array.copy()


class JsonResponse(Response):
    """An answer written by `to_json`, for arrays that are too large to pass through pydantic."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        """Return the body for `content`."""
        return to_json(content)


def json_response(answer: dict[str, Any], n_values: int) -> Response:
    """Return an answer as JSON. Its arrays [row, ...] hold about `n_values` in all.

    Huge arrays are streamed piece by piece, so that their text neither fills the memory nor holds
    the interpreter's lock for long. One piece is sent as a plain answer, which is quicker.
    """
    if n_values <= _PIECE_VALUES:
        return JsonResponse(answer)
    return StreamingResponse(_json_pieces(answer), media_type=JsonResponse.media_type)


def _json_pieces(answer: dict[str, Any]) -> Iterator[bytes]:
    arrays = {
        key: each for key, each in answer.items() if isinstance(each, np.ndarray) and each.size
    }
    yield to_json({key: each for key, each in answer.items() if key not in arrays})[:-1]
    for key, values in arrays.items():
        step = _PIECE_VALUES * len(values) // values.size + 1
        for start in range(0, len(values), step):
            opening = b"," if start else b",%s:[" % to_json(key)
            yield b"".join([opening, memoryview(to_json(values[start : start + step]))[1:-1]])
        yield b"]"
    yield b"}"


def table_media_type(request: Request) -> str | None:
    """Return the media type of the table that the Accept header prefers, or None for JSON."""
    best = preferred(dict(request.scope["headers"]).get(b"accept", b"").decode("latin-1"), _OFFERED)
    return None if FORMAT_OF_MEDIA_TYPE[best] == "json" else best


def warning_header(notice: Notice) -> str:
    """Return a warning as the value of a header, in which all but printable ASCII is escaped."""
    return f"{notice.code}: {ascii(notice.message[:500])[1:-1]}"


def text_budget(limits: Limits) -> TextBudget:
    """Return the budget for the long names and labels that an answer repeats from row to row."""
    return TextBudget(limits, "Send fewer rows at a time")


def answer_frame(
    table: Table,
    rows: Encoded,
    columns: Mapping[str, Any],
    keep: Sequence[str] | None,
    budget: TextBudget,
) -> pl.DataFrame:
    """Return one chunk of an answer: the kept columns, then `columns`, then the warnings."""
    kept = _kept(table, keep or ())
    if clashes := [name for name in kept if name in columns or name == "warnings"]:
        message = f"keep names {shown(clashes[0])}, which the answer has too. Rename that column."
        raise GBDTError("invalid_option", message, clashes[0])
    budget.spend(sum(map(_excess_in, columns.values())))
    budget.spend(sum(len(at) * excess_length(notice.column) for notice, at in rows.flagged))
    frame = {name: _series(cells) for name, cells in (kept | dict(columns)).items()}
    return pl.DataFrame(frame | {"warnings": _row_warnings(rows)})


def _excess_in(cells: Any) -> int:
    """Return the `excess_length` of all the labels or names in a column of an answer."""
    if not (isinstance(cells, np.ndarray) and cells.dtype == object):
        return 0
    return sum(excess_length(cell) * n for cell, n in Counter(cells.ravel().tolist()).items())


def _kept(table: Table, keep: Sequence[str]) -> dict[str, Cells]:
    names = list(dict.fromkeys(keep))
    if names and table.is_flat:
        message = "keep needs rows or named columns. Send the flat X as a list of rows."
        raise GBDTError("invalid_option", message)
    positions = table.require(names, "named by keep")
    return {name: table.column(position) for name, position in zip(names, positions, strict=True)}


def _series(cells: Cells) -> pl.Series:
    if isinstance(cells, pl.Series) or (isinstance(cells, np.ndarray) and cells.dtype != object):
        return pl.Series(cells)
    values = cells.tolist() if isinstance(cells, np.ndarray) else cells
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {str}:
        values = list(map(json_value, values))
        kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if len(kinds) > 1:
        values = [cell if cell is None or type(cell) is str else text_of(cell) for cell in values]
    return pl.Series(values)


def plain_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    """Return named columns as one chunk of an answer."""
    return pl.DataFrame({name: _series(cells) for name, cells in columns.items()})


def _row_warnings(rows: Encoded) -> pl.Series:
    texts = pl.repeat(None, len(rows.values), dtype=pl.String, eager=True)
    for notice, at in rows.flagged:
        label = f"{notice.code}: {notice.column}"
        texts = texts.scatter(at, (texts.gather(at) + f"; {label}").fill_null(label))
    return texts


def common_fields(
    loaded: LoadedModel,
    table: Table,
    rows: Encoded,
    result: Prediction,
    keep: list[str] | None,
    limits: Limits,
) -> dict[str, Any]:
    """Return the fields that the JSON answers of `predict` and `explain` share."""
    answer: dict[str, Any] = {"model_id": loaded.id, **result.fields, "warnings": rows.warnings}
    answer |= result.objective.table_fields(table, result.raw)
    if loaded.has_long_labels:
        text_budget(limits).spend(_excess_in(answer["predictions"]))
    if rows.offset is not None:
        answer["offsets"] = rows.offset
    if keep:
        table.check_size(limits, len(keep))
        kept = _kept(table, keep)
        answer["kept"] = {
            name: list(map(json_value, as_list(cells))) for name, cells in kept.items()
        }
    return answer


def chunk_rows(n_values: int, loaded: LoadedModel, options: AnswerOptions) -> int:
    """Return how many rows make a chunk, if each has so many values beside its own cells."""
    n_cells = len(loaded.model.schema.columns) + len(options.keep or ())
    return rows_per_chunk(max(n_values, n_cells // 4))


def rows_per_chunk(n_values: int) -> int:
    """Return how many rows of so many values each make a chunk."""
    return max(1, _CHUNK_VALUES // max(n_values, 1))


def check_answer_size(n_values: int, limits: Limits) -> None:
    """Refuse to write a JSON answer of more values than the limit allows."""
    if n_values > limits.max_json_values:
        what = f"The answer would hold {n_values:,} values"
        raise limits.refusal("max_json_values", what, "Ask for a table with 'Accept: text/csv'")
