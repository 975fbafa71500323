"""Excel workbooks in the xlsx format."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from app.readers.layout import SAMPLE_ROWS, Header, find_header, no_rows_error
from app.readers.options import FileOptions
from app.readers.xlsx_archive import Formula, check_unpacked_size, uncomputed_formulas
from gbdt_core.data import Table
from gbdt_core.data.table.cells import listed, shown
from gbdt_core.data.table.names import fold
from gbdt_core.data.table.raw import sheets_advice
from gbdt_core.errors import GBDTError, Notice, UnreadableError
from gbdt_core.limits import Limits

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, CalamineError)
_BAD_XML = (ParseError, KeyError, ValueError, OverflowError)


def read_xlsx(file: IO[bytes], options: FileOptions, limits: Limits) -> Iterator[Table]:
    """Yield one table: the sheet that the options name, or else the first that holds a table."""
    try:
        check_unpacked_size(file, limits)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, warnings = _choose_sheet(book, options)
            limits.check_shape(sheet.height - 1, sheet.width)
            grid = _Grid.of(sheet)
            sheets = book.sheet_names
        formulas = uncomputed_formulas(file, sheet.name)
    except GBDTError:
        raise
    except (*_DAMAGE, *_BAD_XML) as error:
        message = (
            f"The file cannot be read as an xlsx workbook ({str(error)[:200]}). Save it as .xlsx "
            "again, unzip it if it is an archive, and with curl send it by --data-binary."
        )
        raise UnreadableError("invalid_workbook", message) from None
    try:
        table = _table(grid, formulas, options)
    except GBDTError as error:
        message = error.message + ("" if options.sheet else sheets_advice(sheets))
        raise GBDTError(error.code, message, error.column, error.row) from None
    yield replace(table, warnings=[*warnings, *table.warnings], sheets=sheets)


@dataclass(frozen=True)
class _Grid:
    """The cells in the used rectangle of a sheet, in which an empty cell is ""."""

    rows: list[list[Any]]
    top: int  # the number of empty rows above it
    left: int  # the number of empty columns to its left
    merged: list[tuple[range, range]]  # the rows and the columns of each merged range within it

    @classmethod
    def of(cls, sheet: CalamineSheet, n_rows: int | None = None) -> "_Grid":
        """Return the cells of a sheet, or of its first rows."""
        rows = sheet.to_python(nrows=n_rows)
        top, left = sheet.start or (0, 0)
        merged = []
        for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges or ():
            heights = range(first_row - top, min(last_row - top + 1, len(rows)))
            widths = range(first_column - left, min(last_column - left + 1, sheet.width))
            if heights and widths and min(heights[0], widths[0]) >= 0:
                merged.append((heights, widths))
        if sum(len(heights) * len(widths) for heights, widths in merged) > len(rows) * sheet.width:
            raise ValueError("its merged cells overlap")
        return cls(rows, top, left, merged)

    def header(self, options: FileOptions) -> Header:
        """Find the header, in which a name may be merged over several rows."""
        n_skipped = max((options.skip_rows or 0) - self.top, 0)
        filled = (at for at in range(n_skipped, len(self.rows)) if not _is_empty(self.rows[at]))
        sample = {at: list(self.rows[at]) for at in islice(filled, SAMPLE_ROWS)}
        for heights, widths in self.merged:
            for at in filter(sample.__contains__, heights):
                sample[at][widths[0]] = self.rows[heights[0]][widths[0]]
        return find_header([(self.top + at + 1, row) for at, row in sample.items()], options)

    def fill_merged(self, start: int, skipped: Collection[int]) -> None:
        """Copy each merged range's value, which only its first cell holds, to its other cells.

        This is done for the ranges from the row `start` on, outside the `skipped` columns. A range
        that is as wide as the table is a heading, and an empty row only makes another one taller.
        """
        is_empty = list(map(_is_empty, self.rows)) if self.merged else []
        for heights, widths in self.merged:
            if heights[0] < start or len(widths) == len(self.rows[0]):
                continue
            value = self.rows[heights[0]][widths[0]]
            for row in heights:
                for column in widths:
                    if not is_empty[row] and column not in skipped:
                        self.rows[row][column] = value


def _is_empty(row: list[Any]) -> bool:
    return row.count("") == len(row)


def _table(grid: _Grid, formulas: Sequence[Formula], options: FileOptions) -> Table:
    """Return the table in a sheet. Its empty rows stay, so that answers line up with the sheet."""
    header = grid.header(options)
    start = header.line - grid.top
    grid.fill_merged(start, _columns_trained_unfilled(header.names, options))
    totals = {formula.row for formula in formulas if formula.is_total}
    _refuse_formulas([each for each in formulas if each.row not in totals], grid, header, options)
    rows = grid.rows[start:]
    for row in totals:  # they have no values to be found by
        if 0 <= row - header.line < len(rows):
            rows[row - header.line] = [""] * len(grid.rows[0])
    while rows and _is_empty(rows[-1]):
        rows.pop()
    if not rows:
        raise no_rows_error()
    flat = list(chain.from_iterable(rows))
    width = len(header.names)
    columns = [list(map(_cell, flat[position::width])) for position in range(width)]
    return header.table(columns, header.line + 1 + np.arange(len(rows)))


def _columns_trained_unfilled(names: Sequence[str], options: FileOptions) -> set[int]:
    """Return the positions of the columns in which a model learnt merged cells as missing."""
    schema = options.trained
    if schema is None or schema.fills_merged_cells:
        return set()
    with_gaps = {fold(column.name) for column in schema.columns if column.has_missing}
    return {position for position, name in enumerate(names) if fold(name) in with_gaps}


def _refuse_formulas(
    formulas: Sequence[Formula], grid: _Grid, header: Header, options: FileOptions
) -> None:
    """Refuse a formula without a value among a table's rows, unless the model does not read it."""
    names = dict(enumerate(header.names, grid.left))
    if options.trained is not None:
        positions = Table(header.names, 0).locate(options.trained.names)
        names = {grid.left + at: header.names[at] for at in positions if at is not None}
    for row, column, _ in formulas:
        if column in names and header.line <= row < grid.top + len(grid.rows):
            message = (
                f"Column {shown(names[column])}, row {row + 1}: the cell is a formula whose value "
                "was never computed. Open the workbook in a spreadsheet program and save it, or "
                "write values in place of the formulas."
            )
            raise GBDTError("formula_without_value", message, names[column], row + 1)


