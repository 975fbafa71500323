"""A labelled table, ready to learn from or to measure on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import mean
from gbdt_core.data.cells import distinct_texts, shown
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.inference import Typed, infer, summarise
from gbdt_core.data.leakage import warn_of_leakage
from gbdt_core.data.options import Roles, TableOptions, find_roles, offered_names, require_target
from gbdt_core.data.parsing import check_complete, check_scalars, read_complete, settle
from gbdt_core.data.schema import Schema, Target
from gbdt_core.data.table import Table
from gbdt_core.data.targets import Targets
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import DEFAULT_LIMITS, Limits

# Gives the target that a training table's column is, its labels [row], and warnings about it. It
# takes the table, the column's position, the options, whether `types` calls the column a category,
# and the limits. What a target may be depends on the task, so `objectives/` supplies it.
TargetReader = Callable[
    [Table, int, TableOptions, bool, Limits], tuple[Target, Floats, list[Notice]]
]
# Gives the labels [row] of a later table, from its target's position and the training notation.
LabelReader = Callable[[Table, int, Mapping[str, str]], Floats]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Encoded rows with their targets."""

    schema: Schema
    values: Floats  # [row, column], as an `Encoder` gives them
    targets: Targets
    warnings: list[Notice] = field(default_factory=list)
    row_numbers: Ints | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Ints) -> "Dataset":
        """Return a copy of the rows at these positions."""
        return Dataset(self.schema, self.values[rows], self.targets.take(rows))

    def row_number(self, row: int) -> int:
        """Return the row's number as the user's file counts it."""
        return int(row + 1 if self.row_numbers is None else self.row_numbers[row])


def prepare(
    table: Table, options: TableOptions, infer_target: TargetReader, limits: Limits = DEFAULT_LIMITS
) -> Dataset:
    """Infer the schema of a training table, and encode the table by it."""
    limits.check_shape(table.n_rows, len(table.names))
    table = with_rows(table, options)
    roles = find_roles(table, options)
    at = require_target(table, roles)
    table, weight = _weighted(table, roles.special.get("weight"), {})
    typed, room = _infer_features(table, roles)
    readings = [t.reading for t in typed.values() if t.reading]
    # Columns that prove the notation go first, so that they can settle the target, and it them.
    settle(table, [reading for reading in readings if reading.alternatives is None], {})
    target, y, warnings = infer_target(
        table, at, options, roles.types.get(at) == "category", limits
    )
    settle(table, readings, {})

    columns = summarise(table, typed)
    warn_of_leakage([typed[position] for position in columns], y, target.classes is not None)
    names = {role: table.names[position] for role, position in roles.special.items()}
    schema = Schema(
        tuple(columns.values()),
        target,
        names.get("weight"),
        names.get("offset"),
        offered=offered_names(table, roles, len(columns)),
        notation=table.notation.known(),
        percent_columns=tuple(table.names[r.position] for r in readings if r.has_percent),
    )
    offset, group, time = (roles.special.get(role) for role in ("offset", "group", "time"))
    times = None if time is None else _times(table, time, typed.get(time))
    return Dataset(
        schema,
        _matrix(table, {position: typed[position] for position in columns}, room),
        Targets(
            y,
            weight,
            None if offset is None else read_complete(table, offset, "offset", {}),
            None if group is None else _groups(table, group),
            times,
        ),
        [*table.warnings, *warnings, *(w for item in typed.values() for w in item.warnings)],
        table.row_numbers,
    )


def labelled(schema: Schema, table: Table, read_labels: LabelReader) -> Dataset:
    """Read a table with its target by a model's schema. Rows weigh the same if it has no weight."""
    table = with_rows(table, TableOptions())
    [position] = table.require([table.target or schema.target.name], "which is the model's target")
    weights = None if schema.weight is None else table.locate([schema.weight])[0]
    table, weight = _weighted(table, weights, schema.notation)
    encoded = Encoder(schema).encode(table)
    targets = Targets(read_labels(table, position, schema.notation), weight, encoded.offset)
    return Dataset(schema, encoded.values, targets, encoded.warnings, table.row_numbers)


def with_rows(table: Table, options: TableOptions) -> Table:
    """The table less its empty rows, under the options' notation."""
    table = table.without_empty_rows()
    if not table.n_rows:
        raise GBDTError("empty_table", "The table has no rows. Send a header and at least one row.")
    if options.notation:
        return replace(table, notation=replace(table.notation, given=options.notation))
    return table


def _infer_features(table: Table, roles: Roles) -> tuple[dict[int, Typed], Floats]:
    """Each feature, and the array [feature, row] that its values move to, so none is held twice."""
    typed, room = {}, np.empty((len(roles.features), table.n_rows))
    for position, values in zip(roles.features, room, strict=True):
        item = typed[position] = infer(table, position, roles.types.get(position))
        if table.matrix is None:
            values[:] = item.values
            item.values = values
            if item.reading is not None:
                item.reading.values = values
    return typed, room


def _matrix(table: Table, used: Mapping[int, Typed], room: Floats) -> Floats:
    matrix = table.matrix
    if (
        matrix is not None
        and (matrix.flags.c_contiguous or matrix.flags.f_contiguous)
        and list(used) == list(range(matrix.shape[1]))
        and all(item.type == "number" for item in used.values())
    ):
        return matrix
    for values, item in zip(room, used.values(), strict=False):  # closing the gaps of unused ones
        values[:] = item.values
    return room[: len(used)].T


def _weighted(
    table: Table, position: int | None, stored: Mapping[str, str]
) -> tuple[Table, Floats | None]:
    """The rows that count, and their weights unless those are all the same."""
    if position is None:
        return table, None
    weight = read_weights(table, position, stored)
    if not weight.any():
        raise no_weight(table.names[position])
    weight = weight / weight.max()  # first, so that their sum cannot overflow
    if not weight.all():
        rows = np.flatnonzero(weight)
        table, weight = table.take(rows), weight[rows]
    return table, None if (weight == 1).all() else weight / mean(weight)


def read_weights(table: Table, position: int, stored: Mapping[str, str]) -> Floats:
    weight = read_complete(table, position, "weight", stored)
    if (weight < 0).any():
        problem = "{} is a negative weight. Use zero or more."
        raise table.cell_error("invalid_weight", position, int(np.argmax(weight < 0)), problem)
    return weight


def no_weight(name: str) -> GBDTError:
    message = f"Every weight in column {shown(name)} is zero. Give some rows more."
    return GBDTError("invalid_weight", message, name)


def _groups(table: Table, position: int) -> Ints:
    check_scalars(table, position)
    texts, codes = distinct_texts(table.column(position))
    rank = {text: float(i) if text else np.nan for i, text in enumerate(sorted(set(texts)))}
    groups = np.array([rank[text] for text in texts])[codes]
    check_complete(table, position, "group", groups)
    return groups.astype(np.int64)


def _times(table: Table, position: int, typed: Typed | None) -> Floats:
    typed = typed or infer(table, position, None)
    if typed.reading is None:
        message = f"time must name a column of dates or numbers, but {shown(typed.name)} is text."
        raise GBDTError("invalid_time", message, typed.name)
    settle(table, [typed.reading], {})
    check_complete(table, position, "time", typed.values)
    return typed.values.copy()
