"""Quotes in a file of tab-separated values.

Some programs quote such a file's cells as they would in CSV. Others write each cell as it is, since
text seldom holds a tab, and then a quote at the start of a cell is part of its text.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

_QUOTED = re.compile(r' *"(?:[^"]++|"")*+" *(?=[\t\r\n]|\Z)')  # a whole cell
_LEFT_OPEN = re.compile(r' *"(?:[^"]++|"")*+\Z')  # a cell that the next line may continue
_CLOSING = re.compile(r'(?:[^"]++|"")*+"[^\t\r\n]*+')  # the end of such a cell
_BARE = re.compile(r"[^\t\r\n]*")


def with_quotes_escaped(lines: Iterable[str]) -> Iterator[str]:
    """Yield tab-separated lines in which the quotes that are text are escaped as in CSV.

    A quote is text if it closes before its cell ends. One that does not close on its line is text
    too, if the next line has as many tabs and so is a row of its own.
    """
    coming = _Lines(lines)
    is_in_cell = False  # whether an earlier line left a quoted cell open
    for line in coming:
        if '"' not in line:
            yield line
            continue
        escaped = []
        position = 0
        if is_in_cell:
            closing = _CLOSING.match(line)
            if closing is None:
                yield line
                continue
            is_in_cell = False
            position = closing.end() + 1
            escaped.append(line[:position])
        while position < len(line):
            if _LEFT_OPEN.match(line, position) and not _ends_its_row(line, coming):
                is_in_cell = True
                escaped.append(line[position:])
                break
            cell, end = _escaped_cell(line, position)
            escaped += [cell, line[end : end + 1]]
            position = end + 1
        yield "".join(escaped)


def _escaped_cell(line: str, start: int) -> tuple[str, int]:
    """Return the cell that starts at this position as CSV would write it, and where it ends."""
    if quoted := _QUOTED.match(line, start):
        return quoted[0], quoted.end()
    bare = _BARE.match(line, start)
    assert bare is not None
    if bare[0].lstrip(" ").startswith('"'):
        return '"' + bare[0].replace('"', '""') + '"', bare.end()
    return bare[0], bare.end()


class _Lines:
    """An iterator over lines that can look ahead."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = iter(lines)
        self._seen = deque[str]()

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        return self._seen.popleft() if self._seen else next(self._lines)

    def next_filled(self) -> str | None:
        """Return the next line that is not blank without passing it, or None if there is none."""
        while not self._seen or not self._seen[-1].strip(" \r\n"):
            line = next(self._lines, None)
            if line is None:
                return None
            self._seen.append(line)
        return self._seen[-1]


def _ends_its_row(line: str, coming: _Lines) -> bool:
    """Say whether a line is a whole row, although it leaves a quote open."""
    n_tabs = line.count("\t")
    if not n_tabs:
        return False
    following = coming.next_filled()
    return following is None or following.count("\t") == n_tabs
