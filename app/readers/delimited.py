"""CSV and its kin, as text cells. `gbdt_core.data` gives them their types."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from app.readers.file_options import FileOptions
from app.readers.layout import SAMPLE_ROWS, Row, find_header, no_rows
from app.readers.splitting import Splitter, lines_of, records
from app.readers.text import decoding, read_blocks, undecodable
from gbdt_core.data import Table
from gbdt_core.data.cells import listed
from gbdt_core.data.table import Notation
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

DELIMITERS = "\t,;|"
_HINT = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*\n', re.IGNORECASE)
_SAMPLE_BYTES, _SAMPLE_LINES = 2**18, 10_000


def read_delimited(path: Path, options: FileOptions, limits: Limits) -> Iterator[Table]:
    """A table for each block of the file."""
    csv.field_size_limit(limits.max_cell_length)
    blocks = read_blocks(path, options.encoding, limits)
    n_skipped, delimiter = options.skip_rows or 0, options.delimiter
    block, line = _head(blocks, n_skipped), n_skipped + 1
    if hint := _HINT.match(block):
        block, line, delimiter = block[hint.end() :], line + 1, delimiter or hint[1].decode()
    with decoding(options.encoding):
        head = list(islice(lines_of(block), _SAMPLE_LINES))
        if head and "\0" in head[0]:  # as UTF-16 without its mark has
            raise undecodable(options.encoding)
        if len(head) < 2:
            raise no_rows()
        delimiter = delimiter or _find_delimiter(head)
        sample = _sample(head, delimiter, line, limits)
        header = find_header(sample, is_first=options.skip_rows is not None)
        start = next((number for number, _ in sample if number > header.line), None)
        if start is None:
            raise no_rows()
        body = chain([block.split(b"\n", start - line)[-1]], blocks)
        notation = Notation(point_is_usual=delimiter != ";")
        for cells, numbers in Splitter(body, start, delimiter, len(header.names), limits):
            yield Table(
                header.names,
                len(numbers),
                cells,
                row_numbers=numbers,
                is_text=True,
                notation=notation,
                warnings=header.warnings,
            )


def _head(blocks: Iterator[bytes], n_skipped: int) -> bytes:
    """The first lines after those skipped, enough of them to show the layout."""
    head = b""
    for block in blocks:
        *skipped, rest = block.split(b"\n", n_skipped)
        head, n_skipped = head + rest, n_skipped - len(skipped)
        if len(head) > _SAMPLE_BYTES and len(head.split(b"\n", 2)) > 2:
            break
    return head


def _find_delimiter(head: list[str]) -> str:
    """The one that splits the most lines into the same number of cells."""
    scores = {}
    for mark in DELIMITERS:
        if any(mark in line for line in head):
            widths = Counter(len(cells) for _, cells in _first_rows(head, mark, 1))
            width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
            if width > 1:
                scores[mark] = count
    best = [mark for mark in scores if scores[mark] == max(scores.values())]
    if len(best) > 1 and best[0] != "\t":
        message = (
            f"The lines split evenly at each of {listed(best)}. Set delimiter to the right one."
        )
        raise GBDTError("ambiguous_delimiter", message)
    return best[0] if best else ","


def _sample(head: list[str], delimiter: str, line: int, limits: Limits) -> list[Row]:
    rows = _first_rows(head, delimiter, line)
    limits.check_shape(0, max((len(cells) for _, cells in rows), default=0))
    return rows


def _first_rows(head: list[str], delimiter: str, line: int) -> list[Row]:
    rows: list[Row] = []
    n_cells, after = 0, line
    try:
        for start, after, cells in records(head, delimiter, line, strict=False):  # noqa: B007
            rows += [(start, cells)] if cells else []
            n_cells += len(cells)
            if len(rows) == SAMPLE_ROWS or (len(rows) > 5 and n_cells > _SAMPLE_BYTES):
                break
    except csv.Error:
        rows.append((after, [""]))  # splitting it in earnest will say what is wrong
    return rows
