"""CSV and other delimited files, read as text cells. `gbdt_core.data` gives the cells their types.

The standard library's reader defines how lines split, and it knows their numbers. Polars is many
times faster but pads a short row silently, so it only takes blocks that are provably regular.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import IO

import numpy as np
import polars as pl

from app.readers.layout import SAMPLE_ROWS, Row, find_header, no_rows_error
from app.readers.options import FileOptions
from app.readers.quotes import with_quotes_escaped
from app.readers.text import (
    BLOCK_BYTES,
    count_byte,
    decoding,
    encoding_error,
    first_lines,
    read_blocks,
    size_of,
    skip_lines,
    with_line_feeds,
)
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Table
from gbdt_core.data.table.cells import Cells, listed
from gbdt_core.data.table.compact import Compactor
from gbdt_core.data.table.names import fold
from gbdt_core.data.table.raw import Notation
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

DELIMITERS = "\t,;|"
_HINT = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*(?:\r\n?|\n)', re.IGNORECASE)
_TAB_OUTSIDE_QUOTES = re.compile(r'("[^"]*")|\t')
_COMMA_OUTSIDE_NUMBER = re.compile(r"(?<![0-9]),|,(?![0-9])")
_SAMPLE_BYTES = 2**18
_SAMPLE_LINES = 10_000
_READ_AHEAD_POOL = ThreadPoolExecutor(thread_name_prefix="read-csv")
SMALL_BLOCK = 20_000  # bytes; Polars needs longer to start than this takes to split


def read_csv(file: IO[bytes], options: FileOptions, limits: Limits) -> Iterator[Table]:
    """Yield a table of text cells for each block of a delimited file."""
    chunks = _read_chunks(file, options, limits)
    return _read_ahead(chunks) if size_of(file) > BLOCK_BYTES else chunks


def compact_chunks(read: Callable[[], Iterator[Table]], text_columns: Iterable[str]) -> list[Table]:
    """Return a file's chunks with plain numbers and dates converted, which saves memory.

    `read` yields the chunks from the start. The columns in `text_columns` stay text.
    """
    as_text = {fold(name) for name in text_columns}
    chunks: list[Table] = []
    compactor = Compactor()
    for chunk in read():
        if not chunks and isinstance(chunk.cells[0], pl.Series):
            convertible = [p for p, name in enumerate(chunk.names) if fold(name) not in as_text]
            compactor.choose({p: text_series(chunk.cells[p]) for p in convertible})
        converted = compactor.convert({p: text_series(chunk.cells[p]) for p in compactor.plain})
        chunk.cells = [converted.get(p, cells) for p, cells in enumerate(chunk.cells)]
        chunks.append(chunk)
    # If a later block showed that a column is not plain after all, its text is read again.
    converted_at_first = {p for p, cells in enumerate(chunks[0].cells) if _is_typed(cells)}
    if not_plain := converted_at_first - set(converted):
        for chunk, text in zip(chunks, read(), strict=True):
            chunk.cells = [
                text.cells[p] if p in not_plain else cells for p, cells in enumerate(chunk.cells)
            ]
    if compactor.pointed & set(converted):
        chunks[0].notation.narrow("decimal", frozenset("."))
    return chunks


def _is_typed(cells: Cells) -> bool:
    return isinstance(cells, pl.Series) and cells.dtype != pl.String


def _read_ahead(chunks: Iterator[Table]) -> Iterator[Table]:
    """Split the next block in another thread while the caller works on this one."""
    coming = _READ_AHEAD_POOL.submit(next, chunks, None)
    while (chunk := coming.result()) is not None:
        coming = _READ_AHEAD_POOL.submit(next, chunks, None)
        yield chunk


def _read_chunks(file: IO[bytes], options: FileOptions, limits: Limits) -> Iterator[Table]:
    csv.field_size_limit(limits.max_cell_length)
    blocks = read_blocks(file, options.encoding, limits)
    delimiter = options.delimiter
    n_skipped = options.skip_rows or 0
    block = _head(blocks, n_skipped)
    line = n_skipped + 1  # the number of the block's first line
    if hint := _HINT.match(block):  # a line such as "sep=;"
        delimiter = delimiter or hint[1].decode()
        block = block[hint.end() :]
        line += 1
    with decoding(options.encoding):
        head = first_lines(block, _SAMPLE_LINES)
        if head and "\0" in head[0]:  # UTF-16 without its mark passes for UTF-8, but is no table
            raise encoding_error(options.encoding)
        if len(head) < 2 and not options.expects_no_header:
            raise no_rows_error()
        delimiter = delimiter or _find_delimiter(head, options)
        sample = _first_rows(head, delimiter, line)
        limits.check_shape(0, max((len(cells) for _, cells in sample), default=0))
        header = find_header(sample, options)
        start = next((number for number, _ in sample if number > header.line), None)
        if start is None:
            raise no_rows_error()
        body = chain([skip_lines(block, start - line)[0]], blocks)
        notation = Notation(point_is_usual=delimiter != ";")
        for cells, numbers in _Splitter(body, start, delimiter, len(header.names), limits):
            yield replace(header.table(cells, numbers), is_text=True, notation=notation)


def _head(blocks: Iterator[bytes], n_skipped: int) -> bytes:
    """Return the first lines after those skipped, enough of them to show the layout."""
    head = b""
    for block in blocks:
        rest, n_lines = skip_lines(block, n_skipped)
        head += rest
        n_skipped -= n_lines
        if len(head) > _SAMPLE_BYTES and skip_lines(head, 2)[1] == 2:
            break
    return head


def _find_delimiter(head: list[str], options: FileOptions) -> str:
    """Return the delimiter that splits the most lines into the same number of cells."""
    scores = {}
    text = "".join(head)
    for mark in DELIMITERS:
        if mark in text:
            widths = Counter(len(cells) for _, cells in _first_rows(head, mark, 1))
            width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
            if width > 1:
                scores[mark] = count
    best = [mark for mark in scores if scores[mark] == max(scores.values())]
    if best in ([], [","]) and _is_lined_up(head, options):
        return " "
    if len(best) > 1 and best[0] != "\t":
        message = (
            f"The lines split evenly at each of {listed(best)}. Set delimiter to the right one."
        )
        raise GBDTError("ambiguous_delimiter", message)
    return best[0] if best else ","


def _is_lined_up(head: list[str], options: FileOptions) -> bool:
    """Say whether blanks divide the columns. Commas may then stand only inside numbers."""
    lines = [line for line in head[:SAMPLE_ROWS] if line.strip() and not line.startswith("#")]
    if not lines or options.is_trained_header(lines[:1]):  # one column, with a blank in its name
        return False
    if any(map(_COMMA_OUTSIDE_NUMBER.search, lines)) or all("," in line for line in lines):
        return False
    widths = [len(cells) for _, cells in _first_rows(lines, " ", 1)]
    return widths[-1] > 1 and widths.count(widths[-1]) > 0.8 * len(widths)


def _first_rows(head: list[str], delimiter: str, line: int) -> list[Row]:
    """Split enough of the lines in `head` to show the layout. The first has the number `line`."""
    rows: list[Row] = []
    n_cells, after = 0, line
    try:
        for start, after, cells in _records(head, delimiter, line, strict=False):  # noqa: B007
            if cells:
                rows.append((start, cells))
            n_cells += len(cells)
            if len(rows) == SAMPLE_ROWS or (len(rows) > 5 and n_cells > _SAMPLE_BYTES):
                break
    except csv.Error:
        rows.append((after, [""]))  # the strict split that follows will say what is wrong
    return rows


def _lines_of(block: bytes) -> Iterator[str]:
    return map(bytes.decode, block.splitlines(keepends=True))


def _records(
    lines: Iterable[str], delimiter: str, first: int, strict: bool
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each record's first line number, the next one, and its cells (none if it is blank)."""
    padding = re.compile(rf'(?<!")" +(?={re.escape(delimiter)}|\r|$)')
    blanks = " \t\r\n\x1a".replace(delimiter, "")
    latest = ""
    if delimiter == "\t":
        lines = with_quotes_escaped(lines)

    def feed() -> Iterator[str]:
        nonlocal latest
        for latest in lines:
            if delimiter == " ":  # any run of blanks, and none at the end of the line
                spaced = _TAB_OUTSIDE_QUOTES.sub(lambda found: found[1] or " ", latest)
                latest = spaced if spaced.count('"') % 2 else spaced.rstrip() + "\n"
            elif '" ' in latest:
                latest = padding.sub('"', latest)
            yield latest

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = first
    for cells in reader:
        is_blank = len(cells) < 2 and not latest.strip(blanks)
        yield start, first + reader.line_num, [] if is_blank else cells
        start = first + reader.line_num


