"""JSON Lines."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.readers.file_options import FileOptions
from app.readers.parsing import check_nesting, check_values, count_containers, parse_json
from app.readers.text import count, decoding, read_blocks
from gbdt_core.data import Table
from gbdt_core.data.table import from_records
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits


def read_lines(path: Path, options: FileOptions, limits: Limits, whole: bool) -> Iterator[Table]:
    """A table for each block of the file, or one for all of it."""
    names: dict[str, None] = {}
    records: list[Any] = []
    numbers: list[int] = []
    line = n_values = 0
    with decoding(options.encoding):
        for block in read_blocks(path, options.encoding, limits):
            n_containers, start = count_containers(block), len(records)
            n_values += n_containers + count(block, b",")
            if whole:
                check_values(n_values, limits)
            for text in block.decode().split("\n")[:-1]:
                line += 1
                if text.strip():
                    records.append(_record(text.encode(), line, limits))
                    numbers.append(line)
            check_nesting(records[start:], records[start:], n_containers + 1, limits)
            if records and not whole:
                yield _lines_table(records, numbers, names, limits)
                records, numbers = [], []
    if records:
        yield _lines_table(records, numbers, names, limits)


def _record(text: bytes, line: int, limits: Limits) -> dict[str, Any]:
    record = parse_json(text, limits, line)
    if type(record) is not dict:
        message = (
            f'Line {line} is not a record. JSON Lines has one on each line, such as {{"x": 1}}; '
            "send other JSON as application/json."
        )
        raise GBDTError("invalid_table", message, row=line)
    return record


def _lines_table(
    records: list[Any], numbers: list[int], names: dict[str, None], limits: Limits
) -> Table:
    """`names` gathers the keys of all blocks so far, so that a later one lacks no column."""
    table = from_records(records, limits)
    own = dict(zip(table.names, table.cells, strict=True))
    names.update(dict.fromkeys(own))
    limits.check_shape(table.n_rows, len(names))
    cells = [own[name] if name in own else [None] * table.n_rows for name in names]
    return replace(table, names=list(names), cells=cells, row_numbers=np.array(numbers))
