"""Encoded rows, and the warnings that arose while they were read."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.table.cells import shown
from gbdt_core.data.table.raw import Table
from gbdt_core.data.text import Texts
from gbdt_core.errors import Notice


@dataclass
class Encoded:
    """Rows ready to score. A value is a number, a level's position, seconds since 1970 or NaN."""

    values: Floats  # [row, column]
    offset: Floats | None = None  # [row]
    warnings: list[Notice] = field(default_factory=list)
    flagged: list[tuple[Notice, Ints]] = field(default_factory=list)  # the rows of each warning
    # By column: the cells of a text column, and those of a category that are not its levels.
    texts: dict[int, Texts] = field(default_factory=dict)
    # By transform: the inputs [row] that were computed from texts which the rows no longer hold.
    text_inputs: dict[Hashable, Floats] = field(default_factory=dict)

    def take(self, rows: Ints | slice) -> "Encoded":
        """Return the rows at these positions, without their warnings."""
        return Encoded(
            self.values[rows],
            None if self.offset is None else self.offset[rows],
            texts={column: texts.take(rows) for column, texts in self.texts.items()},
            text_inputs={key: values[rows] for key, values in self.text_inputs.items()},
        )

    def flag(self, table: Table, code: str, column: str, rows: Ints, message: str) -> None:
        """Add a warning about these rows of a column, if there are any."""
        if len(rows):
            where = f"row {table.row_number(rows[0])}"
            where += f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            notice = Notice(code, column, f"Column {shown(column)}, {where}: {message}")
            self.warnings.append(notice)
            self.flagged.append((notice, rows))
