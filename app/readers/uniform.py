"""The quick way through the two usual large JSON requests: a data frame's records, an array's rows.

A decoder that knows what each row holds builds no dict for it, and checks its cells on the way.
Whatever it does not accept is left to `parse_json`, which also words the refusals.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from types import GenericAlias
from typing import Any

import jiter
import msgspec
import numpy as np
from msgspec.structs import astuple

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import as_table
from gbdt_core.limits import Limits

MIN_BYTES = 2**16  # a smaller body is parsed in the time that it takes to build a decoder
_CELL = float | int | str | bool | None


def parse_uniform(body: bytes, limits: Limits) -> dict[str, Any] | None:
    """The request's object, with a table as `data` or an array as `X`; None for other bodies."""
    try:
        match jiter.from_json(body[:MIN_BYTES], partial_mode=True):
            case {"data": [dict(first), dict(), *_]} | [dict(first), dict(), *_] if first:
                return _records(body, first, limits)
            case {"X": [list(row), list(), *_]} if _are_floats(row):
                return _matrix(body, len(row), limits)
    except (ValueError, msgspec.DecodeError):
        pass
    return None


def _records(body: bytes, first: dict[str, Any], limits: Limits) -> dict[str, Any] | None:
    cell = float if _are_floats(first.values()) else _CELL
    decoded = _decoder(_record_type(tuple(first), cell)).decode(body)
    document, records = (decoded, decoded["data"]) if type(decoded) is dict else ({}, decoded)
    if not _are_rows(records) or _count_keys(body) != len(document) + len(records) * len(first):
        return None
    limits.check_shape(len(records), len(first))
    rows = map(astuple, records)
    table = as_table(_array(rows, len(first)) if cell is float else list(rows), list(first), limits)
    table.records = [first] * len(records)  # only their keys are read
    return document | {"data": table}


def _matrix(body: bytes, width: int, limits: Limits) -> dict[str, Any] | None:
    document: dict[str, Any] = _decoder(GenericAlias(tuple, (float,) * width)).decode(body)
    if not _are_rows(rows := document["X"]) or _count_keys(body) != len(document):
        return None
    limits.check_shape(len(rows), width)
    return document | {"X": _array(rows, width)}


@lru_cache(maxsize=32)
def _record_type(keys: tuple[str, ...], cell: Any) -> type:
    names = {f"cell{position}": key for position, key in enumerate(keys)}
    fields = [(name, cell) for name in names]
    return msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, gc=False)


@lru_cache(maxsize=32)
def _decoder(row: Any) -> msgspec.json.Decoder[Any]:
    """For a list of such rows, perhaps in an object beside plain values and lists of them."""
    return msgspec.json.Decoder(list[row] | dict[str, list[row | _CELL] | _CELL])


def _are_floats(cells: Iterable[Any]) -> bool:
    """Not whole numbers, which may be ids or classes, and must come back as they were written."""
    return set(map(type, cells)) == {float}


def _are_rows(rows: Any) -> bool:
    return type(rows) is list and not any(issubclass(kind, _CELL) for kind in set(map(type, rows)))


def _array(rows: Iterable[tuple[float, ...]], width: int) -> Floats:
    return np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, width)


def _count_keys(body: bytes) -> int:
    """Or more. The decoder lets a repeated key pass, so count what looks like the end of one."""
    text = np.frombuffer(body, np.uint8)
    before_colons = text[np.flatnonzero(text == ord(":")) - 1]
    return int(np.count_nonzero(before_colons <= ord('"')))  # a quote, or white space
