"""Write the chunks of an answer as one table: CSV, JSON Lines or Parquet."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl
import pyarrow.parquet as pq
from starlette.responses import Response, StreamingResponse

from app.readers.formats import FORMAT_OF_MEDIA_TYPE
from app.scoring.writers import WARNING_HEADER, text_budget
from gbdt_core.limits import Limits, TextBudget, excess_length

# A spreadsheet runs a cell that starts so, unless the sign is followed by nothing to work out.
_FORMULA = r"^(?:[\t\r]|\s*[-=+@\uFF1D\uFF0B\uFF0D\uFF20])"
_SIGNED_NUMBER = r"[0-9., \u00A0\u202F]*(?:[0-9][eE][-+]?[0-9]+|[0-9] ?[%\p{Sc}])?"
_PHONE_NUMBER = r"[-0-9(). ]*[0-9)] +[0-9(][-0-9(). ]*"  # No formula has numbers side by side.
_NO_FORMULA = rf"^\s*[-+](?:{_SIGNED_NUMBER}|{_PHONE_NUMBER})\s*$"


def table_response(
    media_type: str, frames: Iterable[pl.DataFrame], escape: bool, limits: Limits
) -> Response:
    """Write all chunks to a file and stream that, so that a bad last row is a plain refusal."""
    file = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115 (the stream closes it)
    format = FORMAT_OF_MEDIA_TYPE[media_type]
    headers = {}
    try:
        if format == "parquet":
            _write_parquet(frames, file)
        elif format == "jsonl":
            _write_json_lines(frames, file, text_budget(limits))
        elif n_escaped := _write_csv(frames, file, "," if "csv" in media_type else "\t", escape):
            headers[WARNING_HEADER] = (
                f"cells_escaped: An apostrophe stands before each of {n_escaped} cells that a "
                "spreadsheet would run as a formula. Set escape to false to leave them as they are."
            )
    except BaseException:
        file.close()
        raise
    headers["Content-Length"] = str(file.tell())
    return StreamingResponse(_pieces(file), headers=headers, media_type=media_type)


def _write_json_lines(frames: Iterable[pl.DataFrame], file: IO[bytes], budget: TextBudget) -> None:
    for frame in frames:
        budget.spend(frame.height * sum(map(excess_length, frame.columns)))
        file.write(frame.write_ndjson().encode())


def _write_csv(
    frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str, escape: bool
) -> int:
    """Write the chunks under one header, and return how many cells were escaped."""
    n_escaped = 0
    for i, frame in enumerate(frames):
        header = pl.Series(frame.columns).to_frame().transpose()
        parts = [header, frame] if i == 0 else [frame]
        for part in parts:
            columns = _numbered(part).get_columns()
            for at, cells in enumerate(columns if escape else ()):
                columns[at], n_cells = _escape_formulas(cells)
                n_escaped += n_cells
            text = pl.DataFrame(columns).write_csv(include_header=False, separator=separator)
            file.write(text.encode())
    return n_escaped


def _escape_formulas(cells: pl.Series) -> tuple[pl.Series, int]:
    """Put an apostrophe before text that a spreadsheet would run, and count those cells."""
    if not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
        return cells, 0
    cells = cells.cast(pl.String)
    runs = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NO_FORMULA)).fill_null(False)
    escaped = ("'" + cells).zip_with(runs, cells).alias(cells.name) if runs.any() else cells
    return escaped, int(runs.sum())


def _numbered(frame: pl.DataFrame) -> pl.DataFrame:
    """Name the columns by their positions, since Polars takes a name like "^a.*$" for a pattern."""
    return pl.DataFrame({str(at): column for at, column in enumerate(frame.get_columns())})


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the chunks as one file. They wait on disk until the types that suit all are known."""
    with tempfile.TemporaryFile() as waiting:
        sizes, empty = [], []
        for frame in frames:
            names = frame.columns
            numbered = _numbered(frame)
            sizes.append(waiting.write(numbered.write_ipc(None, compression="lz4").getvalue()))
            empty.append(numbered.clear())
        common = pl.concat(empty, how="vertical_relaxed")
        waiting.seek(0)
        with pq.ParquetWriter(file, common.to_arrow().rename_columns(names).schema) as writer:
            for size in sizes:
                chunk = pl.read_ipc(io.BytesIO(waiting.read(size))).cast(common.schema)
                writer.write_table(chunk.to_arrow().rename_columns(names))


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while piece := file.read(2**20):
            yield piece
