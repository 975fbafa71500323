"""Excel workbooks in the xlsx format."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from app.readers.layout import SAMPLE_ROWS, find_header, no_rows_error
from app.readers.options import FileOptions
from gbdt_core.data import Table
from gbdt_core.data.cells import listed, shown
from gbdt_core.errors import GBDTError, Notice, UnreadableError
from gbdt_core.limits import Limits

_CELL_BYTES = 32  # what the parser takes for each cell of a sheet's rectangle, filled or not
_PLACE = re.compile(
    rb"""\sr\s*=\s*["']([A-Za-z]{0,9})([0-9]{1,12})["'][^<>/]{0,200}>(?=\s*<(?:\w+:)?[vif])"""
)
_SHARED = re.compile(rb"""t=["']s["'][^<>]{0,200}>\s*<(?:\w+:)?v>([0-9]{1,12})<""")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, CalamineError)


def read_xlsx(path: Path, options: FileOptions, limits: Limits) -> Iterator[Table]:
    """Yield one table: the sheet that the options name, or else the first that holds a table."""
    try:
        _check_unpacked_size(path, limits)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, warnings = _choose_sheet(book, options.sheet)
            limits.check_shape(sheet.height - 1, sheet.width)
            grid, top = sheet.to_python(), sheet.start[0] if sheet.start else 0
    except GBDTError:
        raise
    except (*_DAMAGE, ValueError, OverflowError) as error:
        message = (
            f"The file cannot be read as an xlsx workbook ({str(error)[:200]}). Save it as .xlsx "
            "again, unzip it if it is an archive, and with curl send it by --data-binary."
        )
        raise UnreadableError("invalid_workbook", message) from None
    rows = [
        (number, row)
        for number, row in enumerate(grid, top + 1)
        if number > (options.skip_rows or 0) and row.count("") < len(row)
    ]
    header = find_header(rows[:SAMPLE_ROWS], is_first=options.skip_rows is not None)
    if not (rows := [(number, row) for number, row in rows if number > header.line]):
        raise no_rows_error()
    flat, width = list(chain.from_iterable(row for _, row in rows)), len(header.names)
    yield Table(
        header.names,
        len(rows),
        [list(map(_cell, flat[position::width])) for position in range(width)],
        row_numbers=np.array([number for number, _ in rows]),
        warnings=warnings + header.warnings,
    )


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


def _check_unpacked_size(path: Path, limits: Limits) -> None:
    """Check the size before parsing: one far cell or one long shared text can fill any memory."""

    def check(n_bytes: int) -> None:
        what = f"The workbook unpacks to {n_bytes:,} bytes or more"
        remedy = "Clear any cells far from the table, save it as CSV"
        limits.check("max_body_bytes", n_bytes, what, remedy)

    n_cells, uses, lengths = 0, Counter[bytes](), list[int]()
    with zipfile.ZipFile(path) as archive:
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
    n_text = sum(lengths[int(i)] * count for i, count in uses.items() if int(i) < len(lengths))
    check(max(n_cells * _CELL_BYTES, n_text))


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**power for power, code in enumerate(reversed(letters.upper())))
