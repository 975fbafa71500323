"""A JSON request: its table, in any of the three forms, and its other keys."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.readers import uniform
from app.readers.parsing import check_nesting, check_values, count_containers, parse_json
from app.readers.text import count, decoding
from gbdt_core.data import Table, as_table
from gbdt_core.data.cells import shown
from gbdt_core.data.table import from_columns, from_records, from_rows
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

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
    if len(body) > limits.max_json_values:
        check_values(count_containers(body) + count(body, b","), limits)
    if len(body) > uniform.MIN_BYTES and (found := uniform.parse_uniform(body, limits)):
        return found
    document = parse_json(body, limits)
    if isinstance(document, list):
        document = {"data": document}
    elif not isinstance(document, dict):
        raise GBDTError("invalid_table", f"The JSON is only {shown(document)}. {_FORMS}")
    if (n_containers := count_containers(body)) > limits.max_nesting:
        check_nesting(document, document.get("data", document.get("X")), n_containers, limits)
    return document


def split_document(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that hold the table, and the others."""
    if len(document) == 1 and document.get("data", document.get("X")) is not None:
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
    if isinstance(data, np.ndarray):
        table = as_table(data, names)
    elif type(data) is list and data and type(data[0]) is not dict:
        table = from_rows(data, names, limits)
    elif names is not None and data:
        raise GBDTError("invalid_table", f"feature_names goes with a matrix only. {_FORMS}")
    elif isinstance(data, Table):
        table = data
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
    """`validation` holds what `data` would, or an object like the request's own."""
    is_wrapped = type(value) is dict and set(value) <= set(TABLE_KEYS)
    if is_wrapped and "X" in value and {"X"} <= set(main.names):  # a column that is called X
        is_wrapped = False
    parts = (
        split_document(value)[0] if is_wrapped and {"data", "X"} & set(value) else {"data": value}
    )
    return document_table(parts, main.target, limits)
