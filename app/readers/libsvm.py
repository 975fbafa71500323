"""LibSVM files, whose lines hold a label, perhaps a query, and the cells that are not absent.

The label is the column `y`, the query `qid`, and the cell `3:0.5` is in the column `x3`. A
model of LightGBM or XGBoost reads that cell as its fourth column, whatever that is called.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from app.readers.options import FileOptions
from app.readers.text import read_blocks
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Schema, Table
from gbdt_core.data.table.build import from_sparse_rows
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

# Comments and rows of zeros may come before the first line that has a cell.
SIGNATURE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:(?:#[^\r\n]*+|[-+0-9.eE]*+)[ \t]*+[\r\n]++)*+"
    rb"(?:[-+0-9.eE]++[ \t]++(?:qid:[0-9]++[ \t]++)?+|(?=[0-9]++:[^ \t\r\n]++[ \t]++[0-9]++:))"
    rb"(?:[0-9]++:[-+0-9.eEnaNif]++[ \t]*+)++(?:[\r\n#]|$)"
)
_NAME = re.compile(r"x(0|[1-9][0-9]{0,8})")
_MAX_INDEX = 2**31 - 1


class _Rows(NamedTuple):
    cells: sparse.csr_matrix  # [row, index]
    labels: Floats
    queries: Ints  # empty if the rows name none
    numbers: Ints  # of their lines


def read_libsvm(
    file: IO[bytes], options: FileOptions, limits: Limits, whole: bool = False
) -> Iterator[Table]:
    """Yield a table for each block of a LibSVM file or, with `whole`, one for all of it."""
    blocks = _parse_blocks(read_blocks(file, options.encoding, limits))
    for parts in filter(None, [list(blocks)]) if whole else ([block] for block in blocks):
        yield _table(parts, options.trained)


def _parse_blocks(blocks: Iterator[bytes]) -> Iterator[_Rows]:
    n_lines = 0
    for block in blocks:
        lines = [line.partition(b"#")[0].strip() for line in block.splitlines()]
        numbered = {n_lines + 1 + i: line for i, line in enumerate(lines) if line}
        n_lines += len(lines)
        if numbered:
            yield _parse(list(numbered.values()), list(numbered))


def _parse(lines: list[bytes], numbers: list[int]) -> _Rows:
    from sklearn.datasets import load_svmlight_file  # which is slow to import

    labelled = (b"nan " + line if b":" in line.split(None, 1)[0] else line for line in lines)
    try:
        text = io.BytesIO(b"\n".join(labelled))
        cells, labels, queries = load_svmlight_file(text, zero_based=True, query_id=True)
    except (ValueError, OverflowError):
        if len(lines) > 1:  # halve the lines until the faulty one is alone
            half = len(lines) // 2
            _parse(lines[:half], numbers[:half])
            _parse(lines[half:], numbers[half:])
        message = (
            f"Line {numbers[0]} is not in the LibSVM format. Write one number as the label, and "
            'then cells such as "1:0.5 3:2", with rising indices.'
        )
        raise GBDTError("invalid_table", message, row=numbers[0]) from None
    cells.resize(len(lines), _MAX_INDEX)
    return _Rows(cells, labels, queries, np.array(numbers))


def _known_columns(schema: Schema | None, cells: sparse.csr_matrix) -> dict[int, str]:
    """Return a model's columns by index. They are there even if no line of the file has them."""
    if schema is None:
        return {}
    names = list(schema.offered or (column.name for column in schema.columns))
    is_of_lightgbm = all(name == f"Column_{index}" for index, name in enumerate(names))
    if schema.layout != "sparse" and not (schema.absent_is_missing or is_of_lightgbm):
        return {}
    if schema.layout == "sparse" or all(map(_NAME.fullmatch, names)):
        return {int(found[1]): found[0] for found in map(_NAME.fullmatch, schema.names) if found}
    if (highest := cells.indices.max(initial=0)) >= len(names):
        message = (
            f"The file has the index {highest:,}, but those of the model's columns run from 0 to "
            f"{len(names) - 1:,}. Count the indices as in the file that it was trained on."
        )
        raise GBDTError("wrong_width", message)
    return dict(enumerate(names))


def _table(parts: Sequence[_Rows], schema: Schema | None) -> Table:
    matrix = sparse.vstack([part.cells for part in parts], "csr")
    labels = np.concatenate([part.labels for part in parts])
    queries = np.concatenate([part.queries for part in parts])
    numbers = np.concatenate([part.numbers for part in parts])
    if 0 < len(queries) < len(labels):
        message = (
            "Only some lines of the LibSVM file have a qid. Give one to all lines, or to none."
        )
        raise GBDTError("invalid_table", message)
    known = _known_columns(schema, matrix)
    absent = np.nan if schema and schema.absent_is_missing else 0.0
    indices = np.union1d(matrix.indices, np.array(list(known), np.int64))
    packed = matrix.data, np.searchsorted(indices, matrix.indices), matrix.indptr
    values = SparseRows(sparse.csr_array(packed, (len(labels), len(indices))), absent)
    table = from_sparse_rows(values, [known.get(index, f"x{index}") for index in indices.tolist()])
    if len(queries):
        table = table.with_column("qid", pl.Series(queries))
    table = table.with_column("y", labels)
    n_given = matrix.nnz + len(labels)
    return replace(table, row_numbers=numbers, target="y", layout="sparse", n_given=n_given)
