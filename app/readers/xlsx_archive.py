"""What an xlsx workbook's own XML shows: how large it unpacks, and which formulas have no value."""

import posixpath
import re
import zipfile
from collections import Counter
from typing import IO, NamedTuple
from xml.etree import ElementTree

from gbdt_core.limits import Limits

_CELL_BYTES = 32  # what the parser takes for each cell of a sheet's rectangle, filled or not
_PLACE = re.compile(
    rb"""\sr\s*=\s*["']([A-Za-z]{0,9})([0-9]{1,12})["'][^<>/]{0,200}>(?=\s*<(?:\w+:)?[vif])"""
)
_SHARED = re.compile(rb"""t=["']s["'][^<>]{0,200}>\s*<(?:\w+:)?v>([0-9]{1,12})<""")
_FORMULA = re.compile(
    rb"""\sr=["'](?P<column>[A-Za-z]{1,9})(?P<row>[0-9]{1,12})["'](?P<attributes>[^<>/]{0,200})>"""
    rb"\s*<(?:\w+:)?f(?:[^<>]{0,200}/>|[^<>]{0,200}>(?P<text>[^<]{0,9000})</(?:\w+:)?f>)"
    rb"\s*(?:<(?:\w+:)?v>(?P<value>[^<]{0,2}))?"
)
_IS_TEXT = re.compile(rb"""t=["']str""")  # such a formula's value may well be empty
_COLUMN_SUM = re.compile(rb"=?(?:SUM\(|SUBTOTAL\([0-9]+, ?)\$?([A-Z]+)\$?[0-9]+:\$?\1\$?[0-9]+\)")
_RECALCULATES = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


class Formula(NamedTuple):
    """A formula that was never computed. Its row and column count from 0."""

    row: int
    column: int
    is_total: bool  # whether it adds up cells of its own column


def check_unpacked_size(source: IO[bytes], limits: Limits) -> None:
    """Refuse a workbook that is too large to parse.

    This comes before parsing, since one far cell or one long shared text can fill any memory.
    """

    def check(n_bytes: int) -> None:
        what = f"The workbook unpacks to {n_bytes:,} bytes or more"
        remedy = "Clear any cells far from the table, save it as CSV"
        limits.check("max_body_bytes", n_bytes, what, remedy)

    n_cells = 0
    lengths: list[int] = []  # of the texts that cells share
    uses: Counter[bytes] = Counter()  # how many cells hold each of those, by its index
    with zipfile.ZipFile(source) as archive:
        check(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as file:
                xml = file.read(member.file_size + 1)
            if member.filename.lower().endswith("sharedstrings.xml"):
                lengths = [len(entry) for entry in re.split(rb"<(?:\w+:)?si[\s/>]", xml)[1:]]
            height = 0
            columns = {b""}
            for place in _PLACE.finditer(xml):
                height = max(height, int(place[2]))
                columns.add(place[1])
            n_cells += height * max(map(_column_number, columns))
            uses.update(use[1] for use in _SHARED.finditer(xml))
    n_text = sum(lengths[int(i)] * count for i, count in uses.items() if int(i) < len(lengths))
    check(max(n_cells * _CELL_BYTES, n_text))


def uncomputed_formulas(source: IO[bytes], sheet: str) -> list[Formula]:
    """Return the formulas of a sheet for which the workbook holds no value.

    Libraries that write workbooks compute nothing. Some leave the values out. Others store 0 for
    every formula, and ask the program that opens the file to compute them all.
    """
    with zipfile.ZipFile(source) as archive:
        workbook = archive.read("xl/workbook.xml")
        xml = archive.read(_sheet_path(archive, workbook, sheet))
    cells = list(_FORMULA.finditer(xml)) if b"f>" in xml else []
    has_only_zeros = all(cell["value"] == b"0" for cell in cells)
    if not (has_only_zeros and _RECALCULATES.search(workbook)):
        cells = [cell for cell in cells if not cell["value"]]
        cells = [cell for cell in cells if not _IS_TEXT.search(cell["attributes"])]
    formulas = []
    for cell in cells:
        summed = _COLUMN_SUM.fullmatch(cell["text"] or b"")
        is_total = summed is not None and summed[1] == cell["column"]
        formulas.append(Formula(int(cell["row"]) - 1, _column_number(cell["column"]) - 1, is_total))
    return formulas


def _sheet_path(archive: zipfile.ZipFile, workbook: bytes, name: str) -> str:
    """Return the member of the archive that holds the sheet of this name."""
    sheets = ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[name]
    [link] = (value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib for each in links}[link]["Target"]
    path = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
    return {member.lower(): member for member in archive.namelist()}[path.lower()]


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**power for power, code in enumerate(reversed(letters.upper())))
