"""The parts of the OpenAPI document that FastAPI cannot derive: tables, options, errors, keys."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from app.errors import PROBLEM_JSON
from app.readers.formats import FORMATS
from app.requests.options import Option, known_options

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

MODEL_ID_PARAMETER = {"name": "model_id", "in": "path", "required": True, "schema": _TEXT}
MODEL_ID_PARAMETER["description"] = "A model's id, or an alias."

# For a route's `responses`.
TABLE_ANSWER: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "JSON, or a table if the Accept header asks for one.",
        "content": {
            "text/csv": {"schema": _TEXT},
            "text/tab-separated-values": {"schema": _TEXT},
            "application/x-ndjson": {"schema": _TEXT},
            "application/vnd.apache.parquet": {"schema": _FILE},
        },
    }
}
ANY_ERROR: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "An error.",
        "content": {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}},
    }
}


def table_request(
    model: type[BaseModel],
    example: dict[str, Any],
    in_path: Sequence[Any] = (),
    needs_table: bool = True,
) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that takes a table and the options in `model`.

    `example` is a JSON body that the route accepts. `in_path` describes the path parameters that
    its function does not declare.
    """
    options = known_options(model)
    flat = {name: _as_text(option) | _title(option) for name, option in options.items()}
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
            "schema": {"type": "object", "properties": files | _blank(flat), "required": ["file"]}
        },
    }
    content["text/tab-separated-values"] = {"schema": _TEXT}
    for each in FORMATS.values():
        content.setdefault(each.media_types[0], {"schema": _FILE if each.signature else _TEXT})
    in_query = [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in flat.items()
    ]
    return {
        "requestBody": {
            "required": needs_table,
            "description": "The table, which may be gzipped. Give each option in one place only.",
            "content": content,
        },
        "parameters": [*in_path, *in_query],
    }


def json_request(model: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that reads a small JSON body by hand."""
    content = {"schema": model.model_json_schema(), "example": example}
    return {"requestBody": {"content": {"application/json": content}}}


def _blank(options: dict[str, Any]) -> dict[str, Any]:
    """Give a form's fields an empty example, or /docs would fill each with a made-up value."""
    return {
        name: schema | {"example": [] if schema.get("type") == "array" else ""}
        for name, schema in options.items()
    }


def _title(option: Option) -> dict[str, Any]:
    """Return the part of an option's schema that says what people call it."""
    return {"title": option.schema["title"]} if "title" in option.schema else {}


def _as_text(option: Option) -> dict[str, Any]:
    """Return an option's schema for a query or a form, which has no null and lists a map."""
    about = option.schema.get("description", "")
    if {"array", "string"} <= option.kinds:
        return {"type": "string", "description": f"{about} Write a list as JSON."}
    if "object" in option.kinds:
        about += " Repeat it for each entry, as `key:value`."
        return {"type": "array", "items": {"type": "string"}, "description": about}
    alternatives = option.schema.get("anyOf", [option.schema])
    kinds = [one for one in alternatives if one.get("type") != "null"]
    return (kinds[0] if len(kinds) == 1 else {"type": "string"}) | {"description": about}


def describe_keys(app: FastAPI) -> None:
    """Add the bearer keys to the document. The middleware checks them, unknown to FastAPI."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
