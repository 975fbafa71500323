"""JSON documents and JSON Lines."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import jiter
import numpy as np

from app.readers.options import FileOptions
from app.readers.text import decoding, read_blocks
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits
from gbdt_core.table import Table
from gbdt_core.table.cells import shown
from gbdt_core.table.frames import from_columns, from_records, from_rows

TABLE_KEYS = ("data", "X", "y", "feature_names")
_FORMS = (
    'Send records, {"data": [{"x": 1, "city": "Oslo"}]}; columns, {"data": {"x": [1, 2]}}; '
    'or a matrix, {"X": [[1], [2]], "y": [5.5, 5.7]}.'
)


def parse_document(body: bytes, encoding: str | None, limits: Limits) -> dict[str, Any]:
    """The request's object. A bare list stands for its `data`."""
    if encoding is not None or not body.isascii():
        with decoding(encoding):
            body = body.decode(encoding or "utf-8").removeprefix("\N{BYTE ORDER MARK}").encode()
    n_objects = _count(body, b"{")
    n_containers = n_objects + _count(body, b"[")
    if len(body) > limits.max_json_values:
        _check_values(n_containers + _count(body, b","), limits)
    document = _parse_records(body, limits) if n_objects > 100 else _parse(body, limits)
    if isinstance(document, list):
        document = {"data": document}
    elif not isinstance(document, dict):
        raise GBDTError("invalid_table", f"The JSON is only {shown(document)}. {_FORMS}")
    if n_containers > limits.max_nesting:
        rows = document.get("data", document.get("X"))
        _check_nesting(document, n_containers - _n_side_by_side(rows), limits)
    return document


def _parse_records(body: bytes, limits: Limits) -> Any:
    """Looking for repeated keys doubles the parser's time, so first see if any key went missing."""
    document = _parse(body, limits, check_keys=False)
    rows = document.get("data") if type(document) is dict else document
    if type(rows) is list and set(map(type, rows)) == {dict}:
        n_kept = sum(map(len, rows)) + (0 if rows is document else len(document))
        text = np.frombuffer(body, np.uint8)
        before_colons = text[:-1][text[1:] == ord(":")]
        if np.count_nonzero(before_colons <= ord('"')) == n_kept:  # a key's quote, or white space
            return document
    del document, rows
    return _parse(body, limits)


def _parse(text: bytes, limits: Limits, line: int | None = None, check_keys: bool = True) -> Any:
    try:
        return jiter.from_json(text, catch_duplicate_keys=check_keys, cache_mode="keys")
    except ValueError as error:
        fault = str(error) if line is None else str(error).replace("at line 1 ", f"at line {line} ")
    if fault.startswith("recursion limit"):
        raise _too_deep(limits)
    if fault.startswith("Detected duplicate key"):
        message = f"The JSON has a {fault[9:][:200]}. Give each key once."
        raise GBDTError("repeated_column", message, row=line)
    remedy = "Correct it, or if this is another format, say so in Content-Type."
    raise UnreadableError("invalid_json", f"The JSON cannot be read: {fault}. {remedy}", row=line)


def _count(body: bytes, mark: bytes) -> int:
    if len(body) < 10_000:
        return body.count(mark)
    return int(np.count_nonzero(np.frombuffer(body, np.uint8) == ord(mark)))  # many times faster


def _check_values(n_values: int, limits: Limits) -> None:
    what = f"The JSON has about {n_values:,} values or more"
    limits.check("max_json_values", n_values, what, "Send CSV or Parquet")


def _n_side_by_side(rows: Any) -> int:
    """How many of a table's rows or columns are containers that add nothing to its depth."""
    items = rows.values() if isinstance(rows, dict) else rows if isinstance(rows, list) else ()
    return len(items) - 1 if items and set(map(type, items)) <= {list, dict} else 0


def _check_nesting(document: Any, at_most: int, limits: Limits) -> None:
    if at_most <= limits.max_nesting:
        return
    level = [document]
    for _ in range(limits.max_nesting):
        children = chain.from_iterable(c.values() if type(c) is dict else c for c in level)
        if not (level := [child for child in children if type(child) in (list, dict)]):
            return
    raise _too_deep(limits)


def _too_deep(limits: Limits) -> GBDTError:
    return limits.refusal("max_nesting", "The JSON nests too deeply", "Send a flat table")


def split_document(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that hold the table, and the others."""
    if len(document) == 1 and (document.get("data") or document.get("X")):
        return document, {}
    table = {key: value for key in TABLE_KEYS if (value := document.get(key)) is not None}
    return table, {key: value for key, value in document.items() if key not in TABLE_KEYS}


def document_table(parts: dict[str, Any], target: str | None, limits: Limits) -> Table:
    """The table in any of its three forms. `y` becomes a column, named `target` if that is free."""
    if ("data" in parts) == ("X" in parts):
        raise GBDTError("invalid_table", f"The JSON needs either data or X. {_FORMS}")
    data, names = parts.get("data", parts.get("X")), parts.get("feature_names")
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
    if "y" in parts:
        if target in table.names:
            message = f"target names the column {shown(target)}, but y is given too. Choose one."
            raise GBDTError("conflicting_option", message, target)
        name = target or ("target" if "y" in table.names else "y")
        table = replace(table.with_column(name, parts["y"]), target=name)
    return table


def validation_table(value: Any, main: Table, limits: Limits) -> Table:
    """`validation` holds what `data` would, or an object like the request's own."""
    is_wrapped = type(value) is dict and set(value) <= set(TABLE_KEYS)
    if is_wrapped and "X" in value and {"X"} <= set(main.names):  # a column that is called X
        is_wrapped = False
    parts = (
        split_document(value)[0] if is_wrapped and {"data", "X"} & set(value) else {"data": value}
    )
    return document_table(parts, main.target, limits)


def read_lines(path: Path, options: FileOptions, limits: Limits, whole: bool) -> Iterator[Table]:
    """JSON Lines: a table for each block of the file, or one for all of it."""
    names: dict[str, None] = {}
    records: list[Any] = []
    numbers: list[int] = []
    line = n_values = 0
    with decoding(options.encoding):
        for block in read_blocks(path, options.encoding, limits):
            n_containers, start = _count(block, b"[") + _count(block, b"{"), len(records)
            n_values += n_containers + _count(block, b",")
            if whole:
                _check_values(n_values, limits)
            for text in block.decode().split("\n")[:-1]:
                line += 1
                if text.strip():
                    records.append(_record(text.encode(), line, limits))
                    numbers.append(line)
            _check_nesting(records[start:], n_containers - len(records[start:]) + 2, limits)
            if records and not whole:
                yield _lines_table(records, numbers, names, limits)
                records, numbers = [], []
    if records:
        yield _lines_table(records, numbers, names, limits)


def _record(text: bytes, line: int, limits: Limits) -> dict[str, Any]:
    record = _parse(text, limits, line)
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
