"""The log: one JSON object per line on standard error.

No line holds a key, a query or a table's cells. Lines are not written through `logging`, where a
request's line would cost more than its prediction.
"""

import asyncio
import logging
import select
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_unwritten = bytearray()  # the lines that `log_soon` has been given in this turn of the event loop


def log(message: str, level: str = "info", **fields: Any) -> None:
    """Write one line, with these fields and the id of the request that is being served."""
    _write(_line(message, level, fields))


def log_soon(message: str, **fields: Any) -> None:
    """From the event loop, write a line at its next turn, in one call with the others of this."""
    line = _line(message, "info", fields)
    if not _unwritten:
        asyncio.get_running_loop().call_soon(_flush)
    elif len(_unwritten) + len(line) > select.PIPE_BUF:
        _flush()  # a longer write to a pipe could be mixed up with another process's
    _unwritten.extend(line)


def _flush() -> None:
    _write(_unwritten)
    _unwritten.clear()


def _line(message: str, level: str, fields: dict[str, Any]) -> bytes:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    if current := request_id.get():
        line["request_id"] = current
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def _write(lines: bytes | bytearray) -> None:
    with suppress(OSError):  # a full disk under the log must not stop the service
        sys.stderr.write(lines.decode())


def log_exception(message: str, error: BaseException, **fields: Any) -> None:
    """Log an exception's type and stack, but not its text, which may quote a row."""
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log(message, "error", error=type(error).__name__, stack=stack, **fields)


class _LibraryHandler(logging.Handler):
    """Passes what libraries report through `logging` on to `log`."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            log_exception(record.getMessage(), record.exc_info[1])
        else:
            log(record.getMessage(), record.levelname.lower())


# For `logging.config.dictConfig`: what libraries have to say goes the same way.
LIBRARY_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"()": _LibraryHandler}},
    "root": {"handlers": ["json"], "level": "WARNING"},
}
