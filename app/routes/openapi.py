"""The forms of a table, and a route's options, as the OpenAPI document describes them."""

from typing import Any

from pydantic import BaseModel

from app.readers.formats import FORMATS
from app.readers.options import Option, known_options

_CELL = {"type": ["number", "string", "boolean", "null"]}
_LIST = {"type": "array", "items": _CELL}
_RECORD = {"type": "object", "additionalProperties": _CELL}
_RECORDS = {"title": "Records", "type": "array", "items": _RECORD}
_DATA = {
    "description": "A list of records, an object of columns, or one record.",
    "anyOf": [_RECORDS, {"type": "object", "additionalProperties": _LIST}, _RECORD],
}
_TABLE = {
    "data": _DATA,
    "X": {"description": "A list of rows.", "anyOf": [{"type": "array", "items": _LIST}, _LIST]},
    "y": _LIST | {"description": "The target of each row of `X`."},
    "feature_names": {
        "type": "array",
        "items": {"type": "string"},
        "description": "The names of the columns of `X`; else x0, x1, ... or the model's own.",
    },
}
_TEXT = {"type": "string"}
_FILE = {"type": "string", "format": "binary"}


def table_request(model: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    """For a route's `openapi_extra`. `example` is a JSON body that runs."""
    options = known_options(model)
    flat = {name: _as_text(option) for name, option in options.items()}
    in_json = _TABLE | {name: o.schema for name, o in options.items() if not o.in_params}
    files = {"file": _FILE}
    if params := {name: option.schema for name, option in options.items() if option.in_params}:
        about = "About the learning. Its keys may also stand beside the other options."
        in_json["params"] = {"type": "object", "properties": params, "description": about}
        in_json["validation"] = {
            "description": "A second table, as `data` or as an object with `X` and `y`.",
            "anyOf": [_DATA, {"type": "object", "properties": _TABLE}],
        }
        files["validation"] = _FILE
    document = {"title": "A table and options", "type": "object", "properties": in_json}
    content: dict[str, Any] = {
        "application/json": {"schema": {"anyOf": [document, _RECORDS]}, "example": example},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": files | flat, "required": ["file"]}
        },
    }
    content["text/tab-separated-values"] = {"schema": _TEXT}
    for each in FORMATS.values():
        content.setdefault(each.media_types[0], {"schema": _FILE if each.signature else _TEXT})
    return {
        "requestBody": {
            "required": True,
            "description": "The table, which may be gzipped. Give each option in one place only.",
            "content": content,
        },
        "parameters": [
            {
                "name": name,
                "in": "query",
                "description": schema.get("description", ""),
                "schema": schema,
            }
            for name, schema in flat.items()
        ],
    }


def _as_text(option: Option) -> dict[str, Any]:
    """The option in a query or a form, which has no null and writes a map as a list."""
    about = option.schema.get("description", "")
    if "object" in option.kinds:
        about += " Repeat it for each entry, as `key:value`."
        return {"type": "array", "items": {"type": "string"}, "description": about}
    kinds = [
        one for one in option.schema.get("anyOf", [option.schema]) if one.get("type") != "null"
    ]
    return (kinds[0] if len(kinds) == 1 else {"type": "string"}) | {"description": about}
