"""JSON documents and JSON Lines, parsed within the limits of size and depth.

jiter parses them, since it takes NaN, Infinity and whole numbers of any size, and notices a
repeated key.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import jiter
import numpy as np

from app.readers.options import FileOptions
from app.readers.text import count_byte, decoding, read_blocks, with_line_feeds
from gbdt_core.data import Table
from gbdt_core.data.table.build import from_columns, from_records, from_rows, from_sparse_records
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits

TABLE_KEYS = ("data", "X", "y", "feature_names")
_FORMS = (
    'Send records, {"data": [{"x": 1, "city": "Oslo"}]}; columns, {"data": {"x": [1, 2]}}; '
    'or a matrix, {"X": [[1], [2]], "y": [5.5, 5.7]}.'
)


def parse_document(body: bytes, encoding: str | None, limits: Limits) -> dict[str, Any]:
    """Return a JSON body as a dict. A bare list stands for the value of `data`."""
    if encoding is not None or not body.isascii():
        with decoding(encoding):
            body = body.decode(encoding or "utf-8").removeprefix("\N{BYTE ORDER MARK}").encode()
    if len(body) > limits.max_json_values:
        _check_values(_count_containers(body) + count_byte(body, b","), limits)
    document = _parse_json(body, limits)
    if isinstance(document, list):
        document = {"data": document}
    elif not isinstance(document, dict):
        raise GBDTError("invalid_table", f"The JSON is only {shown(document)}. {_FORMS}")
    if (n_containers := _count_containers(body)) > limits.max_nesting:
        _check_nesting(document, document.get("data", document.get("X")), n_containers, limits)
    return document


def split_document(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keys of a document that hold its table, and all its other keys."""
    if len(document) == 1 and document.get("data", document.get("X")) is not None:
        return document, {}
    table = {key: value for key in TABLE_KEYS if (value := document.get(key)) is not None}
    return table, {key: value for key, value in document.items() if key not in TABLE_KEYS}


def document_table(
    parts: dict[str, Any], target: str | None, limits: Limits, names: list[str] | None = None
) -> Table:
    """Build the table from a document's table keys, which hold records, columns or a matrix.

    `y` becomes a column, which is named `target` if that is given. `names` serve a matrix that
    comes without `feature_names`.
    """
    if ("data" in parts) == ("X" in parts):
        raise GBDTError("invalid_table", f"The JSON needs either data or X. {_FORMS}")
    data = parts.get("data", parts.get("X"))
    names = parts.get("feature_names", names)
    if names is not None and not (type(names) is list and all(type(n) is str for n in names)):
        raise GBDTError("invalid_table", "feature_names must be a list of strings.")
    if type(data) is list and data and type(data[0]) is not dict:
        table = from_rows(data, names, limits)
    elif names is not None and data:
        raise GBDTError("invalid_table", f"feature_names goes with a matrix only. {_FORMS}")
    elif type(data) is list:
        table = from_records(data, limits)
    elif type(data) is not dict:
        raise GBDTError("invalid_table", f"The table is only {shown(data)}. {_FORMS}")
    elif list in map(type, data.values()):
        table = from_columns(list(data), list(data.values()))
        limits.check_shape(table.n_rows, len(data))
    else:
        table = from_records([data], limits)
    if not table.n_rows:
        raise GBDTError("empty_table", "The table has no rows. Send at least one.")
    if "y" in parts:
        if target in table.names:
            message = f"target names the column {shown(target)}, but y is given too. Choose one."
            raise GBDTError("conflicting_option", message, target)
        name = target or ("target" if "y" in table.names else "y")
        table = replace(table.with_column(name, parts["y"]), target=name)
    return table


def validation_table(value: Any, main: Table, limits: Limits) -> Table:
    """Build the table from the value of `validation`, for the training table `main`.

    The value is what `data` would hold, or an object with the table keys of a request.
    """
    is_wrapped = type(value) is dict and set(value) <= set(TABLE_KEYS)
    if is_wrapped and "X" in value and {"X"} <= set(main.names):  # a column that is called X
        is_wrapped = False
    has_table = is_wrapped and {"data", "X"} & set(value)
    parts = split_document(value)[0] if has_table else {"data": value}
    return document_table(parts, main.target, limits)


