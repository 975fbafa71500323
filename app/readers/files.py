"""A spooled file as tables: chunk by chunk for scoring, or whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from app.readers.delimited import read_delimited
from app.readers.documents import read_lines
from app.readers.formats import Format
from app.readers.layout import no_rows
from app.readers.options import FileOptions
from app.readers.parquet import read_parquet
from app.readers.workbook import read_workbook
from gbdt_core.limits import Limits
from gbdt_core.table import Table
from gbdt_core.table.cells import Cells, as_list, is_number, shown
from gbdt_core.table.numbers import as_numbers
from gbdt_core.table.raw import fold


def read_chunks(
    path: Path, kind: Format, options: FileOptions, limits: Limits, whole: bool = False
) -> Iterator[Table]:
    """The chunks of a file that is not one JSON document. They share what they show of notation."""
    if kind == "csv":
        chunks = read_delimited(path, options, limits)
    elif kind == "jsonl":
        chunks = read_lines(path, options, limits, whole)
    elif kind == "parquet":
        chunks = read_parquet(path, limits)
    else:
        chunks = iter([read_workbook(path, options, limits)])
    n_rows, notation = 0, None
    for chunk in chunks:
        n_rows += chunk.n_rows
        limits.check_shape(n_rows, len(chunk.names) if whole else 0)
        if kind != "csv":
            check_cell_lengths(chunk, limits)
        chunk.notation = notation = notation or chunk.notation
        notation.given = options.notation
        yield chunk
    if not n_rows:
        raise no_rows()


def read_whole(
    path: Path,
    kind: Format,
    options: FileOptions,
    limits: Limits,
    text_columns: Iterable[str] | None = None,
) -> Table:
    """The file as one table.

    With `text_columns`, a CSV's other columns are held as numbers where they plainly are, which
    takes half the memory or less. The text is needed where the type is not left to inference.
    """
    if kind != "csv" or text_columns is None:
        return _joined(list(read_chunks(path, kind, options, limits, whole=True)))
    as_text = {fold(name) for name in text_columns}
    chunks: list[Table] = []
    numeric: set[int] = set()
    lost: set[int] = set()  # held as numbers until a later block showed that they are not
    pointed: set[int] = set()
    for chunk in read_chunks(path, kind, options, limits, whole=True):
        if not chunks and isinstance(chunk.cells[0], pl.Series):
            numeric = {p for p, name in enumerate(chunk.names) if fold(name) not in as_text}
        converted, proved = as_numbers({p: _series(chunk.cells[p]) for p in numeric}, pointed)
        lost |= numeric - set(converted) if chunks else set()
        numeric, pointed = set(converted), proved
        chunk.cells = [converted.get(p, cells) for p, cells in enumerate(chunk.cells)]
        chunks.append(chunk)
    if lost:
        for chunk, again in zip(chunks, read_delimited(path, options, limits), strict=True):
            chunk.cells = [
                (again if p in lost else chunk).cells[p] for p in range(len(chunk.cells))
            ]
    if pointed:
        chunks[0].notation.narrow("decimal", frozenset("."))
    return _joined(chunks)


def _joined(chunks: Sequence[Table]) -> Table:
    if len(chunks) == 1:
        return chunks[0]
    columns = [_column(parts) for parts in zip(*(chunk.cells for chunk in chunks), strict=True)]
    numbers = np.concatenate([chunk.row_numbers for chunk in chunks])
    return replace(chunks[0], n_rows=len(numbers), cells=columns, row_numbers=numbers)


def _column(parts: Sequence[Cells]) -> Cells:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if any(isinstance(part, pl.Series) for part in parts):
        return pl.concat(list(map(_series, parts)), rechunk=False)
    return list(chain.from_iterable(map(as_list, parts)))


def _series(cells: Cells) -> pl.Series:
    """A small block of a CSV file comes as lists of text."""
    if isinstance(cells, pl.Series):
        return cells
    return pl.Series([cell or None for cell in cells], dtype=pl.String)


def check_cell_lengths(table: Table, limits: Limits) -> None:
    for name, cells in zip(table.names, table.cells, strict=True):
        if isinstance(cells, pl.Series):
            is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
            lengths = (
                cells.cast(pl.String).str.len_chars().fill_null(0) if is_text else pl.Series([0])
            )
        elif isinstance(cells, np.ndarray) or not cells or is_number(cells[0]):
            lengths = pl.Series([0])  # a long text among numbers is refused as no number
        else:
            lengths = pl.Series([len(cell) if type(cell) is str else 0 for cell in cells])
        row = lengths.arg_max() or 0
        if max(lengths[row], len(name)) > limits.max_cell_length:
            what = f"Column {shown(name)}, row {table.row_number(row)} has too many characters"
            raise limits.refusal("max_cell_length", what, "Shorten it")
