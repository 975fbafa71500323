"""Splitting delimited lines into text cells.

The standard library's reader defines how lines split, and it knows their numbers. Polars is many
times faster but pads a short row silently, so it only takes blocks that are provably regular.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from app.readers.text import count
from gbdt_core.compute.arrays import Ints
from gbdt_core.data.cells import Cells, listed
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

SMALL_BLOCK = 20_000  # bytes; Polars needs longer to start than this takes to split


def lines_of(block: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(block))


def records(
    lines: Iterable[str], delimiter: str, first: int, strict: bool
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, the line after it, and its cells: none if it is a blank line."""
    padding = re.compile(rf'(?<!")" +(?={re.escape(delimiter)}|$)')
    blanks = " \t\n\x1a".replace(delimiter, "")
    latest = ""

    def feed() -> Iterator[str]:
        nonlocal latest
        for latest in lines:
            yield padding.sub('"', latest) if '" ' in latest and delimiter != " " else latest

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = first
    for cells in reader:
        is_blank = len(cells) < 2 and not latest.strip(blanks)
        yield start, first + reader.line_num, [] if is_blank else cells
        start = first + reader.line_num


class Splitter:
    """Gives each block's columns, and the line that each of its rows starts on."""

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
            if len(block) > SMALL_BLOCK and (frame := self._regular(block)) is not None:
                self.line += frame.height
                yield frame.get_columns(), np.arange(self.line - frame.height, self.line)
                continue
            numbers, rows = self._row_by_row(block)
            flat = list(chain.from_iterable(rows))
            columns: list[Cells] = [flat[p :: self.width] for p in range(self.width)]
            if rows:
                is_small = len(block) <= SMALL_BLOCK
                yield columns if is_small else list(map(text_series, columns)), np.array(numbers)

    def _regular(self, block: bytes) -> pl.DataFrame | None:
        """The block, if each of its lines is one row with the right number of cells."""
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
            n_marks = count(block, self.delimiter.encode())
            if b'"' in block:
                inside = pl.all().str.count_matches(self.delimiter, literal=True).sum()
                n_marks -= sum(frame.select(inside).row(0))
            if n_marks != frame.height * (self.width - 1):
                return None
        return frame

    def _has_odd_quotes(self, block: bytes) -> bool:
        """Whether a quote fails to open or close a cell, or to double another."""
        if b'"' not in block:
            return False
        codes = np.frombuffer(block, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        expected = [ord(self.delimiter), ord("\n"), ord('"')]
        return bool(len(quotes) % 2 or not np.isin(outside, expected).all())

    def _row_by_row(self, block: bytes) -> tuple[list[int], list[list[str]]]:
        end = self.line + block.count(b"\n")

        def lines() -> Iterator[str]:
            nonlocal end
            yield from lines_of(block)
            for more in self.blocks:  # a quoted cell runs on past the block's last line
                end += more.count(b"\n")
                yield from lines_of(more)

        numbers, rows = [], []
        try:
            for start, after, cells in records(lines(), self.delimiter, self.line, strict=True):
                if cells:
                    numbers.append(start)
                    rows.append(cells if len(cells) == self.width else self._ragged(cells))
                self.line = after
                if after == end:
                    break
        except csv.Error as error:
            raise self._refusal(error) from None
        return numbers, rows

    def _ragged(self, cells: list[str]) -> list[str]:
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
    if isinstance(cells, pl.Series):
        return cells
    return pl.Series([cell or None for cell in cells], dtype=pl.String)
