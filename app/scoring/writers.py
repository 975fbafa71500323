"""Writers of answers: JSON straight from arrays, or a table as CSV, JSON Lines or Parquet."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
import orjson
import polars as pl
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from app.readers.formats import FORMAT_OF_MEDIA_TYPE
from app.scoring.cache import LoadedModel
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded, Table
from gbdt_core.data.cells import Cells, as_list, json_value, shown, text_of
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.model import Prediction

_WRITTEN_FORMATS = ("json", "csv", "jsonl", "parquet")
# A spreadsheet runs a cell that starts so, unless it is just a signed number.
_FORMULA = r"^(?:[\t\r]|\s*[-=+@\uFF1D\uFF0B\uFF0D\uFF20])"
_SIGNED_NUMBER = r"^\s*[-+][0-9.,]*[0-9](?:[eE][-+]?[0-9]+)?\s*$"
CHUNK_VALUES = 4_000_000  # in each chunk of an answer that is a table
_PIECE_VALUES = 2**20  # in each piece of a streamed JSON answer
Keep = Annotated[list[str] | None, Field(description="Input columns to copy to the answer.")]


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


def json_with_array(answer: dict[str, Any], key: str, values: Floats) -> Response:
    """Return `answer` as JSON, with the array `values` [row, ...] under its last key, `key`.

    A huge array is streamed piece by piece, so that its text neither fills the memory nor holds
    the interpreter's lock for long. One piece is sent as a plain answer, which is quicker.
    """

    def pieces() -> Iterator[bytes]:
        yield to_json(answer | {key: []}).removesuffix(b"]}")
        step = _PIECE_VALUES // values[0].size + 1
        for start in range(0, len(values), step):
            ending = b"," if start + step < len(values) else b"]}"
            yield b"".join([memoryview(to_json(values[start : start + step]))[1:-1], ending])

    if values.size <= _PIECE_VALUES:
        return JsonResponse(answer | {key: values})
    return StreamingResponse(pieces(), media_type=JsonResponse.media_type)


def table_media_type(request: Request) -> str | None:
    """Return the media type of the table that the Accept header prefers, or None for JSON."""
    return _preferred(dict(request.scope["headers"]).get(b"accept", b""))


@lru_cache(maxsize=64)
def _preferred(accept: bytes) -> str | None:
    best, best_quality = None, 0.0
    for entry in accept.decode("latin-1").lower().replace(" ", "").split(","):
        media_type, _, quality = entry.partition(";q=")
        media_type = media_type.partition(";")[0]
        weight = float(quality) if quality.replace(".", "", 1).isdecimal() else 1.0
        if FORMAT_OF_MEDIA_TYPE.get(media_type) in _WRITTEN_FORMATS and weight > best_quality:
            best, best_quality = media_type, weight
    return None if best is None or FORMAT_OF_MEDIA_TYPE[best] == "json" else best


def answer_frame(
    table: Table, rows: Encoded, columns: Mapping[str, Any], keep: Sequence[str] | None
) -> pl.DataFrame:
    """Return one chunk of an answer: the kept columns, then `columns`, then the warnings."""
    kept = _kept(table, keep or ())
    if clashes := [name for name in kept if name in columns or name == "warnings"]:
        message = f"keep names {shown(clashes[0])}, which the answer has too. Rename that column."
        raise GBDTError("invalid_option", message, clashes[0])
    frame = {name: _series(cells) for name, cells in (kept | dict(columns)).items()}
    return pl.DataFrame(frame | {"warnings": _row_warnings(rows)})


def table_response(media_type: str, frames: Iterable[pl.DataFrame]) -> Response:
    """Write all chunks to a file and stream that, so that a bad last row is a plain refusal."""
    file = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115 (the stream closes it)
    try:
        if FORMAT_OF_MEDIA_TYPE[media_type] == "parquet":
            _write_parquet(frames, file)
        else:
            for i, frame in enumerate(frames):
                file.write(_as_text(frame, media_type, is_first=i == 0).encode())
    except BaseException:
        file.close()
        raise
    headers = {"Content-Length": str(file.tell())}
    return StreamingResponse(_pieces(file), headers=headers, media_type=media_type)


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


def _row_warnings(rows: Encoded) -> pl.Series:
    texts = pl.repeat(None, len(rows.values), dtype=pl.String, eager=True)
    for notice, at in rows.flagged:
        label = f"{notice.code}: {notice.column}"
        texts = texts.scatter(at, (texts.gather(at) + f"; {label}").fill_null(label))
    return texts


def _as_text(frame: pl.DataFrame, media_type: str, is_first: bool) -> str:
    if FORMAT_OF_MEDIA_TYPE[media_type] == "jsonl":
        return frame.write_ndjson()
    separator = "," if "csv" in media_type else "\t"
    safe = pl.DataFrame(
        {str(at): _escape_formulas(column) for at, column in enumerate(frame.get_columns())}
    )
    text = safe.write_csv(include_header=False, separator=separator)
    if not is_first:
        return text
    header = _escape_formulas(pl.Series(frame.columns)).to_frame().transpose()
    return header.write_csv(include_header=False, separator=separator) + text


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    runs = (cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(runs, cells) if runs.any() else cells


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the chunks as one file. Polars cannot append to Parquet, so they are joined on disk."""
    with tempfile.TemporaryDirectory(prefix="gbdt-") as folder:
        parts = []
        for i, frame in enumerate(frames):
            frame.write_ipc(Path(folder, str(i)), compression="lz4")
            parts.append(pl.scan_ipc(Path(folder, str(i)), glob=False))
        pl.concat(parts, how="vertical_relaxed").sink_parquet(Path(folder, "answer"))
        with Path(folder, "answer").open("rb") as answer:
            shutil.copyfileobj(answer, file)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while piece := file.read(2**20):
            yield piece


def common_fields(
    loaded: LoadedModel, table: Table, rows: Encoded, result: Prediction, keep: list[str] | None
) -> dict[str, Any]:
    """Return the fields that the JSON answers of `predict` and `explain` share."""
    answer: dict[str, Any] = {"model_id": loaded.id, **result.fields, "warnings": rows.warnings}
    if rows.offset is not None:
        answer["offsets"] = rows.offset
    if keep:
        kept = _kept(table, keep)
        answer["kept"] = {
            name: list(map(json_value, as_list(cells))) for name, cells in kept.items()
        }
    return answer


def check_answer_size(n_values: int, limits: Limits) -> None:
    """Refuse to write a JSON answer of more values than the limit allows."""
    if n_values > limits.max_json_values:
        what = f"The answer would hold {n_values:,} values"
        raise limits.refusal("max_json_values", what, "Ask for a table with 'Accept: text/csv'")
