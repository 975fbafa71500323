"""The layout of a CSV file or a sheet made for people: titles, the header, and a row of totals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdt_core.data import Table
from gbdt_core.data.cells import distinct_texts, is_blank, shown, text_of
from gbdt_core.data.dates import parse_date
from gbdt_core.data.numbers import parse_number
from gbdt_core.data.parsing import parse
from gbdt_core.data.table import repeated_name
from gbdt_core.errors import GBDTError, Notice

SAMPLE_ROWS = 100
Row = tuple[int, Sequence[Any]]  # a line number, and the cells of the row that starts there
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|totaal|totale|合计|总计|合計", re.I)


@dataclass(frozen=True)
class Header:
    """The number of a file's header line, its column names, and warnings about lines above it."""

    line: int
    names: list[str]
    warnings: list[Notice]


def find_header(sample: Sequence[Row], is_first: bool) -> Header:
    """Find the header among a file's first rows. With `is_first`, it is the first filled row."""
    rows = [(line, texts) for line, cells in sample if any(texts := list(map(text_of, cells)))]
    if not rows:
        raise no_rows_error()
    at = 0 if is_first else _header_position([texts for _, texts in rows])
    line, names = rows[at]
    if not is_first and all(_is_value(name) for name in names) and not all(map(str.isdigit, names)):
        message = (
            f"Line {line} holds values, such as {shown(names[0])}, where the column names should "
            f"be. Add a header line; or if these are the names, set skip_rows to {line - 1}."
        )
        raise GBDTError("no_header", message, row=line)
    names = _fitted(names, [texts for _, texts in rows[at + 1 :]])
    names = [name or _default_name(position) for position, name in enumerate(names)]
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
    """Return the index of the first row that names the columns below it, as a title does not."""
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
    has_values = any(_is_value(text) for text in rows[at])
    if rows[at - 1][0].startswith("#") or above == 1:
        is_header = not has_values or n_names > 2 or at > 1
    else:
        has_values_below = any(_is_value(text) for text in rows[at + 1])
        is_header = not has_values and (has_values_below or 2 * above <= n_names)
    return at if is_header and not all(map(_is_value, filter(None, rows[at]))) else at - 1


def _fitted(names: list[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the header at the width of its rows, if they differ only by trailing delimiters."""
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return names
    width = widths.pop()
    if any(names[width:]) or any(any(row[len(names) :]) for row in rows):
        return names
    return (names + [""] * width)[:width]


def _is_value(text: str) -> bool:
    return any(value == value for value in (*parse_number(text), *parse_date(text)))


def _default_name(position: int) -> str:
    return f"(column {position + 1})"


def no_rows_error() -> GBDTError:
    """Return the error for a file that has no rows of data."""
    return GBDTError(
        "empty_table",
        "The table has no rows. It needs a header line and a line for each row. "
        "curl -d strips a file's line ends: send it with --data-binary @FILE.",
    )


def without_extras(table: Table) -> Table:
    """Return a training table without empty rows, unnamed empty columns and a row of totals."""
    warnings, kept = list(table.warnings), []
    for position, name in enumerate(table.names):
        if name == _default_name(position):
            if is_blank(table.column(position)).all():
                continue
            message = (
                f"Column {position + 1} has no name, so it is called {shown(name)}. "
                "If it only numbers the rows, leave it out with ignore."
            )
            warnings.append(Notice("unnamed_column", name, message))
        kept.append(position)
    names, cells = [table.names[p] for p in kept], [table.column(p) for p in kept]
    table = replace(table, names=names, cells=cells, warnings=warnings).without_empty_rows()
    if table.n_rows > 2 and _ends_with_totals(table):
        message = f"Row {table.row_number(table.n_rows - 1)} holds totals, so it is left out."
        warnings.append(Notice("totals_skipped", None, message))
        return table.take(slice(0, -1))
    return table


def _ends_with_totals(table: Table) -> bool:
    """Return whether the last row alone is labelled as a total, and one of its cells is a sum."""
    last = [text_of(cells[table.n_rows - 1]) for cells in table.cells]
    label = next(position for position, text in enumerate(last) if text)
    if not _TOTAL.fullmatch(last[label]):
        return False
    _, codes = distinct_texts(table.column(label))
    if np.count_nonzero(codes == codes[-1]) > 1:
        return False
    for position in range(label + 1, len(last)):
        if last[position] and _is_value(last[position]):
            values = parse(table.raw_column(position), "number").values
            values = np.where(np.isfinite(values), values / len(values), 0)
            if values[-1] and np.isclose(values[:-1].sum(), values[-1], rtol=1e-3, atol=0):
                return True
    return False
