"""The layout of a CSV file or a sheet made for people: titles, the header, and a row of totals."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from app.readers.options import FileOptions
from app.readers.totals import find_totals
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Schema, Table
from gbdt_core.data.parse.dates import parse_date
from gbdt_core.data.parse.numbers import parse_number
from gbdt_core.data.table.cells import MISSING, Cells, is_blank, shown, text_of
from gbdt_core.data.table.names import checked_names, repeated_name
from gbdt_core.data.table.raw import Layout
from gbdt_core.errors import GBDTError, Notice

SAMPLE_ROWS = 100
Row = tuple[int, Sequence[Any]]  # a line number, and the cells of the row that starts there
_YEAR = re.compile(r"(1[89]|2[01])[0-9]{2}")
_MOST_LEVELS = 4  # the lines that the names of columns may take


@dataclass(frozen=True)
class Header:
    """The number of the last line before a file's rows, its column names, and any warnings."""

    line: int
    names: Sequence[str]
    warnings: list[Notice]
    layout: Layout = "named"
    n_unnamed: int = 0  # as in `Table`

    def table(self, cells: Sequence[Cells], row_numbers: Ints) -> Table:
        """Return the table of some of the rows below it."""
        table = Table(self.names, len(row_numbers), cells, row_numbers=row_numbers)
        return replace(table, warnings=self.warnings, layout=self.layout, n_unnamed=self.n_unnamed)


def find_header(sample: Sequence[Row], options: FileOptions) -> Header:
    """Find the header among a file's first rows, or name the columns of a file that has none."""
    rows = [(line, texts) for line, cells in sample if any(texts := list(map(text_of, cells)))]
    if not rows:
        raise no_rows_error()
    grid = [texts for _, texts in rows]
    if options.expects_no_header and (
        options.header is False or not options.is_trained_header(grid[0])
    ):
        return _without_header(*rows[0], options)
    is_settled = options.skip_rows is not None or (options.header and any(grid[0][1:]))
    at = 0 if is_settled else _header_position(grid)
    if stacked := _stacked_header(grid, at):
        first, last, names = stacked
    else:
        first = last = at
        names = grid[at]
        is_trusted = is_settled or options.expects_names or options.is_trained_header(names)
        if not is_trusted:
            _refuse_values(rows[at][0], names, grid[at + 1 :])
    line = rows[last][0]
    names = _fitted(names, grid[last + 1 :])
    names = [name or _default_name(position) for position, name in enumerate(names)]
    if len(set(names)) < len(names):
        raise repeated_name(Counter(names).most_common(1)[0][0], line)
    if not first:
        return Header(line, names, [])
    message = (
        f"Line {rows[first][0]} is taken for the header, and the lines above it for a title. "
        "If the header is elsewhere, set skip_rows to the number of lines above it."
    )
    return Header(line, names, [Notice("title_skipped", None, message)])


def _refuse_values(line: int, names: Sequence[str], below: Sequence[Sequence[str]]) -> None:
    """Refuse a header that looks like a row of data."""
    if value := _value_among_names(names, below):
        message = (
            f"Line {line} holds values, such as {shown(value)}, where the column names should be. "
            "If the file has no header, set header to false. If these are the names, set header "
            f"to true, or skip_rows to {line - 1}."
        )
        raise GBDTError("no_header", message, row=line)


def _stacked_header(grid: Sequence[Sequence[str]], at: int) -> tuple[int, int, list[str]] | None:
    """Return the first and last row of a header of several lines, and the names that they give.

    `at` is the row that would be taken for a header of one line. Return None if it is one.
    """
    for first in sorted({0, at}):
        for last in range(first + 2, min(first + _MOST_LEVELS + 1, len(grid) - 1)):
            if n_index := _index_width(grid[first:last], grid[last], grid[last + 1 :]):
                names = _joined_names([level[n_index:] for level in grid[first:last]])
                return first, last, [*grid[last][:n_index], *names]
    if not _repeats_a_name(grid[at]) or any(map(_is_measure, grid[at])):
        return None
    # Names repeat where a line above groups them, or where a line below tells them apart.
    for first in range(max(at - 1, 0), min(at + 1, len(grid) - 2)):
        upper = grid[first]
        lower = grid[first + 1]
        below = grid[first + 2 :]
        if len(upper) == len(lower) and _has_word_over_values([lower], below):
            names = _joined_names([upper, lower])
            if not _repeats_a_name(names) and not _value_among_names(lower, below):
                return first, first + 1, names
    return None


def _index_width(
    levels: Sequence[Sequence[str]], last: Sequence[str], below: Sequence[Sequence[str]]
) -> int:
    """Return how many columns the `last` line of a header names, or 0 if it is no such line.

    pandas writes a line for each of the `levels` of its columns' names. It then writes one that
    holds only the names of the first columns, which are its index.
    """
    n_index = sum(map(bool, last))
    if not all(last[:n_index]) or any(map(_is_value, last)):
        return 0
    if not all(len(level) > n_index and level[n_index] for level in levels):
        return 0
    # A second row of data that has only its label looks the same, but for the words above it.
    if _has_word_over_values(levels[1:], below) or _repeats_a_name(levels[0]):
        return n_index
    return 0


def _has_word_over_values(lines: Sequence[Sequence[str]], below: Sequence[Sequence[str]]) -> bool:
    """Say whether the lines have a word in a column that holds only numbers or dates `below`."""
    for line in lines:
        for position, text in enumerate(line):
            if text.lower() in MISSING or _is_value(text):
                continue
            cells = [row[position] for row in below if position < len(row)]
            cells = [cell for cell in cells if cell.lower() not in MISSING]
            if cells and all(map(_is_value, cells)):
                return True
    return False


