"""Tables and options as the body of a request."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import orjson

from gbdt_client.errors import ServiceError

# A file's path; a data frame; a record, a list of records or a dict of columns; or a matrix in the
# model's order.
Table: TypeAlias = Any


@contextmanager
def table_body(tables: Mapping[str, Table], options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield httpx's arguments for a request with these tables, by form field, and options.

    A lone table of plain values goes as JSON, and everything else as a form.
    """
    given = {field: table for field, table in tables.items() if table is not None}
    if given.keys() <= {"file"} and all(map(_is_plain, given.values())):
        document = _as_document(given["file"]) if given else {}
        flat = {**options, "params": None, **(options.get("params") or {})}
        content = _to_json(document | _without_none(flat))
        yield {"content": content, "headers": {"Content-Type": "application/json"}}
        return
    with ExitStack() as opened:
        files = {field: _as_file(table) for field, table in given.items()}
        for _, file in files.values():
            opened.enter_context(file)
        yield {"files": files, "data": as_fields(options)}


def as_fields(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return options as the fields of a form or a query, where lists and maps repeat their key."""
    fields: dict[str, list[str]] = {}
    for key, value in _without_none(options).items():
        if key == "params" and isinstance(value, Mapping):
            fields |= as_fields(value)
        elif _is_nested(value):
            fields[key] = [_to_json(value).decode()]
        elif isinstance(value, Mapping):
            fields[key] = [f"{_text(name)}:{_text(each)}" for name, each in value.items()]
        else:
            plain = _to_list(value) if hasattr(value, "tolist") else value
            fields[key] = [*map(_text, plain if isinstance(plain, list | tuple) else [plain])]
    return fields


def _without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _is_list(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _is_nested(value: Any) -> bool:
    """Say whether a value is a list or a map that holds another, and so must be sent as JSON."""
    if not _is_list(value):
        return False
    items = value.values() if isinstance(value, Mapping) else value
    return any(map(_is_list, items))


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_plain(table: Table) -> bool:
    return not (isinstance(table, str | PathLike) or hasattr(type(table), "columns"))


def _as_document(table: Table) -> dict[str, Any]:
    if hasattr(table, "to_dict"):  # a row of a pandas frame
        table = table.to_dict()
    if isinstance(table, bytes) or not hasattr(table, "__len__"):
        detail = (
            f"A {type(table).__name__} is not a table. Give a file's path, a data frame, records, "
            "a dict of columns or a matrix."
        )
        raise ServiceError({"code": "invalid_table", "detail": detail})
    is_named = isinstance(table, Mapping) or (len(table) > 0 and isinstance(table[0], Mapping))
    return {"data" if is_named else "X": table}


def _to_json(document: Mapping[str, Any]) -> bytes:
    try:
        return orjson.dumps(_to_plain(document), option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        detail = f"The request cannot be written as JSON: {error}. Correct that value."
        raise ServiceError({"code": "invalid_json", "detail": detail}) from None


def _to_plain(value: Any) -> Any:
    """Convert a value, and all that it holds, to what orjson writes without loss.

    orjson would write null for infinity, which means missing, and it refuses very long integers.
    The missing values of NumPy and pandas become texts that the service knows as missing.
    """
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        return orjson.Fragment(str(value).replace("nan", "NaN").replace("inf", "Infinity"))
    if isinstance(value, int):
        return value if abs(value) < 2**63 else orjson.Fragment(str(value))
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return list(map(_to_plain, value))
    if isinstance(value, Mapping):
        return {key: _to_plain(each) for key, each in value.items()}
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":
        value = value.astype(str)
    return _to_plain(_to_list(value)) if hasattr(value, "tolist") else str(value)


def _to_list(array: Any) -> Any:
    """Return an array's values. NumPy would give durations in nanoseconds as bare numbers."""
    if getattr(getattr(array, "dtype", None), "kind", None) == "m":
        array = array.astype("m8[us]")
    return array.tolist()


def _as_file(table: Table) -> tuple[str, IO[bytes]]:
    if isinstance(table, str | PathLike):
        return Path(table).name, Path(table).open("rb")
    if _is_plain(table):
        return "table.json", io.BytesIO(_to_json(_as_document(table)))
    from gbdt_client.frames import to_parquet  # only who has a frame waits for Polars to load

    return "table.parquet", to_parquet(table)
