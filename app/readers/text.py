"""Text files, decoded and cut into blocks of whole lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

BLOCK_LENGTH = 2**22


class Lines:
    """Every kind of line end is read as a line feed."""

    def __init__(self, file: TextIO, limits: Limits) -> None:
        self._file = file
        self._limits = limits
        self._is_at_start = True

    def line(self) -> str:
        return self._finished("")

    def block(self) -> str:
        return self._finished(self._file.read(min(BLOCK_LENGTH, self._limits.max_line_length)))

    def _finished(self, start: str) -> str:
        rest = self._file.readline(self._limits.max_line_length + 1)
        length = len(start) - start.rfind("\n") - 1 + len(rest.removesuffix("\n"))
        remedy = "Send the file with its line ends (with curl, by --data-binary)"
        self._limits.check("max_line_length", length, "A line has too many characters", remedy)
        if self._is_at_start:
            self._is_at_start = False
            return (start + rest).removeprefix("\N{BYTE ORDER MARK}")
        return start + rest


@contextmanager
def open_lines(path: Path, encoding: str | None, limits: Limits) -> Iterator[Lines]:
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            yield Lines(file, limits)
    except UnicodeError as error:
        raise undecodable(encoding, error) from None


def undecodable(encoding: str | None, error: UnicodeError | None = None) -> GBDTError:
    near = ""
    if isinstance(error, UnicodeDecodeError):
        near = f", near {error.object[max(error.start - 20, 0) : error.start + 10]!r:.150}"
    return GBDTError(
        "wrong_encoding",
        f"The file is not {encoding or 'UTF-8'} text{near}. Save it as UTF-8, or set encoding: "
        '"cp1252" for Excel on a Western Windows, "utf-16" for its "Unicode Text".',
    )
