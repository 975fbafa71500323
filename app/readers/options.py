"""A request's options, gathered from its query, its form and its JSON."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import jiter
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.readers.body import Body
from app.readers.file_options import FileOptions
from app.readers.suggestions import unknown_option
from gbdt_core.data.cells import shown
from gbdt_core.errors import GBDTError

OptionsT = TypeVar("OptionsT", bound=BaseModel)
Pairs = Iterable[tuple[str, str]]


@dataclass(frozen=True)
class Option:
    adapter: TypeAdapter[Any]
    schema: dict[str, Any]
    kinds: frozenset[str]  # the JSON types that it takes
    in_params: bool


@cache
def known_options(model: type[BaseModel]) -> dict[str, Option]:
    """Every option of a route by its flat name."""
    fields = [(item, False) for item in (FileOptions.model_fields | model.model_fields).items()]
    if "params" in model.model_fields:
        params: Any = model.model_fields["params"].annotation
        fields += [(item, True) for item in params.model_fields.items()]
    options = {}
    for (name, field), in_params in fields:
        if name != "params":
            adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
            schema = adapter.json_schema()
            if field.description:
                schema["description"] = field.description
            kinds = frozenset(one.get("type") for one in schema.get("anyOf", [schema]))
            options[name] = Option(adapter, schema, kinds, in_params)
    return options


def gather(
    model: type[OptionsT], query: bytes, body: Body, document: Mapping[str, Any]
) -> tuple[OptionsT, FileOptions]:
    """Validate the options of the query, the form and the JSON, as one set."""
    if document or body.form or body.charset:
        return _merged(model, query, body, document)
    return _of_query(model, query)


def text_options(query: bytes, body: Body) -> dict[str, str]:
    """What the query and the form say, unchecked: the options that are known before the JSON."""
    return dict([*_pairs(query), *body.form])


def encoding_of(query: bytes, body: Body) -> str | None:
    """It is needed to read the JSON, so it cannot come from there."""
    if not (body.form or body.charset or b"encoding" in query):
        return None
    given = text_options(query, body).get("encoding", body.charset)
    return _validated(FileOptions, {"encoding": given}).encoding


@lru_cache(maxsize=256)
def _of_query(model: type[OptionsT], query: bytes) -> tuple[OptionsT, FileOptions]:
    """Callers repeat their query, and validating it would take longer than scoring a row."""
    return _merged(model, query, Body(), {})


def _merged(
    model: type[OptionsT], query: bytes, body: Body, document: Mapping[str, Any]
) -> tuple[OptionsT, FileOptions]:
    known, given = known_options(model), dict[str, Any]()
    sources = _from_text(model, _pairs(query)), _from_text(model, body.form), document.items()
    for name, value in (pair for source in sources for pair in _flattened(model, source)):
        if "array" in known[name].kinds and isinstance(value, str | int | float):
            value = [value]
        if name in given and not _are_same(known[name], given[name], value):
            message = (
                f"{name} is given twice, as {shown(given[name])} and as {shown(value)}. "
                "Give it once."
            )
            raise GBDTError("conflicting_option", message)
        given[name] = value
    own = {name: value for name, value in given.items() if name in model.model_fields}
    if params := {name: value for name, value in given.items() if known[name].in_params}:
        own["params"] = params
    saved = {name: value for name, value in given.items() if name in FileOptions.model_fields}
    saved["encoding"] = encoding_of(query, body)
    return _validated(model, own), _validated(FileOptions, saved)


def _pairs(query: bytes) -> list[tuple[str, str]]:
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True)


def _validated(model: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            place = ".".join(str(part)[:100] for part in fault["loc"]) or "The request"
            problem = fault["msg"].removeprefix("Value error, ")
            faults.append(f"{place} is {shown(fault['input'])}: {problem}.")
        raise GBDTError("invalid_option", " ".join(faults)) from None


def _flattened(model: type[BaseModel], pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    flat: list[tuple[str, Any]] = []
    for name, value in pairs:
        if name == "params" and name in model.model_fields:
            if not isinstance(value, dict | None):
                message = 'params must be an object, such as {"n_estimators": 100}.'
                raise GBDTError("invalid_option", message)
            flat += (value or {}).items()
        else:
            flat.append((name, value))
    for name, _ in flat:
        if name not in known_options(model):
            raise unknown_option(name, known_options(model))
    return [(name, value) for name, value in flat if value is not None]


def _from_text(model: type[BaseModel], pairs: Pairs) -> list[tuple[str, Any]]:
    """Options as JSON would hold them. A list or a map repeats its key, or is written as JSON."""
    known, found = known_options(model), list[tuple[str, Any]]()
    lists: dict[str, list[Any]] = {}
    maps: dict[str, dict[str, Any]] = {}
    for key, text in pairs:
        name, dot, entry = key.removeprefix("params.").partition(".")
        kinds = known[name].kinds if name in known else frozenset()
        if dot and "object" not in kinds:
            raise unknown_option(key, known)
        whole = _as_json(text) if name == "params" or kinds & {"array", "object"} else None
        if isinstance(whole, list | dict):
            found.append((name, whole))
        elif "array" in kinds:
            lists.setdefault(name, []).extend(text.split(",") if name == "quantiles" else [text])
        elif "object" in kinds and (dot or ":" in text):
            entry, text = (entry, text) if dot else text.rsplit(":", 1)
            value = _as_json(text.strip().removeprefix("+"))
            if maps.setdefault(name, {}).setdefault(entry, value) != value:
                message = f"{name} gives {shown(entry)} two different values. Give it once."
                raise GBDTError("conflicting_option", message)
        elif "object" in kinds and "string" not in kinds:
            message = f"{name} is {shown(text)}. Write {name}=COLUMN:VALUE, once for each column."
            raise GBDTError("invalid_option", message)
        else:
            found.append((name, text))
    return [*found, *lists.items(), *maps.items()]


def _as_json(text: str) -> Any:
    try:
        return jiter.from_json(text.encode())
    except ValueError:
        return text


def _are_same(option: Option, a: Any, b: Any) -> bool:
    with suppress(ValidationError):
        a, b = option.adapter.validate_python(a), option.adapter.validate_python(b)
    return bool(a == b) or str(a) == str(b)
