"""CSV and its kin, as text cells. `gbdt_core.table` gives them their types.

The standard library's reader defines how lines split, and it knows their numbers. Polars is many
times faster but pads a short row silently, so it only takes blocks that are provably regular.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from app.readers.layout import SAMPLE_ROWS, Row, find_header, no_rows
from app.readers.options import FileOptions
from app.readers.text import Lines, open_lines, undecodable
from gbdt_core.arrays import Ints
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.table import Table
from gbdt_core.table.cells import Cells, listed
from gbdt_core.table.raw import Notation

DELIMITERS = "\t,;|"
_HINT = re.compile(r'"?sep=(.)"?[,;\t|]*\n', re.IGNORECASE)
_SMALL_BLOCK = 20_000  # characters; Polars needs longer to start than this takes to split


def read_delimited(path: Path, options: FileOptions, limits: Limits) -> Iterator[Table]:
    """A table for each block of the file."""
    csv.field_size_limit(limits.max_cell_length)
    with open_lines(path, options.encoding, limits) as lines:
        for _ in range(options.skip_rows or 0):
            lines.line()
        block, line, delimiter = lines.block(), 1 + (options.skip_rows or 0), options.delimiter
        if hint := _HINT.match(block):
            block, line = block[hint.end() :], line + 1
            delimiter = delimiter or (hint[1] if hint[1] in DELIMITERS else None)
        delimiter, sample = _sample(block, line, delimiter, options, limits)
        header = find_header(sample, is_first=options.skip_rows is not None)
        limits.check_shape(0, len(header.names))
        start = next((number for number, _ in sample if number > header.line), None)
        if start is None:
            raise no_rows()
        block, line = block.split("\n", start - line)[-1], start
        notation = Notation(point_is_usual=delimiter != ";")
        splitter = _Splitter(delimiter, len(header.names), lines, limits)
        while block:
            numbers, cells, line = splitter.split(block, line)
            if len(numbers):
                yield Table(
                    header.names,
                    len(numbers),
                    cells,
                    row_numbers=numbers,
                    is_text=True,
                    notation=notation,
                    warnings=header.warnings,
                )
            block = lines.block()


def _sample(
    block: str, line: int, delimiter: str | None, options: FileOptions, limits: Limits
) -> tuple[str, list[Row]]:
    """The delimiter that splits the first rows most evenly, and those rows."""
    head = [text + "\n" for text in islice(_each_line(block), 10 * SAMPLE_ROWS)]
    if head and "\0" in head[0]:
        raise undecodable(options.encoding)
    if len(head) < 2:
        raise no_rows()
    samples, scores = {}, {}
    for mark in delimiter or [mark for mark in DELIMITERS if mark in block] or ",":
        rows: list[Row] = []
        try:
            for number, cells in islice(_rows(head, mark, line, strict=False), SAMPLE_ROWS):
                rows.append((number, cells))
        except csv.Error:
            rows.append((rows[-1][0] + 1 if rows else line, [""]))  # splitting will say why
        widths = Counter(len(cells) for _, cells in rows)
        width, count = widths.most_common(1)[0] if rows else (0, 0)
        samples[mark], scores[mark] = rows, count if width > 1 else 0
    best = [mark for mark in scores if scores[mark] == max(scores.values())]
    if not scores[best[0]] and delimiter is None:
        return _sample(block, line, ",", options, limits)
    if len(best) > 1 and best[0] != "\t":
        message = (
            f"The lines split evenly at each of {listed(best)}. Set delimiter to the right one."
        )
        raise GBDTError("ambiguous_delimiter", message)
    return best[0], samples[best[0]]


def _each_line(block: str) -> Iterator[str]:
    start = 0
    while start < len(block):
        end = block.find("\n", start)
        end = len(block) if end < 0 else end
        yield block[start:end]
        start = end + 1


def _rows(
    lines: Iterable[str], delimiter: str, first: int, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank lines, each with the number of the line it starts on."""
    for start, _, cells in _records(lines, delimiter, first, strict):
        if cells:
            yield start, cells


