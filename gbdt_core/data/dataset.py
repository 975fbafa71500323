"""Make a dataset, which is encoded rows with their targets, to learn from or to measure on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import mean
from gbdt_core.data.absent import similar_keys, unknown_keys
from gbdt_core.data.encoded import Encoded
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.inference.columns import (
    InferredColumn,
    describe_column,
    infer_column,
    with_date_form,
)
from gbdt_core.data.inference.schema import SchemaInference, TargetReader
from gbdt_core.data.options import Roles, TableOptions, find_roles, require_target
from gbdt_core.data.parse.columns import parse_complete, resolve
from gbdt_core.data.parse.events import read_events, with_event_values
from gbdt_core.data.parse.levels import Levels
from gbdt_core.data.parse.missing import blank_missing_values
from gbdt_core.data.schema import Column, Schema
from gbdt_core.data.table.cells import distinct_texts, shown
from gbdt_core.data.table.raw import RawColumn, Table
from gbdt_core.data.text import Texts
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import DEFAULT_LIMITS, Limits

# Gives the labels in a later table's target columns, as `Objective.read_labels` does.
LabelReader = Callable[..., Floats]


@dataclass(frozen=True, eq=False)
class Targets:
    """What a model is fitted to. Each field is [row], or None if the table has no such column."""

    # A number, a class's position, or the positive class's probability. Several targets are
    # [row, target], with NaN where a row lacks one.
    labels: Floats
    weight: Floats | None = None  # with a mean of 1
    offset: Floats | None = None  # added to the raw score
    group: Ints | None = None  # rows with the same number are held out together
    time: Floats | None = None  # the latest rows are held out
    event: Floats | None = None  # 1 where the label is a duration that ended, and 0 if censored
    # [row, output]: the raw scores of an earlier model, from which boosting goes on.
    earlier: Floats | None = None
    trend: Floats | None = None  # [row, output]: the raw scores of a trend in time, likewise
    # What an objective has worked out about these rows, such as their order, for the next round.
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    def weights(self) -> Floats:
        """Return `weight` [row], or ones if all rows weigh the same."""
        return np.ones(len(self)) if self.weight is None else self.weight

    def take(self, rows: Ints) -> Self:
        """Return the targets of the rows at these positions."""
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    def by_part(self) -> Iterator[tuple[int, Ints, Self]]:
        """Yield, of several targets, each one's position, the rows that have it, and its targets.

        A target that no row has is left out.
        """
        for position, labels in enumerate(self.labels.T):
            rows = np.flatnonzero(~np.isnan(labels))
            if len(rows):
                of_part = replace(self, labels=labels, earlier=None, trend=None)
                yield position, rows, of_part.take(rows)

    def arrays(self) -> dict[str, Any]:
        """Return those of the fields that hold an array, by name."""
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    def start(self) -> Floats | None:
        """Return what the raw scores hold before any new tree: [row, output], [row, 1] or None."""
        offset = None if self.offset is None else self.offset[:, None]
        parts = [part for part in (offset, self.earlier, self.trend) if part is not None]
        return reduce(np.add, parts) if parts else None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Encoded rows with their targets."""

    schema: Schema
    values: Floats  # [row, column], as an `Encoder` gives them
    targets: Targets
    warnings: list[Notice] = field(default_factory=list)
    row_numbers: Ints | None = None
    flagged: list[tuple[Notice, Ints]] = field(default_factory=list)  # as in `Encoded`
    texts: dict[int, Texts] = field(default_factory=dict)  # as in `Encoded`
    time_column: Column | None = None  # that `targets.time` comes from, in a training table

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def encoded(self) -> Encoded:
        """The rows as a model scores them, without their labels."""
        return Encoded(self.values, self.targets.offset, texts=self.texts)

    def take(self, rows: Ints) -> "Dataset":
        """Return a copy of the rows at these positions."""
        texts = {j: each.take(rows) for j, each in self.texts.items()}
        return Dataset(self.schema, self.values[rows], self.targets.take(rows), texts=texts)

    def row_number(self, row: int) -> int:
        """Return the row's number as the user's file counts it."""
        return int(row + 1 if self.row_numbers is None else self.row_numbers[row])


def prepare(
    table: Table,
    options: TableOptions,
    infer_target: TargetReader,
    limits: Limits = DEFAULT_LIMITS,
    infers_text: bool = False,
) -> Dataset:
    """Infer the schema of a training table, and encode the table by it.

    With `infers_text`, a column of prose is text. Otherwise it is left out, as an id is.
    """
    table, roles = training_rows(table, options, limits)
    require_target(table, roles)
    table, weight = _apply_weights(table, roles.special.get("weight"), {})
    inference = _InMemoryInference(table, roles, infers_text)
    inference.run(roles.features, options, infer_target, limits)
    if (at := roles.special.get("event")) is not None:
        events = table.raw_column(at)
        inference.target = with_event_values(inference.target, events, options.event_value)
    schema = inference.schema()
    columns = inference.columns

    offset = group = time = time_column = event = None
    if (at := roles.special.get("time")) is not None:
        time, time_column = read_times(columns.get(at) or infer_time(table.raw_column(at)))
    if (at := roles.special.get("offset")) is not None:
        offset = parse_complete(table.raw_column(at), "offset")
    if (at := roles.special.get("group")) is not None:
        group = read_groups(table.raw_column(at))
    if (at := roles.special.get("event")) is not None:
        event = read_events(table.raw_column(at), schema.target)
    used = {position: columns[position].values for position in inference.used}
    values = Encoder(schema).encode_training(table, used, inference.buffer)
    targets = Targets(inference.labels, weight, offset, group, time, event)
    inference.warn_of_values(values.T, targets.labels)
    texts = {j: found for j, position in enumerate(used) if (found := columns[position].texts)}
    warnings = inference.warnings()
    return Dataset(
        schema, values, targets, warnings, table.row_numbers, texts=texts, time_column=time_column
    )


