"""Write a value as people read it in a report."""

from collections.abc import Mapping


def as_text(value: object, max_length: int = 2_000) -> str:
    """Return any value as text of bounded length. The templates escape it."""
    text = _in_full(value)
    if len(text) <= max_length:
        return text
    return text[: max_length - 1] + "…"


def _in_full(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, Mapping):
        return "; ".join(f"{_in_full(key)}: {_in_full(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_list_entry, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return str(value).encode(errors="replace").decode()  # UTF-8 has no lone surrogates


def _list_entry(value: object) -> str:
    return f"({_in_full(value)})" if isinstance(value, list) else _in_full(value)