def read_json_lines(
    file: IO[bytes], options: FileOptions, limits: Limits, whole: bool = False
) -> Iterator[Table]:
    """Yield a table for each block of a JSON Lines file or, with `whole`, one for all of it."""
    names: dict[str, None] = {}
    records: list[Any] = []
    numbers: list[int] = []
    line = n_values = 0
    with decoding(options.encoding):
        for block in map(with_line_feeds, read_blocks(file, options.encoding, limits)):
            n_containers, start = _count_containers(block), len(records)
            n_values += n_containers + count_byte(block, b",")
            if whole:
                _check_values(n_values, limits)
            for text in block.decode().split("\n")[:-1]:
                line += 1
                if text.strip():
                    records.append(_record(text.encode(), line, limits))
                    numbers.append(line)
            _check_nesting(records[start:], records[start:], n_containers + 1, limits)
            if records and not whole:
                yield _lines_table(records, numbers, names)
                records, numbers = [], []
    if records:
        yield _lines_table(records, numbers, names)


def _record(text: bytes, line: int, limits: Limits) -> dict[str, Any]:
    record = _parse_json(text, limits, line)
    if type(record) is not dict:
        message = (
            f'Line {line} is not a record. JSON Lines has one on each line, such as {{"x": 1}}; '
            "send other JSON as application/json."
        )
        raise GBDTError("invalid_table", message, row=line)
    return record


def _lines_table(records: list[Any], numbers: list[int], names: dict[str, None]) -> Table:
    """Build one block's table. `names` gathers all keys so far, so no later block lacks any."""
    names.update(dict.fromkeys(chain.from_iterable(records)))
    return replace(from_sparse_records(records, list(names)), row_numbers=np.array(numbers))


def _parse_json(text: bytes, limits: Limits, line: int | None = None) -> Any:
    """Parse JSON text. `line` is its line number, if it comes from a JSON Lines file."""
    try:
        return jiter.from_json(text, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        fault = str(error) if line is None else str(error).replace("at line 1 ", f"at line {line} ")
    if fault.startswith("recursion limit"):
        raise _too_deep(limits)
    if fault.startswith("Detected duplicate key"):
        message = f"The JSON has a {fault[9:][:200]}. Give each key once."
        raise GBDTError("repeated_column", message, row=line)
    remedy = "Correct it, or if this is another format, say so in Content-Type."
    raise UnreadableError("invalid_json", f"The JSON cannot be read: {fault}. {remedy}", row=line)


def _count_containers(text: bytes) -> int:
    """Return an upper bound on the number of lists and objects in JSON text."""
    return count_byte(text, b"[") + count_byte(text, b"{")


def _check_values(n_values: int, limits: Limits) -> None:
    what = f"The JSON has about {n_values:,} values or more"
    limits.check("max_json_values", n_values, what, "Send CSV or Parquet")


def _check_nesting(document: Any, rows: Any, n_containers: int, limits: Limits) -> None:
    """Refuse a document that nests too deeply.

    A table's `rows` lie side by side, so most documents have too few other containers to be deep,
    and need not be walked.
    """
    if isinstance(rows, dict):
        rows = list(rows.values())
    if isinstance(rows, list) and rows and set(map(type, rows)) <= {list, dict}:
        n_containers -= len(rows) - 1
    if n_containers <= limits.max_nesting:
        return
    level = [document]
    for _ in range(limits.max_nesting):
        children = chain.from_iterable(c.values() if type(c) is dict else c for c in level)
        if not (level := [child for child in children if type(child) in (list, dict)]):
            return
    raise _too_deep(limits)


def _too_deep(limits: Limits) -> GBDTError:
    return limits.refusal("max_nesting", "The JSON nests too deeply", "Send a flat table")