def _records(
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


class _Splitter:
    def __init__(self, delimiter: str, width: int, lines: Lines, limits: Limits) -> None:
        self.delimiter = delimiter
        self.width = width
        self.lines = lines
        self.limits = limits
        self.padded_quote = re.compile(rf'(?:^|[\n{re.escape(delimiter)}]) +"')

    def split(self, block: str, first: int) -> tuple[Ints, Sequence[Cells], int]:
        """The line number of each row, the columns, and the number of the next line."""
        if len(block) > _SMALL_BLOCK and (frame := self._regular(block)) is not None:
            end = first + frame.height
            return np.arange(first, end), frame.get_columns(), end
        numbers, rows, end = self._row_by_row(block, first)
        flat = list(chain.from_iterable(rows))
        columns: list[Cells] = [flat[position :: self.width] for position in range(self.width)]
        if len(block) > _SMALL_BLOCK:
            columns = [pl.Series(cells, dtype=pl.String).replace("", None) for cells in columns]
        return np.array(numbers, np.int64), columns, end

    def _regular(self, block: str) -> pl.DataFrame | None:
        """The block, if each of its lines is one row with the right number of cells."""
        data = block.encode()
        codes = np.frombuffer(data, np.uint8)
        n_lines = np.count_nonzero(codes == ord("\n")) + (block[-1] != "\n")
        n_marks = np.count_nonzero(codes == ord(self.delimiter))
        n_between = n_lines * (self.width - 1)
        if self.width == 1 or self.delimiter == " " or n_marks < n_between:
            return None
        has_quotes = '"' in block
        if has_quotes and ' "' in block and self.padded_quote.search(block):
            return None
        schema = {str(position): pl.String for position in range(self.width)}
        try:
            frame = pl.read_csv(data, has_header=False, separator=self.delimiter, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if frame.height != n_lines:
            return None
        # Polars refuses a long row, so if no delimiter is lacking, no row is short.
        if n_marks > n_between or has_quotes:
            inside = pl.all().str.count_matches(self.delimiter, literal=True).sum()
            if n_marks - sum(frame.select(inside).row(0)) != n_between:
                return None
        longest = max(frame.select(pl.all().str.len_bytes().max().fill_null(0)).row(0))
        return frame if longest <= self.limits.max_cell_length else None

    def _row_by_row(self, block: str, first: int) -> tuple[list[int], list[list[str]], int]:
        own = [text + "\n" for text in _each_line(block)]
        # A quoted cell may run on past the block's last line.
        source = chain(own, iter(self.lines.line, ""))
        numbers, rows, end = [], [], first
        try:
            for start, end, cells in _records(source, self.delimiter, first, strict=True):
                if cells:
                    numbers.append(start)
                    rows.append(cells if len(cells) == self.width else self._ragged(start, cells))
                if end >= first + len(own):
                    break
        except csv.Error as error:
            if "field limit" in str(error):
                what, remedy = f"A cell on line {end} has too many characters", "Shorten it"
                raise self.limits.refusal(
                    "max_cell_length", what, f"{remedy} or close its quote"
                ) from None
            message = (
                f"Line {end} has a quote that does not close at the end of its cell. Close it, "
                'and write a quote inside a quoted cell as "".'
            )
            raise GBDTError("broken_quote", message, row=end) from None
        return numbers, rows, end

    def _ragged(self, line: int, cells: list[str]) -> list[str]:
        if len(cells) < self.width or any(cell.strip() for cell in cells):
            raise GBDTError(
                "ragged_row",
                f"Line {line} has {len(cells):,} cells, but the header has {self.width:,}: it "
                f"starts {listed(cells, 3)}. Give every line a cell for each column, and put "
                f"quotes around a cell that holds {self.delimiter!r}. If the file is split in the "
                "wrong places, set delimiter or skip_rows.",
                row=line,
            )
        return [""] * self.width