def _cell(value: Any) -> Any:
    """Convert a cell. A workbook stores whole numbers as floats, and empty or error cells as ""."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


def _choose_sheet(
    book: CalamineWorkbook, options: FileOptions
) -> tuple[CalamineSheet, list[Notice]]:
    names, wanted = book.sheet_names, options.sheet
    if wanted is not None:
        choices = {str(i): name for i, name in enumerate(names, 1)}
        choices |= {name.casefold(): name for name in names}
        if wanted.casefold() not in choices:
            message = f"There is no sheet {shown(wanted)}. Set sheet to one of {listed(names, 20)}."
            raise GBDTError("invalid_option", message)
        return _load_sheet(book, choices[wanted.casefold()]), []
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [_load_sheet(book, name) for name in visible or names]
    # A sheet of notes has one column, and an unused one has none.
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1]
    if not (tables := tables or [sheet for sheet in sheets if sheet.height > 1]):
        raise no_rows_error()
    if len(tables) == 1:
        return tables[0], []
    _refuse_like_sheets(tables, options)
    message = (
        f"The sheet {shown(tables[0].name)} is read. To read another, set sheet to "
        f"{listed([sheet.name for sheet in tables[1:]])}."
    )
    return tables[0], [Notice("other_sheets", None, message)]


def _load_sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=True)


def _refuse_like_sheets(sheets: Sequence[CalamineSheet], options: FileOptions) -> None:
    """Refuse to read the first sheet alone if another has most of its columns."""
    first, *others = (_column_names(sheet, options) for sheet in sheets)
    alike = [
        sheet.name
        for sheet, names in zip(sheets[1:], others, strict=True)
        if 2 * len(first & names) > min(len(first), len(names))
    ]
    if alike:
        message = (
            f"The sheet {shown(sheets[0].name)} shares its columns with {listed(alike)}, so the "
            "table could be any of them, or all. Put all rows on one sheet, or set sheet to one of "
            f"{listed([sheet.name for sheet in sheets], 20)}."
        )
        raise GBDTError("ambiguous_sheet", message)


def _column_names(sheet: CalamineSheet, options: FileOptions) -> set[str]:
    """Return the names in a sheet's header, or none if it has no header."""
    try:
        header = _Grid.of(sheet, SAMPLE_ROWS + (options.skip_rows or 0)).header(options)
    except GBDTError:
        return set()
    return set(map(fold, header.names))
