"""The quick way through the usual large JSON request: many records, all with the same keys.

Most of a parser's time goes into building a dict for each. A decoder that knows the keys builds
none. Whatever it does not accept is left to `parse_json`, which also words the refusals.
"""

from functools import lru_cache
from typing import Any

import jiter
import msgspec
import numpy as np

from gbdt_core.limits import Limits
from gbdt_core.table.frames import from_rows

MIN_BYTES = 2**16  # a smaller body is parsed in the time that it takes to build a decoder
_CELL = float | int | str | bool | None


def parse_records(body: bytes, limits: Limits) -> dict[str, Any] | None:
    """The request's object, with a table as its `data`; or None if the body is of another kind."""
    try:
        head = jiter.from_json(body[:MIN_BYTES], partial_mode=True)
        match head.get("data") if isinstance(head, dict) else head:
            case [dict(first), dict(), *_] if first:
                document = _decoder(tuple(first)).decode(body)
            case _:
                return None
    except (ValueError, msgspec.DecodeError):
        return None
    document = document if isinstance(document, dict) else {"data": document}
    rows = document.pop("data")
    if type(rows) is not list or str in set(map(type, rows)):
        return None
    # The decoder lets a repeated key pass, so count what looks like the end of a key.
    text = np.frombuffer(body, np.uint8)
    before_colons = text[np.flatnonzero(text == ord(":")) - 1]
    n_keys = len(rows) * len(first) + len(document) + isinstance(head, dict)
    if np.count_nonzero(before_colons <= ord('"')) != n_keys:  # a quote, or white space
        return None
    table = from_rows(list(map(msgspec.structs.astuple, rows)), list(first), limits)
    table.records = [first] * len(rows)  # only their keys are read
    return document | {"data": table}


@lru_cache(maxsize=32)
def _decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """For a list of such records, perhaps in an object beside options that are plain values."""
    names = {f"cell{position}": key for position, key in enumerate(keys)}
    fields: Any = [(name, _CELL) for name in names]
    row: Any = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[row] | dict[str, list[row | str] | _CELL])