def training_rows(table: Table, options: TableOptions, limits: Limits) -> tuple[Table, Roles]:
    """Return the rows of a table that training reads, and the roles of its columns."""
    table, roles = table_with_roles(table, options, limits)
    if options.drop_missing_target:
        table = rows_with_targets(table, roles)
    return table, roles


def table_with_roles(table: Table, options: TableOptions, limits: Limits) -> tuple[Table, Roles]:
    """Return a table with its missing values blanked, and the roles of its columns."""
    table.check_size(limits)
    table = blank_missing_values(options.apply(require_rows(table)))
    return table, find_roles(table, options)


def rows_with_targets(table: Table, roles: Roles) -> Table:
    """Return a training table without the rows that lack a target. Refuse an unreadable target."""
    if not roles.targets:
        return table
    categories = [at for at in roles.targets if roles.types.get(at) == "category"]
    return _with_targets_only(table, roles.targets, categories=categories)


def labelled(
    schema: Schema,
    table: Table,
    read_labels: LabelReader,
    drop_missing_target: bool = False,
    keep_sparse: bool = False,
) -> Dataset:
    """Encode a table with its target by a model's schema. Without weights, rows weigh the same.

    `keep_sparse` is as in `Encoder.encode`.
    """
    table = blank_missing_values(require_rows(table), schema.missing_values)
    target = schema.target
    names = [table.target] if table.target and not target.parts else target.columns
    positions = table.require(names, "which is the model's target")
    if drop_missing_target:
        table = _with_targets_only(table, positions, target.classes or ())
    weights = None if schema.weight is None else table.locate([schema.weight])[0]
    table, weight = _apply_weights(table, weights, schema.notation)
    rows = Encoder(schema).encode(table, keep_sparse)
    if schema.weight is not None and weights is None:
        _refuse_misspelt_weights(schema.weight, unknown_keys(schema, table))
        rows.warnings.append(absent_weights_warning(schema.weight))
    labels = read_labels(*map(partial(schema.raw_column, table), positions, target.columns))
    group = event = None
    if target.group is not None:
        [at] = table.require([target.group], "which says what query a row belongs to")
        group = read_groups(table.raw_column(at))
    if target.event is not None:
        [at] = table.require([target.event], "which says whether a duration has ended")
        event = read_events(table.raw_column(at), target)
    targets = Targets(labels, weight, rows.offset, group, event=event)
    return Dataset(
        schema, rows.values, targets, rows.warnings, table.row_numbers, rows.flagged, rows.texts
    )


def require_rows(table: Table) -> Table:
    """Return a table without its empty rows, or refuse it if it has no others."""
    table = table.without_empty_rows()
    if not table.n_rows:
        raise GBDTError("empty_table", "The table has no rows. Send a header and at least one row.")
    return table


def _refuse_misspelt_weights(name: str, unknown: Sequence[str]) -> None:
    """Refuse a table that seems to have the model's weights under another name."""
    if similar := similar_keys(name, unknown):
        message = (
            f"The model was trained with the weights {shown(name)}, but this table has "
            f"{shown(similar[0])}. Rename that, or remove it to weigh all rows the same."
        )
        raise GBDTError("missing_column", message, name)


def absent_weights_warning(name: str) -> Notice:
    """Return the warning about a table to measure on that lacks the model's weights."""
    message = (
        f"The model was trained with the weights {shown(name)}, but this table has no such column, "
        "so its metrics are unweighted. Add the column to weigh them."
    )
    return Notice("unweighted_metrics", name, message)


def _with_targets_only(
    table: Table,
    targets: Sequence[int],
    classes: Sequence[object] = (),
    categories: Sequence[int] = (),
) -> Table:
    """Drop the rows that have no target, with a warning.

    `classes` are those known already, and `categories` are the targets that were declared as such.
    """
    is_missing = np.ones(table.n_rows, bool)
    for position in targets:
        raw = table.raw_column(position)
        raw.check_scalars()
        if classes:
            values = Levels.of_classes(classes).positions(raw.cells)
        else:
            values = infer_column(raw, "category" if position in categories else None).values
        is_missing &= np.isnan(values)
    rows = np.flatnonzero(is_missing)
    name = table.names[targets[0]]
    if len(rows) == table.n_rows:
        message = f"The target {shown(name)} is missing in every row. Give it values."
        raise GBDTError("invalid_target", message, name)
    if not len(rows):
        return table
    message = (
        f"{len(rows):,} of {table.n_rows:,} rows had no target and were dropped, the first of them "
        f"row {table.row_number(rows[0])}."
    )
    warnings = [*table.warnings, Notice("missing_target_dropped", name, message)]
    return replace(table.take(np.flatnonzero(~is_missing)), warnings=warnings)


