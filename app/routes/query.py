"""Refuse a query parameter that a route does not take, which FastAPI would silently ignore."""

import difflib

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Cookie, Header, Path
from fastapi.routing import APIRoute

from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError

_ELSEWHERE = (Path, Header, Cookie)


async def refuse_unknown_parameters(request: Request) -> None:
    """Raise `unknown_option` for the first key of the query that its route does not know."""
    if not request.scope["query_string"]:
        return
    route: APIRoute = request.scope["route"]
    if "parameters" in (route.openapi_extra or {}):
        return  # The route takes a table, and its reader checks the options wherever they stand.
    known = _parameter_names(route)
    for key in request.query_params:
        name = key.partition(".")[0]  # An entry of a map may be written as `option.key=value`.
        if name not in known:
            raise _unknown_parameter(key, known)


def _parameter_names(route: APIRoute) -> list[str]:
    """Return the query parameters of a route. The keys of a small JSON body count among them."""
    fields = get_flat_params(route.dependant)
    names = [field.alias for field in fields if not isinstance(field.field_info, _ELSEWHERE)]
    bodies = (route.openapi_extra or {}).get("requestBody", {}).get("content", {})
    if "application/json" in bodies:
        names.extend(bodies["application/json"]["schema"].get("properties", ()))
    return list(dict.fromkeys(names))


def _unknown_parameter(key: str, known: list[str]) -> GBDTError:
    sentences = [f"{shown(key)} is not an option here."]
    if close := difflib.get_close_matches(key[:100].lower(), known, 1):
        sentences.append(f"Did you mean {shown(close[0])}?")
    if known:
        sentences.append(f"The options are: {', '.join(known)}.")
    else:
        sentences.append("This route takes none.")
    return GBDTError("unknown_option", " ".join(sentences))
