"""Every refusal, as an RFC 9457 problem document."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from app.store.errors import (
    ConflictError,
    DiskFullError,
    InvalidNameError,
    NotFoundError,
    QueueFullError,
    is_disk_full,
)
from gbdt_core.errors import ClusterError, GBDTError, LimitError, UnreadableError

RETRY_SOON = {"Retry-After": "5"}

# Any other refusal of the booster is about the table or the options, and has status 422.
_STATUSES = {
    UnreadableError: 400,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    InvalidNameError: 422,
    QueueFullError: 429,
    ClusterError: 503,
    DiskFullError: 507,
}


class Problem(GBDTError):
    """A refusal that has an HTTP status of its own."""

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
        status, code, detail = document["status"], document["code"], document["detail"]
        return cls(status, code, detail, document.get("column"), document.get("row"))

    def document(self) -> dict[str, Any]:
        place = {"column": self.column, "row": self.row}
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.message,
            **{key: value for key, value in place.items() if value is not None},
        }


def as_problem(error: Exception) -> Problem:
    """What to tell the client. Status 500 means a fault of ours, which the caller should log."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, GBDTError):
        status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 422)
        headers = RETRY_SOON if isinstance(error, QueueFullError) else None
        return Problem(status, error.code, error.message, error.column, error.row, headers)
    if isinstance(error, MemoryError):
        return Problem(
            413,
            "out_of_memory",
            "The service ran out of memory. Send a smaller table, or give the service more.",
        )
    if is_disk_full(error):
        return Problem(
            507,
            "disk_full",
            "The service's disk is full, and nothing was stored. Free some space, then try again.",
        )
    if isinstance(error, OperationalError | InterfaceError | PoolTimeoutError):
        detail = "The database does not answer. Try again shortly."
        return Problem(503, "store_unavailable", detail, headers=RETRY_SOON)
    return Problem(500, "internal_error", "The service failed. Its log says where.")


def invalid_options(errors: Sequence[Any], remedy: str) -> Problem:
    """From pydantic's errors, without their inputs: those may be anything, at any size."""
    faults = []
    for error in errors[:5]:
        place = ".".join(str(part)[:100] for part in error["loc"] if part not in ("query", "path"))
        faults.append(f"{place}: {error['msg']}" if place else error["msg"])
    if errors[0]["type"] == "json_invalid":
        return Problem(400, "invalid_json", f"{faults[0]}. {remedy}")
    return Problem(422, "invalid_option", f"{'; '.join(faults)}. {remedy}")


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
