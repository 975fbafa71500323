"""Tables and options as the body of a request."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

# A file's path; a pandas or Polars frame; a record, a list of records or a dict of columns; or a
# matrix in the model's order.
Table: TypeAlias = Any


@contextmanager
def table_body(tables: Mapping[str, Table], options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Arguments for httpx. A lone table of plain values goes as JSON, and all else as a form."""
    given = {field: table for field, table in tables.items() if table is not None}
    if given.keys() <= {"file"} and all(map(_is_plain, given.values())):
        document = _as_document(given["file"]) if given else {}
        content = _to_json(document | _without_none(options))
        yield {"content": content, "headers": {"Content-Type": "application/json"}}
        return
    with ExitStack() as opened:
        files = {field: _as_file(table) for field, table in given.items()}
        for _, file in files.values():
            opened.enter_context(file)
        yield {"files": files, "data": as_fields(options)}


def as_fields(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """For a form or a query, where lists and maps repeat their key."""
    fields: dict[str, list[str]] = {}
    for key, value in _without_none(options).items():
        if key == "params" and isinstance(value, Mapping):
            fields |= as_fields(value)
        elif isinstance(value, Mapping):
            fields[key] = [f"{_text(name)}:{_text(each)}" for name, each in value.items()]
        else:
            plain = value.tolist() if hasattr(value, "tolist") else value
            fields[key] = [*map(_text, plain if isinstance(plain, list | tuple) else [plain])]
    return fields


def _without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_plain(table: Table) -> bool:
    return not (isinstance(table, str | PathLike) or hasattr(table, "columns"))


def _as_document(table: Table) -> dict[str, Any]:
    if hasattr(table, "to_dict"):  # a row of a pandas frame
        table = table.to_dict()
    is_named = isinstance(table, Mapping) or (len(table) > 0 and isinstance(table[0], Mapping))
    return {"data" if is_named else "X": table}


def _to_json(document: Mapping[str, Any]) -> bytes:
    """The service reads `Infinity`. orjson would write null for it, which means missing."""
    return json.dumps(document, default=_to_plain).encode()


def _to_plain(value: Any) -> Any:
    """NumPy's and pandas' values. Their missing ones, as text, are spellings the service knows."""
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":
        value = value.astype(str)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_file(table: Table) -> tuple[str, IO[bytes]]:
    if isinstance(table, str | PathLike):
        return Path(table).name, Path(table).open("rb")
    if _is_plain(table):
        return "table.json", io.BytesIO(_to_json(_as_document(table)))
    return "table.parquet", _to_parquet(table)


def _to_parquet(frame: Any) -> IO[bytes]:
    """Parquet keeps every type and bit. Going through Polars spares pandas users pyarrow."""
    import polars as pl

    from gbdt_core.table import as_table
    from gbdt_core.table.cells import text_of

    def of_one_type(cells: Any) -> Any:
        """Left to find a common type, Polars would drop or change some cells."""
        if not isinstance(cells, list | tuple):
            return cells
        kinds = set(map(type, cells)) - {type(None)}
        return cells if len(kinds) <= 1 or kinds == {int, float} else list(map(text_of, cells))

    table, file = as_table(frame), io.BytesIO()
    columns = {name: of_one_type(table.column(i)) for i, name in enumerate(table.names)}
    pl.DataFrame(columns, strict=False).write_parquet(file)
    file.seek(0)
    return file
