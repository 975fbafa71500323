"""The one place where exceptions become HTTP statuses and RFC 9457 problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from app.store import errors as store
from app.telemetry.logs import log_exception
from gbdt_core.errors import ClusterError, GBDTError, LimitError, NoProfileError, UnreadableError

PROBLEM_JSON = "application/problem+json"
RETRY_SOON = {"Retry-After": "5"}

# Any other refusal of the booster is about the table or the options, and has status 422.
_STATUSES = {
    UnreadableError: 400,
    store.NotFoundError: 404,
    store.ConflictError: 409,
    NoProfileError: 409,
    LimitError: 413,
    store.InvalidNameError: 422,
    store.QueueFullError: 429,
    ClusterError: 503,
    store.DiskFullError: 507,
}


class Problem(GBDTError):
    """An error with its HTTP status, and any headers that its answer needs."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        column: str | None = None,
        row: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        # A detail may quote a user's text, and JSON escapes can put lone surrogates there.
        super().__init__(code, _printable(detail), column and _printable(column), row)
        self.status = status
        self.headers = headers

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Problem":
        """Rebuild a problem from the result of `document`, as a failed training stores it."""
        status, code, detail = document["status"], document["code"], document["detail"]
        return cls(status, code, detail, document.get("column"), document.get("row"))

    def document(self) -> dict[str, Any]:
        """Return the body of the answer."""
        place = {"column": self.column, "row": self.row}
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.message,
            **{key: value for key, value in place.items() if value is not None},
        }


class OptionError(Problem):
    """A value that an option does not take. `option` names it, unless several are at odds."""

    def __init__(self, detail: str, option: str | None) -> None:
        super().__init__(422, "invalid_option", detail)
        self.option = option and _printable(option[:100])

    def document(self) -> dict[str, Any]:
        """Return the body of the answer."""
        return super().document() | ({"option": self.option} if self.option else {})


def as_problem(error: Exception) -> Problem:
    """Return what to tell the client. Status 500 is a fault of ours, for the caller to log."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, GBDTError):
        status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 422)
        headers = RETRY_SOON if isinstance(error, store.QueueFullError) else None
        return Problem(status, error.code, error.message, error.column, error.row, headers)
    if isinstance(error, MemoryError):
        detail = "The service ran out of memory. Send a smaller table, or give the service more."
        return Problem(413, "out_of_memory", detail)
    if store.is_disk_full(error):
        detail = "The service's disk is full, and nothing was stored."
        return Problem(507, "disk_full", f"{detail} Free some space, then try again.")
    if isinstance(error, OperationalError | InterfaceError | PoolTimeoutError):
        return store_unavailable()
    return Problem(500, "internal_error", "The service failed. Its log says where.")


def store_unavailable() -> Problem:
    """Return the problem of a database that is away."""
    detail = "The database does not answer. Try again shortly."
    return Problem(503, "store_unavailable", detail, headers=RETRY_SOON)


async def handle_error(request: Request, error: Exception) -> Response:
    """Answer any exception with its problem document, and log it if the fault may be ours."""
    if isinstance(error, RequestValidationError):
        problem = invalid_options(error.errors(), "/docs lists this route's options.")
    elif isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "bad_request")
        asked = f"{request.method} {request.scope['path'][:200]}"
        detail = f"{asked}: {error.detail}. /docs lists the routes."
        headers = (
            {"Allow": _allowed_methods(request)} if error.status_code == 405 else error.headers
        )
        problem = Problem(error.status_code, code, detail, headers=headers)
    else:
        problem = as_problem(error)
        if problem.status >= 500 and not isinstance(error, GBDTError):
            log_exception("A request failed.", error)
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if f"{path}/".startswith("/v2/"):  # the Open Inference Protocol has its own shape
        body = orjson.dumps({"error": problem.message})
        return Response(
            body,
            400 if problem.status == 422 else problem.status,
            problem.headers,
            "application/json",
        )
    return Response(orjson.dumps(problem.document()), problem.status, problem.headers, PROBLEM_JSON)


def invalid_options(errors: Sequence[Any], remedy: str) -> Problem:
    """Return the problem for pydantic's errors, without their inputs, which may be of any size."""
    faults = []
    for error in errors[:5]:
        place = ".".join(str(part)[:100] for part in error["loc"] if part not in ("query", "path"))
        faults.append(f"{place}: {error['msg']}" if place else error["msg"])
    if errors[0]["type"] == "json_invalid":
        return Problem(400, "invalid_json", f"{faults[0]}. {remedy}")
    return Problem(422, "invalid_option", f"{'; '.join(faults)}. {remedy}")


def _allowed_methods(request: Request) -> str:
    """List the methods of all the routes for a path. Starlette names those of the first only."""

    def is_served(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] == Match.FULL for route in request.app.routes)

    return ", ".join(filter(is_served, ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"))) or "GET"


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