class _Splitter:
    """Iterates over each block's columns, and the line number that each of its rows starts on."""

    def __init__(
        self, blocks: Iterator[bytes], line: int, delimiter: str, width: int, limits: Limits
    ) -> None:
        self.blocks = blocks
        self.line = line  # the next one to be read
        self.delimiter = delimiter
        self.width = width
        self.limits = limits

    def __iter__(self) -> Iterator[tuple[Sequence[Cells], Ints]]:
        for block in self.blocks:
            if len(block) > SMALL_BLOCK and (frame := self._split_with_polars(block)) is not None:
                self.line += frame.height
                yield frame.get_columns(), np.arange(self.line - frame.height, self.line)
                continue
            numbers, rows = self._split_row_by_row(block)
            flat = list(chain.from_iterable(rows))
            columns: list[Cells] = [flat[p :: self.width] for p in range(self.width)]
            if rows:
                is_small = len(block) <= SMALL_BLOCK
                yield columns if is_small else list(map(text_series, columns)), np.array(numbers)

    def _split_with_polars(self, block: bytes) -> pl.DataFrame | None:
        """Return the block as a frame, or None unless each line is one row of the right width."""
        block = with_line_feeds(block)  # a line end inside a cell would fail the checks below
        if self.width == 1 or self.delimiter == " " or self._has_odd_quotes(block):
            return None
        schema = {str(position): pl.String for position in range(self.width)}
        try:
            frame = pl.read_csv(block, has_header=False, separator=self.delimiter, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        if (
            frame.height != len(ends)
            or np.diff(ends, prepend=0).max() > self.limits.max_cell_length
        ):
            return None
        # Polars refuses a long row. A short one would end in a null, and lack a delimiter.
        if frame.to_series(-1).has_nulls():
            n_marks = count_byte(block, self.delimiter.encode())
            if b'"' in block:
                inside = pl.all().str.count_matches(self.delimiter, literal=True).sum()
                n_marks -= sum(frame.select(inside).row(0))
            if n_marks != frame.height * (self.width - 1):
                return None
        return frame

    def _has_odd_quotes(self, block: bytes) -> bool:
        """Return whether some quote neither opens nor closes a cell, nor doubles another."""
        if b'"' not in block:
            return False
        codes = np.frombuffer(block, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        expected = [ord(self.delimiter), ord("\n"), ord('"')]
        return bool(len(quotes) % 2 or not np.isin(outside, expected).all())

    def _split_row_by_row(self, block: bytes) -> tuple[list[int], list[list[str]]]:
        end = self.line + with_line_feeds(block).count(b"\n")

        def lines() -> Iterator[str]:
            nonlocal end
            yield from _lines_of(block)
            for more in self.blocks:  # a quoted cell runs on past the block's last line
                end += with_line_feeds(more).count(b"\n")
                yield from _lines_of(more)

        numbers, rows = [], []
        try:
            for start, after, cells in _records(lines(), self.delimiter, self.line, strict=True):
                if cells:
                    numbers.append(start)
                    rows.append(cells if len(cells) == self.width else self._blank_or_refuse(cells))
                self.line = after
                if after == end:
                    break
        except csv.Error as error:
            raise self._refusal(error) from None
        return numbers, rows

    def _blank_or_refuse(self, cells: list[str]) -> list[str]:
        if any(cell.strip() for cell in cells):
            raise GBDTError(
                "ragged_row",
                f"Line {self.line} has {len(cells):,} cells, but the header has {self.width:,}: it "
                f"starts {listed(cells, 3)}. Give every line a cell for each column, and put "
                f"quotes around a cell that holds {self.delimiter!r}. If the file is split in the "
                "wrong places, set delimiter or skip_rows.",
                row=self.line,
            )
        return [""] * self.width

    def _refusal(self, error: csv.Error) -> GBDTError:
        if "field limit" in str(error):
            what = f"A cell on line {self.line} has too many characters"
            return self.limits.refusal("max_cell_length", what, "Shorten it or close its quote")
        message = (
            f"Line {self.line} has a quote that does not close at the end of its cell. Close it, "
            'and write a quote inside a quoted cell as "".'
        )
        return GBDTError("broken_quote", message, row=self.line)


def text_series(cells: Cells) -> pl.Series:
    """Return text cells as a Polars series, in which an empty cell is null."""
    if isinstance(cells, pl.Series):
        return cells
    return pl.Series([cell or None for cell in cells], dtype=pl.String)