def _joined_names(levels: Sequence[Sequence[str]]) -> list[str]:
    """Return the first level of names if its names differ, and else each column's levels joined."""
    if all(levels[0]) and not _repeats_a_name(levels[0]):
        return list(levels[0])
    spread = [_spread(level) for level in levels[:-1]]
    columns = zip_longest(*spread, levels[-1], fillvalue="")
    return [" ".join(dict.fromkeys(filter(None, parts))) for parts in columns]


def _spread(groups: Sequence[str]) -> list[str]:
    """Return a line of names in which each also stands for the blank cells to its right."""
    spread = []
    latest = ""
    for name in groups:
        latest = name or latest
        spread.append(latest)
    return spread


def _repeats_a_name(names: Sequence[str]) -> bool:
    filled = [name for name in names if name]
    return len(set(filled)) < len(filled)


def _is_measure(text: str) -> bool:
    """Say whether a cell is a number or a date, other than a year, which may name a column."""
    return _is_value(text) and not _YEAR.fullmatch(text)


def _without_header(line: int, cells: Sequence[str], options: FileOptions) -> Header:
    """Name the columns of a file whose first row has these `cells`, and starts on this line."""
    if options.is_trained_header(cells):
        return Header(line, cells, [])
    names = options.feature_names
    if names is None and options.trained is not None:
        names = _trained_names(options.trained, len(cells))
    n_unnamed = 0 if names or options.trained is None else len(cells)
    return Header(line - 1, checked_names(names, len(cells)), [], "headerless", n_unnamed)


def _trained_names(schema: Schema, width: int) -> list[str] | None:
    """Return the columns of a model's training file, perhaps less its targets, if that many."""
    every = list(schema.file_columns)
    but_targets = [name for name in every if name not in schema.target.columns]
    return next((names for names in (every, but_targets) if len(names) == width), None)


def _value_among_names(row: Sequence[str], below: Sequence[Sequence[str]]) -> str | None:
    """Return a cell which shows that a row holds data: a number or a date over a column of such."""
    if all(map(_is_value, row)) and not all(map(str.isdigit, row)):
        return row[0]
    numbers: dict[str, list[str]] = {}  # the cells below each number that stands over numbers
    for position, text in enumerate(row):
        if _is_value(text):
            cells = [other[position] for other in below if position < len(other)]
            cells = [cell for cell in cells if cell.lower() not in MISSING]
            parser = parse_number if _reads_as(parse_number, text) else parse_date
            if cells and all(_reads_as(parser, cell) for cell in cells):
                if not text.isdecimal() or len(text) > 9 or text in numbers:
                    return text
                numbers[text] = cells
    return None if not numbers or _are_labels(numbers, not row[0]) else next(iter(numbers))


def _are_labels(numbers: Mapping[str, Sequence[str]], has_index: bool) -> bool:
    """Say whether whole numbers name the columns below them: as years do, or 0, 1, 2 and so on."""
    below = [cell for cells in numbers.values() for cell in cells]
    if all(map(_YEAR.fullmatch, numbers)):
        return not all(map(_YEAR.fullmatch, below))
    steps = set(np.diff(list(map(int, numbers))).tolist())
    if len(steps) > 1 or min(steps, default=1) <= 0:
        return False
    from_zero = list(numbers) == ["0", "1"] or (has_index and list(numbers) == ["0"])
    has_fractions = not any(all(map(str.isdecimal, cells)) for cells in numbers.values())
    return len(numbers) > 4 or ((len(numbers) > 2 or from_zero) and (has_fractions or has_index))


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
    n_above = len(filled[at - 1])
    n_names = len(filled[at])
    has_values = _value_among_names(rows[at], rows[at + 1 :]) is not None
    if rows[at - 1][0].startswith("#") or n_above == 1:
        is_header = not has_values or n_names > 2 or at > 1
    else:
        has_values_below = any(_is_value(text) for text in rows[at + 1])
        is_header = not has_values and (has_values_below or 2 * n_above <= n_names)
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
    """Say whether a cell is a number or a date. A word such as "inf" may well name a column."""
    if not any(map(str.isdigit, text)):
        return False
    return _reads_as(parse_number, text) or _reads_as(parse_date, text)


def _reads_as(parser: Callable[[str], tuple[float, ...]], text: str) -> bool:
    return any(value == value for value in parser(text))


def _default_name(position: int) -> str:
    return f"(column {position + 1})"


def no_rows_error() -> GBDTError:
    """Return the error for a file that has no rows of data."""
    return GBDTError(
        "empty_table",
        "The table has no rows. It needs a header line, unless header is false, and a line for "
        "each row. "
        "curl -d strips a file's line ends: send it with --data-binary @FILE.",
    )


def without_extras(table: Table) -> Table:
    """Return a table of observations without empty rows, unnamed empty columns and totals."""
    kept = [
        position
        for position, name in enumerate(table.names)
        if name != _default_name(position) or not is_blank(table.column(position)).all()
    ]
    names = [table.names[p] for p in kept]
    cells = [table.column(p) for p in kept]
    table = replace(table, names=names, cells=cells).without_empty_rows()
    totals = find_totals(table)
    if not len(totals):
        return table
    first = table.row_number(totals[0])
    message = f"Row {first} holds totals, so it is left out."
    if len(totals) > 1:
        message = f"Row {first} and {len(totals) - 1:,} more hold totals, so they are left out."
    table = replace(table, warnings=[*table.warnings, Notice("totals_skipped", None, message)])
    return table.take(np.delete(np.arange(table.n_rows), totals))
