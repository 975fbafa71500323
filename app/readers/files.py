"""A spooled file as tables: chunk by chunk for scoring, or whole."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from app.readers.delimited import read_delimited
from app.readers.file_options import FileOptions
from app.readers.formats import Format
from app.readers.layout import no_rows
from app.readers.lines import read_lines
from app.readers.parquet import read_parquet
from app.readers.splitting import text_series
from app.readers.text import BLOCK_BYTES
from app.readers.tidying import tidied
from app.readers.workbook import read_workbook
from gbdt_core.data import Table, TableOptions
from gbdt_core.data.cells import Cells, as_list, is_number, shown
from gbdt_core.data.compact import Compactor
from gbdt_core.data.table import fold
from gbdt_core.limits import Limits


@dataclass(frozen=True)
class SpooledFile:
    """A file in any format but one JSON document."""

    path: Path
    kind: Format
    options: FileOptions
    limits: Limits

    def chunks(self, whole: bool = False) -> Iterator[Table]:
        """The file in order. With `whole`, all of it is going to be held at once."""
        n_rows, notation = 0, None
        for chunk in self._read(whole):
            n_rows += chunk.n_rows
            self.limits.check_shape(n_rows, len(chunk.names) if whole else 0)
            if self.kind != "csv":
                check_cell_lengths(chunk, self.limits)
            chunk.notation = notation = notation or chunk.notation
            notation.given = self.options.notation
            yield chunk
        if not n_rows:
            raise no_rows()

    def whole(self) -> Table:
        return _joined(list(self.chunks(whole=True)))

    def for_training(self, options: TableOptions | None) -> Table:
        """Without `options`, as a validation table, whose types are not known yet."""
        if self.kind == "csv" and options is not None:
            return tidied(self._compact([*(options.types or ()), options.group or ""]))
        return tidied(self.whole()) if self.kind in ("csv", "xlsx") else self.whole()

    def _read(self, whole: bool) -> Iterable[Table]:
        if self.kind == "csv":
            chunks = read_delimited(self.path, self.options, self.limits)
            return _read_ahead(chunks) if self.path.stat().st_size > BLOCK_BYTES else chunks
        if self.kind == "jsonl":
            return read_lines(self.path, self.options, self.limits, whole)
        if self.kind == "parquet":
            return read_parquet(self.path, self.limits)
        return [read_workbook(self.path, self.options, self.limits)]

    def _compact(self, text_columns: Iterable[str]) -> Table:
        """A CSV file with its plain numbers and dates held as such, to save memory."""
        as_text = {fold(name) for name in text_columns}
        chunks: list[Table] = []
        compactor = Compactor()
        for chunk in self.chunks(whole=True):
            if not chunks and isinstance(chunk.cells[0], pl.Series):
                free = [p for p, name in enumerate(chunk.names) if fold(name) not in as_text]
                compactor.choose({p: text_series(chunk.cells[p]) for p in free})
            converted = compactor.convert({p: text_series(chunk.cells[p]) for p in compactor.plain})
            chunk.cells = [converted.get(p, cells) for p, cells in enumerate(chunk.cells)]
            chunks.append(chunk)
        lost = {p for p, cells in enumerate(chunks[0].cells) if _is_typed(cells)} - set(converted)
        if lost:  # a later block showed that they are not plain after all
            for chunk, again in zip(chunks, self.chunks(), strict=True):
                chunk.cells = [
                    again.cells[p] if p in lost else c for p, c in enumerate(chunk.cells)
                ]
        if compactor.pointed & set(converted):
            chunks[0].notation.narrow("decimal", frozenset("."))
        return _joined(chunks)


def _is_typed(cells: Cells) -> bool:
    return isinstance(cells, pl.Series) and cells.dtype != pl.String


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


def _read_ahead(chunks: Iterator[Table]) -> Iterator[Table]:
    """Split the next block while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield chunk


def check_cell_lengths(table: Table, limits: Limits) -> None:
    for position, name in enumerate(table.names):
        if isinstance(cells := table.column(position), pl.Series):
            is_text = isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)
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
