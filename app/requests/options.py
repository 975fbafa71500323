"""A request's options, gathered from its query, its form and its JSON, and validated as one set."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import jiter
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.errors import OptionError
from app.readers.options import FileOptions
from app.requests.suggestions import unknown_option
from app.requests.titles import TITLES
from gbdt_core.data import TableOptions
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

OptionsT = TypeVar("OptionsT", bound=BaseModel)
Pairs = Iterable[tuple[str, str]]


@dataclass(frozen=True)
class TextOptions:
    """The options that a request gives as text: in its query, its form and its Content-Type."""

    query: bytes
    form: Sequence[tuple[str, str]] = ()
    charset: str | None = None

    def unvalidated(self) -> dict[str, str]:
        """Return the text of each option in the query and the form."""
        return dict([*_pairs(self.query), *self.form])

    def encoding(self) -> str | None:
        """Return the body's encoding. It is needed to read the JSON, so it cannot stand there."""
        if not (self.form or self.charset or b"encoding" in self.query):
            return None
        given = self.unvalidated().get("encoding", self.charset)
        return validated(FileOptions, {"encoding": given}).encoding


@dataclass(frozen=True)
class Option:
    """One option of a route: its validator, its JSON Schema, and whether it is in `params`."""

    adapter: TypeAdapter[Any]
    schema: dict[str, Any]
    kinds: frozenset[str]  # the JSON types that it takes
    in_params: bool

    @property
    def is_list(self) -> bool:
        """Whether it is always a list, so that a lone value is a list of one."""
        return "array" in self.kinds and "string" not in self.kinds

    @property
    def may_repeat(self) -> bool:
        """Whether it takes any text, or a list of them."""
        return "array" in self.kinds and {"type": "string"} in self.schema.get("anyOf", ())

    @property
    def maps_to_lists(self) -> bool:
        """Whether it is a map whose every value is a list."""
        values = (one.get("additionalProperties") for one in self.schema.get("anyOf", ()))
        return any(isinstance(each, dict) and each.get("type") == "array" for each in values)


@cache
def known_options(model: type[BaseModel]) -> dict[str, Option]:
    """Return every option of a route by name, given the pydantic model of its own options."""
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
            if name in TITLES:
                schema["title"] = TITLES[name]
            kinds = frozenset(one.get("type") for one in schema.get("anyOf", [schema]))
            options[name] = Option(adapter, schema, kinds, in_params)
    return options


def parse_options(
    model: type[OptionsT], text: TextOptions, document: Mapping[str, Any], limits: Limits
) -> tuple[OptionsT, FileOptions]:
    """Return a request's options as an instance of `model`, and those that describe its file.

    `document` holds the keys of a JSON body other than its table.
    """
    if document or text.form or text.charset:
        return _merged(model, text, document, limits.max_columns)
    return _of_query(model, text.query)


@lru_cache(maxsize=256)
def _of_query(model: type[OptionsT], query: bytes) -> tuple[OptionsT, FileOptions]:
    """Validate a query once: callers repeat theirs, and that takes longer than scoring a row."""
    return _merged(model, TextOptions(query), {}, len(query))


def _merged(
    model: type[OptionsT], text: TextOptions, document: Mapping[str, Any], max_entries: int
) -> tuple[OptionsT, FileOptions]:
    """Validate the options of the query, the form and the JSON as one set."""
    known = known_options(model)
    given = _gathered(model, text, document, max_entries)
    of_route = {name: value for name, value in given.items() if name in model.model_fields}
    if params := {name: value for name, value in given.items() if known[name].in_params}:
        of_route["params"] = params
    of_file = {name: value for name, value in given.items() if name in FileOptions.model_fields}
    of_file["encoding"] = text.encoding()
    return validated(model, of_route), validated(FileOptions, of_file)


def _gathered(
    model: type[BaseModel], text: TextOptions, document: Mapping[str, Any], max_entries: int
) -> dict[str, Any]:
    """Return each option's value by name. Refuse one that is given twice, with different values."""
    known = known_options(model)
    sources = _from_text(model, _pairs(text.query)), _from_text(model, text.form), document.items()
    given: dict[str, Any] = {}
    for source in sources:
        for name, value in _flattened(model, source):
            takes_list = known[name].is_list or known[name].may_repeat
            if takes_list and isinstance(value, str | int | float):
                value = [value]
            _check_entries(name, value, max_entries)
            if name in given and not _are_same(known[name], given[name], value):
                message = (
                    f"{name} is given twice, as {shown(given[name])} and as {shown(value)}. "
                    "Give it once."
                )
                raise GBDTError("conflicting_option", message)
            given[name] = value
    return given


def _check_entries(name: str, value: Any, max_entries: int) -> None:
    """Refuse a list or a map that would take too long to validate."""
    if isinstance(value, list | dict) and len(value) > max_entries:
        message = (
            f"{name} has {len(value):,} entries, but a table has at most {max_entries:,} "
            "columns (GBDT_MAX_COLUMNS). List fewer."
        )
        raise GBDTError("invalid_option", message)


def _pairs(query: bytes) -> list[tuple[str, str]]:
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True)


def validated(model: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    """Return options as an instance of `model`, or refuse them and name the first few faults."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            problem = fault["msg"].removeprefix("Value error, ")
            if fault["loc"]:
                place = ".".join(str(part)[:100] for part in fault["loc"])
                problem = f"{place} is {shown(fault['input'])}: {problem}"
            faults.append(f"{problem}.")
        path = [str(part) for part in error.errors()[0]["loc"] if part != "params"]
        raise OptionError(" ".join(faults), path[0] if path else None) from None


def _flattened(model: type[BaseModel], pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Return the options that are not null, with those in `params` beside the others."""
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
    """Convert options to what JSON would hold. A list or a map repeats its key, or is JSON text."""
    known = known_options(model)
    found: list[tuple[str, Any]] = []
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
        elif name in known and (known[name].is_list or known[name].may_repeat):
            # Only numbers are split at commas, since a column's name may hold one.
            items = text.split(",") if name in ("quantiles", "times") else [text]
            lists.setdefault(name, []).extend(items)
        elif "object" in kinds and (dot or ":" in text):
            if not dot:
                entry, text = text.rsplit(":", 1)
            if known[name].maps_to_lists:
                maps.setdefault(name, {}).setdefault(entry, []).append(text)
                continue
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


def level_orders(entries: Sequence[str]) -> dict[str, list[str]]:
    """Return the levels by column, given each text that a query has for `level_order`."""
    found = _from_text(TableOptions, (("level_order", entry) for entry in entries))
    options = (validated(TableOptions, {name: value}) for name, value in found)
    return {name: levels for each in options for name, levels in (each.level_order or {}).items()}


def _as_json(text: str) -> Any:
    try:
        return jiter.from_json(text.encode())
    except ValueError:
        return text


def _are_same(option: Option, a: Any, b: Any) -> bool:
    with suppress(ValidationError):
        a, b = option.adapter.validate_python(a), option.adapter.validate_python(b)
    return bool(a == b) or str(a) == str(b)
