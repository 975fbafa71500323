"""Excel workbooks in the xlsx format."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from app.readers.layout import SAMPLE_ROWS, find_header, no_rows_error
from app.readers.options import FileOptions
from gbdt_core.data import Table
from gbdt_core.data.cells import listed, shown
from gbdt_core.data.table import sheets_advice
from gbdt_core.errors import GBDTError, Notice, UnreadableError
from gbdt_core.limits import Limits

_CELL_BYTES = 32  # what the parser takes for each cell of a sheet's rectangle, filled or not
_PLACE = re.compile(
    rb"""\sr\s*=\s*["']([A-Za-z]{0,9})([0-9]{1,12})["'][^<>/]{0,200}>(?=\s*<(?:\w+:)?[vif])"""
)
_SHARED = re.compile(rb"""t=["']s["'][^<>]{0,200}>\s*<(?:\w+:)?v>([0-9]{1,12})<""")
_UNCOMPUTED = re.compile(  # a formula's cell with no value in it
    rb"""\sr=["']([A-Za-z]{1,9})([0-9]{1,12})["'](?![^<>]{0,200}t=["']str)[^<>/]{0,200}>\s*"""
    rb"<(?:\w+:)?f(?:[^<>]{0,200}/>|[^<]{0,9000}</(?:\w+:)?f>)\s*(?!<(?:\w+:)?v>[^<])"
)
Place = tuple[int, int]  # a cell's row and column, from 0
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, CalamineError)


def read_xlsx(file: IO[bytes], options: FileOptions, limits: Limits) -> Iterator[Table]:
    """Yield one table: the sheet that the options name, or else the first that holds a table."""
    try:
        uncomputed = _look_inside(file, limits)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, warnings = _choose_sheet(book, options.sheet)
            limits.check_shape(sheet.height - 1, sheet.width)
            grid, sheets = sheet.to_python(), book.sheet_names
            # Only the first cell of a merged range has a value. Its last one stands for the rest.
            merged = [last for _, last in sheet.merged_cell_ranges or ()]
    except GBDTError:
        raise
    except (*_DAMAGE, ValueError, OverflowError) as error:
        message = (
            f"The file cannot be read as an xlsx workbook ({str(error)[:200]}). Save it as .xlsx "
            "again, unzip it if it is an archive, and with curl send it by --data-binary."
        )
        raise UnreadableError("invalid_workbook", message) from None
    top, left = sheet.start or (0, 0)
    try:
        table = _table(grid, top, options)
    except GBDTError as error:
        message = error.message + ("" if options.sheet else sheets_advice(sheets))
        raise GBDTError(error.code, message, error.column, error.row) from None
    for code, places, fault in (
        ("merged_cells", merged, "are merged with another. Unmerge them, and fill in each"),
        ("formulas_without_values", uncomputed, "are formulas with no stored value. Open the "
         "workbook in a spreadsheet program, and save it"),
    ):  # fmt: skip
        warnings += _gap_warnings(table, [(row, at - left) for row, at in places], code, fault)
    yield replace(table, warnings=[*warnings, *table.warnings], sheets=sheets)


def _table(grid: list[list[Any]], top: int, options: FileOptions) -> Table:
    """Return the table in a sheet's cells, above which lie `top` empty rows."""
    rows = [
        (number, row)
        for number, row in enumerate(grid, top + 1)
        if number > (options.skip_rows or 0) and row.count("") < len(row)
    ]
    header = find_header(rows[:SAMPLE_ROWS], options)
    if not (rows := [(number, row) for number, row in rows if number > header.line]):
        raise no_rows_error()
    flat, width = list(chain.from_iterable(row for _, row in rows)), len(header.names)
    columns = [list(map(_cell, flat[position::width])) for position in range(width)]
    return header.table(columns, np.array([number for number, _ in rows]))


def _gap_warnings(table: Table, places: list[Place], code: str, fault: str) -> list[Notice]:
    """Return a warning for each column that is empty at some of these places."""
    rows = {table.row_number(row) - 1: row for row in range(table.n_rows)} if places else {}
    first_gaps: dict[str, int] = {}
    for row, at in sorted(places):
        if row in rows and 0 <= at < len(table.names) and table.column(at)[rows[row]] is None:
            first_gaps.setdefault(table.names[at], row + 1)
    start = "Column {}, row {}: this cell and any like it count as missing, since they {}."
    return [
        Notice(code, name, start.format(shown(name), n, fault)) for name, n in first_gaps.items()
    ]


def _cell(value: Any) -> Any:
    """Convert a cell. A workbook stores whole numbers as floats, and empty or error cells as ""."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> tuple[CalamineSheet, list[Notice]]:
    names = book.sheet_names
    if wanted is not None:
        choices = {str(i): name for i, name in enumerate(names, 1)}
        choices |= {name.casefold(): name for name in names}
        if wanted.casefold() not in choices:
            message = f"There is no sheet {shown(wanted)}. Set sheet to one of {listed(names, 20)}."
            raise GBDTError("invalid_option", message)
        return book.get_sheet_by_name(choices[wanted.casefold()]), []
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [book.get_sheet_by_name(name) for name in visible or names]
    # A sheet of notes has one column, and an unused one has none.
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1]
    if not (tables := tables or [sheet for sheet in sheets if sheet.height > 1]):
        raise no_rows_error()
    if len(tables) == 1:
        return tables[0], []
    message = (
        f"The sheet {shown(tables[0].name)} is read. To read another, set sheet to "
        f"{listed([sheet.name for sheet in tables[1:]])}."
    )
    return tables[0], [Notice("other_sheets", None, message)]


def _look_inside(source: IO[bytes], limits: Limits) -> list[Place]:
    """Check a workbook's size, and return where any sheet has a formula with no stored value.

    This comes before parsing, since one far cell or one long shared text can fill any memory.
    """

    def check(n_bytes: int) -> None:
        what = f"The workbook unpacks to {n_bytes:,} bytes or more"
        remedy = "Clear any cells far from the table, save it as CSV"
        limits.check("max_body_bytes", n_bytes, what, remedy)

    n_cells, uses, lengths = 0, Counter[bytes](), list[int]()
    uncomputed: list[Place] = []
    with zipfile.ZipFile(source) as archive:
        check(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as file:
                xml = file.read(member.file_size + 1)
            if member.filename.lower().endswith("sharedstrings.xml"):
                lengths = [len(entry) for entry in re.split(rb"<(?:\w+:)?si[\s/>]", xml)[1:]]
            height, columns = 0, {b""}
            for place in _PLACE.finditer(xml):
                height = max(height, int(place[2]))
                columns.add(place[1])
            n_cells += height * max(map(_column_number, columns))
            uses.update(use[1] for use in _SHARED.finditer(xml))
            formulas = _UNCOMPUTED.finditer(xml) if b"f>" in xml else ()
            uncomputed += ((int(f[2]) - 1, _column_number(f[1]) - 1) for f in formulas)
    n_text = sum(lengths[int(i)] * count for i, count in uses.items() if int(i) < len(lengths))
    check(max(n_cells * _CELL_BYTES, n_text))
    return uncomputed


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**power for power, code in enumerate(reversed(letters.upper())))