def read_weights(raw: RawColumn) -> Floats:
    """Return the weights [row] that a column holds, none of which may be negative."""
    weight = parse_complete(raw, "weight")
    if (weight < 0).any():
        problem = "{} is a negative weight. Use zero or more."
        raise raw.error("invalid_weight", int(np.argmax(weight < 0)), problem)
    return weight


def drop_zero_weights(table: Table, weight: Floats) -> tuple[Table, Floats]:
    """Return a table and its weights [row] without the rows that weigh nothing."""
    if weight.all():
        return table, weight
    rows = np.flatnonzero(weight)
    return table.take(rows), weight[rows]


def zero_weights_error(name: str) -> GBDTError:
    """Return the refusal of a table in which no row has any weight."""
    message = f"Every weight in column {shown(name)} is zero. Give some rows more."
    return GBDTError("invalid_weight", message, name)


class _InMemoryInference(SchemaInference):
    """Schema inference on a whole table, whose values go on to be the training matrix."""

    def __init__(self, table: Table, roles: Roles, infers_text: bool) -> None:
        super().__init__(table, roles, infers_text)
        self.buffer = np.empty((len(roles.features), table.n_rows))  # [feature, row]
        extremes = [] if table.matrix is None else _matrix_extremes(table.matrix)
        self._extremes = dict(enumerate(extremes))

    def _infer_column(self, position: int) -> InferredColumn:
        """Move the values into the buffer at once, so that no column is held twice."""
        column = super()._infer_column(position)
        if self.table.matrix is None:
            values = self.buffer[len(self.columns)]
            values[:] = column.values
            column.values = values
            if column.parsed:
                column.parsed.values = values
        return column

    def _describe(self, position: int) -> Column | None:
        column = self.columns[position]
        extremes = self._extremes.get(position) if column.type == "number" else None
        return describe_column(column, extremes)


def _matrix_extremes(matrix: Floats) -> list[tuple[float, float]]:
    """Return each column's least and greatest value, or NaN if it has any, in one pass."""
    n_rows, width = matrix.shape
    if not matrix.flags.c_contiguous or not width:
        return list(zip(matrix.min(axis=0), matrix.max(axis=0), strict=True))
    # NumPy reduces long rows much faster than short ones, so lay 32 rows side by side.
    n_folded = n_rows - n_rows % 32
    wide = matrix[:n_folded].reshape(-1, 32 * width)
    block_rows = 2048 // width + 8  # a block then stays in the cache for both reductions
    lows = highs = wide[0] if n_folded else matrix[0]
    for start in range(0, len(wide), block_rows):
        block = wide[start : start + block_rows]
        lows = np.minimum(lows, block.min(axis=0))
        highs = np.maximum(highs, block.max(axis=0))
    rest = np.vstack([lows.reshape(-1, width), highs.reshape(-1, width), matrix[n_folded:]])
    return list(zip(rest.min(axis=0), rest.max(axis=0), strict=True))


def _apply_weights(
    table: Table, position: int | None, notation: dict[str, str]
) -> tuple[Table, Floats | None]:
    """Return the rows that have weight, and their weights with a mean of 1 unless all equal."""
    if position is None:
        return table, None
    weight = read_weights(table.raw_column(position, notation))
    if not weight.any():
        raise zero_weights_error(table.names[position])
    # Dividing by the greatest first keeps their sum from overflowing.
    table, weight = drop_zero_weights(table, weight / weight.max())
    return table, None if (weight == 1).all() else weight / mean(weight)


def read_groups(raw: RawColumn) -> Ints:
    """Return each row's group, numbered in the order of their names."""
    raw.check_scalars()
    texts, codes = distinct_texts(raw.cells)
    rank = {text: float(i) if text else np.nan for i, text in enumerate(sorted(set(texts)))}
    groups = np.array([rank[text] for text in texts])[codes]
    raw.check_complete("group", groups)
    return groups.astype(np.int64)


def infer_time(raw: RawColumn) -> InferredColumn:
    """Infer the type of the column that the option `time` names."""
    return infer_column(with_date_form(raw, None, is_time=True))


def read_times(column: InferredColumn) -> tuple[Floats, Column]:
    """Return each row's time, as a number or in seconds since 1970, and its column's entry."""
    name = column.raw.name
    if column.parsed is None:
        message = f"time must name a column of dates or numbers, but {shown(name)} is text."
        raise GBDTError("invalid_time", message, name)
    resolve([column.parsed])
    column.raw.check_complete("time", column.values)
    return column.values.copy(), Column(name, column.type)
