"""The file formats that a table may come in: how each is recognised, and which reader reads it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import IO

import numpy as np
import polars as pl

from app.errors import Problem
from app.readers.csv import compact_chunks, read_csv, text_series
from app.readers.json import read_json_lines
from app.readers.layout import no_rows_error, without_extras
from app.readers.libsvm import SIGNATURE as LIBSVM_SIGNATURE
from app.readers.libsvm import read_libsvm
from app.readers.options import FileOptions
from app.readers.parquet import read_parquet
from app.readers.xlsx import read_xlsx
from gbdt_core.data import Table, TableOptions
from gbdt_core.data.table.cells import Cells, as_list, is_number, shown
from gbdt_core.data.table.raw import LazyColumns
from gbdt_core.errors import UnreadableError
from gbdt_core.limits import Limits

# A reader yields a file's rows in order, as one or more tables with the same columns.
Reader = Callable[[IO[bytes], FileOptions, Limits], Iterator[Table]]


@dataclass(frozen=True)
class Format:
    """A file format. To add one, write its reader and add an entry to FORMATS."""

    title: str  # as error messages name it
    read: Reader | None  # None for a JSON document, which holds options as well as a table
    suffixes: Sequence[str]
    media_types: Sequence[str]  # the first is the one that the OpenAPI document lists
    signature: bytes | None = None  # the first bytes of every file, if the format is binary
    read_whole: Reader | None = None  # replaces `read` when all rows are to be held at once
    has_layout: bool = False  # whether people add empty columns and a row of totals to it


FORMATS = {
    "csv": Format(
        "CSV, TSV",
        read_csv,
        [".csv", ".tsv"],
        ["text/csv", "text/tab-separated-values", "application/csv", "text/x-csv", "text/tsv"],
        has_layout=True,
    ),
    "json": Format("JSON", None, [".json"], ["application/json", "text/json"]),
    "jsonl": Format(
        "JSON Lines",
        read_json_lines,
        [".jsonl", ".ndjson"],
        [
            "application/x-ndjson",
            "application/ndjson",
            "application/jsonl",
            "application/x-jsonl",
            "application/jsonlines",
            "application/x-jsonlines",
            "text/jsonl",
        ],
        read_whole=partial(read_json_lines, whole=True),
    ),
    "parquet": Format(
        "Parquet",
        read_parquet,
        [".parquet"],
        ["application/vnd.apache.parquet", "application/parquet", "application/x-parquet"],
        signature=b"PAR1\x15",
    ),
    "xlsx": Format(
        "xlsx",
        read_xlsx,
        [".xlsx"],
        ["application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"],
        signature=b"PK\x03\x04",
        has_layout=True,
    ),
    "libsvm": Format(
        "LibSVM",
        read_libsvm,
        [".libsvm", ".svm", ".svmlight"],
        ["text/libsvm", "text/x-libsvm"],
        read_whole=partial(read_libsvm, whole=True),
    ),
}
FORMAT_OF_MEDIA_TYPE = {key: name for name, each in FORMATS.items() for key in each.media_types}
_FORMAT_OF_SUFFIX = {key: name for name, each in FORMATS.items() for key in each.suffixes}

# These name no format: `curl -d` sends the second, and Windows calls a CSV file the last.
GENERIC_MEDIA_TYPES = {
    "",
    "application/x-www-form-urlencoded",
    "application/octet-stream",
    "application/gzip",
    "application/x-gzip",
    "text/plain",
    "application/vnd.ms-excel",
}
_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*[\[{]")
_ONE_OBJECT_A_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
# Files that people send by mistake, with how each of them starts.
_UNSUPPORTED = {
    "An .xls workbook, or one with a password,": re.compile(rb"\xd0\xcf\x11\xe0"),
    "An image": re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL),
    "A PDF document": re.compile(rb"%PDF-"),
    "ARFF": re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|%[^\r\n]*+)*+@relation\s", re.IGNORECASE),
}


def identify(file: IO[bytes], media_type: str, filename: str = "") -> str:
    """Return a file's key in FORMATS.

    Its signature decides, or else its media type, or else its name, or else its first line.
    """
    file.seek(0)
    head = file.read(2**20)
    if not head.strip():
        raise empty_body_error()
    for name, each in FORMATS.items():
        if each.signature and head.startswith(each.signature):
            return name
    for what, start in _UNSUPPORTED.items():
        if start.match(head):
            raise unsupported_error(what)
    suffix = PurePosixPath(filename.lower().removesuffix(".gz")).suffix
    found = FORMAT_OF_MEDIA_TYPE.get(media_type) or _FORMAT_OF_SUFFIX.get(suffix)
    if found is None:
        found = "json" if _OPENS_AS_JSON.match(head) else "csv"
    if found == "csv" and LIBSVM_SIGNATURE.match(head):
        return "libsvm"
    return "jsonl" if found == "json" and _ONE_OBJECT_A_LINE.match(head) else found


def is_one_document(body: bytes) -> bool:
    """Return whether a body looks like one JSON document, and not like JSON Lines or CSV."""
    # The pattern is slow on one long line, which most bodies are.
    has_lines = body.find(b"\n", 0, -2) >= 0 or body.find(b"\r", 0, -2) >= 0
    return bool(_OPENS_AS_JSON.match(body)) and not (has_lines and _ONE_OBJECT_A_LINE.match(body))


def unsupported_error(what: str) -> Problem:
    """Return the error for a body in a format that is not read. `what` names that format."""
    return Problem(415, "unsupported_media_type", f"{what} is not supported. {_advice()}")


def empty_body_error() -> UnreadableError:
    """Return the error for a request that should hold a table and does not."""
    return UnreadableError("empty_body", f"There is no table in the request. {_advice()}")


def _advice() -> str:
    *others, last = (each.title for each in FORMATS.values())
    return f"Send {', '.join(others)} or {last}, as the body or as the form field file."


@dataclass(frozen=True)
class TableFile:
    """A table on disk, in any format but a JSON document. `format` is a key of FORMATS."""

    file: IO[bytes]
    format: str
    options: FileOptions
    limits: Limits

    def chunks(self, whole: bool = False) -> Iterator[Table]:
        """Yield the rows in order, in chunks. With `whole`, the caller will hold all at once."""
        read = (whole and FORMATS[self.format].read_whole) or FORMATS[self.format].read
        assert read is not None
        n_rows, notation = 0, None
        for chunk in read(self.file, self.options, self.limits):
            n_rows += chunk.n_rows
            is_held = whole and chunk.n_given is None  # or else columns are built only when needed
            self.limits.check_shape(n_rows, len(chunk.names) if is_held else 0)
            if self.format != "csv":  # its reader checks the lengths as it splits the lines
                check_cell_lengths(chunk, self.limits)
            chunk.notation = notation = notation or chunk.notation
            notation.given = self.options.notation
            chunk.missing_values = self.options.missing_values or ()
            yield chunk
        if not n_rows:
            raise no_rows_error()

    def whole(self) -> Table:
        """Return all rows as one table."""
        return _joined(list(self.chunks(whole=True)))

    def for_training(self, options: TableOptions | None) -> Table:
        """Return all rows, without the empty columns and the totals that people add to a file.

        `options` is None for a validation table, whose columns' types are not known yet.
        """
        if options is not None and options.time_in == "header" and self.options.header is None:
            with_header = self.options.model_copy(update={"header": True})  # dates are its names
            return replace(self, options=with_header).for_training(options)
        if self.format == "csv" and options is not None:
            declared = [*(options.types or ()), *(options.level_order or ())]
            text_columns = [*declared, options.group or ""]
            table = _joined(compact_chunks(partial(self.chunks, whole=True), text_columns))
        else:
            table = self.whole()
        return without_extras(table) if FORMATS[self.format].has_layout else table


def _joined(chunks: Sequence[Table]) -> Table:
    if len(chunks) == 1:
        return chunks[0]
    columns = [_column(parts) for parts in zip(*(chunk.cells for chunk in chunks), strict=True)]
    numbers = np.concatenate([chunk.row_numbers for chunk in chunks])
    return replace(chunks[0], n_rows=len(numbers), cells=columns, row_numbers=numbers)


def _column(parts: Sequence[Cells]) -> Cells:
    if any(isinstance(part, pl.Series) for part in parts):
        return pl.concat(list(map(text_series, parts)), rechunk=False)
    return list(chain.from_iterable(map(as_list, parts)))


def check_cell_lengths(table: Table, limits: Limits) -> None:
    """Refuse a table in which a cell or a column's name is longer than the limit."""
    if table.layout == "sparse":
        return
    positions: Iterable[int] = range(len(table.names))
    if table.records is not None and isinstance(table.cells, LazyColumns):
        # Only a column with a long text is worth building.
        most = limits.max_cell_length
        pairs = (pair for record in table.records for pair in record.items())
        long = {name for name, cell in pairs if type(cell) is str and len(cell) > most}
        positions = [p for p, name in enumerate(table.names) if name in long or len(name) > most]
    for position in positions:
        name = table.names[position]
        if isinstance(cells := table.column(position), pl.Series):
            is_text = isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)
            texts = cells.cast(pl.String) if is_text else pl.Series([""])
            lengths = texts.str.len_chars().fill_null(0)
        elif isinstance(cells, np.ndarray) or not cells or is_number(cells[0]):
            lengths = pl.Series([0])  # a long text among numbers is refused as no number
        else:
            lengths = pl.Series([len(cell) if type(cell) is str else 0 for cell in cells])
        row = lengths.arg_max() or 0
        if max(lengths[row], len(name)) > limits.max_cell_length:
            what = f"Column {shown(name)}, row {table.row_number(row)} has too many characters"
            raise limits.refusal("max_cell_length", what, "Shorten it")
