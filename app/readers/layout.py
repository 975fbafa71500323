"""Where the header stands in a file made for people."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gbdt_core.data.cells import shown, text_of
from gbdt_core.data.dates import parse_date
from gbdt_core.data.numbers import parse_number
from gbdt_core.data.table import repeated_name
from gbdt_core.errors import GBDTError, Notice

SAMPLE_ROWS = 100
Row = tuple[int, Sequence[Any]]  # a line number, and the cells of the row that starts there


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    warnings: list[Notice]


def find_header(sample: Sequence[Row], is_first: bool) -> Header:
    """The header among a file's first rows. With `is_first`, the user has said where it is."""
    rows = [(line, texts) for line, cells in sample if any(texts := list(map(text_of, cells)))]
    if not rows:
        raise no_rows()
    at = 0 if is_first else _header_position([texts for _, texts in rows])
    line, names = rows[at]
    if not is_first and all(is_value(name) for name in names) and not all(map(str.isdigit, names)):
        message = (
            f"Line {line} holds values, such as {shown(names[0])}, where the column names should "
            f"be. Add a header line; or if these are the names, set skip_rows to {line - 1}."
        )
        raise GBDTError("no_header", message, row=line)
    names = _fitted(names, [texts for _, texts in rows[at + 1 :]])
    names = [name or unnamed(position) for position, name in enumerate(names)]
    if len(set(names)) < len(names):
        raise repeated_name(Counter(names).most_common(1)[0][0], line)
    if not at:
        return Header(line, names, [])
    message = (
        f"Line {line} is taken for the header, and the lines above it for a title. "
        "If the header is elsewhere, set skip_rows to the number of lines above it."
    )
    return Header(line, names, [Notice("title_skipped", None, message)])


def _header_position(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names the columns below it. Titles and group labels leave gaps."""
    filled = [{position for position, text in enumerate(row) if text} for row in rows]
    for at, row in enumerate(rows[:-1]):
        below = filled[at + 1 :]
        counts = Counter(position for positions in below for position in positions)
        used = {position for position, count in counts.items() if 2 * count >= len(below)}
        width = Counter(len(other) for other in reversed(rows[at + 1 :])).most_common(1)[0][0]
        is_comment = row[0].startswith(("# ", "##")) and len(row) != width
        # pandas and R leave the first column, their row index, unnamed.
        has_gaps = used - filled[at] - ({0} if len(row) == width else set())
        if not is_comment and not has_gaps:
            break
    else:
        return 0
    if at == 0:
        return 0
    # Taking data for the header would lose a row silently, so doubt favours the row above.
    above, n_names = len(filled[at - 1]), len(filled[at])
    has_values = any(is_value(text) for text in rows[at])
    if rows[at - 1][0].startswith("#") or above == 1:
        is_header = not has_values or n_names > 2 or at > 1
    else:
        has_values_below = any(is_value(text) for text in rows[at + 1])
        is_header = not has_values and (has_values_below or 2 * above <= n_names)
    return at if is_header and not all(map(is_value, filter(None, rows[at]))) else at - 1


def _fitted(names: list[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The header at the width of its rows, where they differ only by delimiters at the end."""
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return names
    width = widths.pop()
    if any(names[width:]) or any(any(row[len(names) :]) for row in rows):
        return names
    return (names + [""] * width)[:width]


def is_value(text: str) -> bool:
    return any(value == value for value in (*parse_number(text), *parse_date(text)))


def unnamed(position: int) -> str:
    return f"(column {position + 1})"


def no_rows() -> GBDTError:
    return GBDTError(
        "empty_table",
        "The table has no rows. It needs a header line and a line for each row. "
        "curl -d strips a file's line ends: send it with --data-binary @FILE.",
    )
