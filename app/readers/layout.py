"""The layout of a CSV file or a sheet made for people: titles, the header, and a row of totals."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.readers.options import FileOptions
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Schema, Table
from gbdt_core.data.cells import MISSING, Cells, distinct_texts, is_blank, shown, text_of
from gbdt_core.data.dates import parse_date
from gbdt_core.data.numbers import parse_number
from gbdt_core.data.parsing import parse
from gbdt_core.data.table import Layout, checked_names, repeated_name
from gbdt_core.errors import GBDTError, Notice

SAMPLE_ROWS = 100
Row = tuple[int, Sequence[Any]]  # a line number, and the cells of the row that starts there
_YEAR = re.compile(r"(1[89]|2[01])[0-9]{2}")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|totaal|totale|合计|总计|合計", re.I)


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
    line, names = rows[at]
    is_trusted = is_settled or options.header or options.is_trained_header(names)
    if not is_trusted and (value := _value_among_names(names, grid[at + 1 :])):
        message = (
            f"Line {line} holds values, such as {shown(value)}, where the column names should be. "
            "If the file has no header, set header to false. If these are the names, set header "
            f"to true, or skip_rows to {line - 1}."
        )
        raise GBDTError("no_header", message, row=line)
    names = _fitted(names, grid[at + 1 :])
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
    above, n_names = len(filled[at - 1]), len(filled[at])
    has_values = _value_among_names(rows[at], rows[at + 1 :]) is not None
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
