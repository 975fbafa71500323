"""JSON text to Python values, within the limits of size and depth."""

from itertools import chain
from typing import Any

import jiter

from app.readers.text import count
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits


def parse_json(text: bytes, limits: Limits, line: int | None = None) -> Any:
    """`line` is where the text stands in a file of JSON Lines."""
    try:
        return jiter.from_json(text, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        fault = str(error) if line is None else str(error).replace("at line 1 ", f"at line {line} ")
    if fault.startswith("recursion limit"):
        raise _too_deep(limits)
    if fault.startswith("Detected duplicate key"):
        message = f"The JSON has a {fault[9:][:200]}. Give each key once."
        raise GBDTError("repeated_column", message, row=line)
    remedy = "Correct it, or if this is another format, say so in Content-Type."
    raise UnreadableError("invalid_json", f"The JSON cannot be read: {fault}. {remedy}", row=line)


def count_containers(text: bytes) -> int:
    """At most this many lists and objects are in it."""
    return count(text, b"[") + count(text, b"{")


def check_values(n_values: int, limits: Limits) -> None:
    what = f"The JSON has about {n_values:,} values or more"
    limits.check("max_json_values", n_values, what, "Send CSV or Parquet")


def check_nesting(document: Any, rows: Any, n_containers: int, limits: Limits) -> None:
    """A table's `rows` lie side by side, so most documents have too few others to be deep."""
    items = rows.values() if isinstance(rows, dict) else rows if isinstance(rows, list) else ()
    if items and set(map(type, items)) <= {list, dict}:
        n_containers -= len(items) - 1
    if n_containers <= limits.max_nesting:
        return
    level = [document]
    for _ in range(limits.max_nesting):
        children = chain.from_iterable(c.values() if type(c) is dict else c for c in level)
        if not (level := [child for child in children if type(child) in (list, dict)]):
            return
    raise _too_deep(limits)


def _too_deep(limits: Limits) -> GBDTError:
    return limits.refusal("max_nesting", "The JSON nests too deeply", "Send a flat table")
