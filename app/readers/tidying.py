"""What a file made for people holds besides data: empty columns, and a row of totals."""

import re
from dataclasses import replace

import numpy as np

from app.readers.layout import is_value, unnamed
from gbdt_core.data import Table
from gbdt_core.data.cells import distinct_texts, is_blank, shown, text_of
from gbdt_core.data.parsing import read
from gbdt_core.errors import Notice

_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|totaal|totale|合计|总计|合計", re.I)


def tidied(table: Table) -> Table:
    """A training file less its unnamed empty columns and its row of totals."""
    warnings, kept = list(table.warnings), []
    for position, name in enumerate(table.names):
        if name == unnamed(position):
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
    """Whether the last row is labelled so, as no other is, and one of its cells is a sum."""
    last = [text_of(cells[table.n_rows - 1]) for cells in table.cells]
    label = next(position for position, text in enumerate(last) if text)
    if not _TOTAL.fullmatch(last[label]):
        return False
    _, codes = distinct_texts(table.column(label))
    if np.count_nonzero(codes == codes[-1]) > 1:
        return False
    for position in range(label + 1, len(last)):
        if last[position] and is_value(last[position]):
            values = read(table, position, "number", {}).values
            values = np.where(np.isfinite(values), values / len(values), 0)
            if values[-1] and np.isclose(values[:-1].sum(), values[-1], rtol=1e-3, atol=0):
                return True
    return False
