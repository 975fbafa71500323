"""Read a user's table as series: the one that a model is trained on, and later ones."""

from dataclasses import replace

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.data import Dataset, Schema, Table, TableOptions, prepare
from gbdt_core.data.absent import similar_keys
from gbdt_core.data.dataset import (
    read_weights,
    require_rows,
    rows_with_targets,
    table_with_roles,
    zero_weights_error,
)
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.inference.identifiers import may_hold_ids
from gbdt_core.data.parse.columns import parse, resolve
from gbdt_core.data.parse.date_style import DateStyle
from gbdt_core.data.parse.missing import blank_missing_values
from gbdt_core.data.table.cells import shown
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.panel import Panel, SeriesRows
from gbdt_core.forecasting.regularity import check_one_step, on_calendar, with_second_passes
from gbdt_core.forecasting.reshaping import TableShape
from gbdt_core.forecasting.step_finding import Pairs, step_of_dates, step_of_numbers
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.objectives.tasks import infer_target

_MOST_PAIRS = 200_000  # of successive times, from which the length of the step is learnt


def read_training_table(
    table: Table, options: TableOptions, limits: Limits
) -> tuple[Dataset, Panel, Table]:
    """Return a long table, encoded with the time first, its series, and its rows with no target."""
    time = str(options.time)
    series_names = options.series or []
    whole, roles = table_with_roles(table, options, limits)
    table = rows_with_targets(whole, roles)

    skipped = {roles.special["time"], *table.require(series_names, "named by series")}
    others = [table.names[position] for position in roles.features if position not in skipped]
    # A row that weighs nothing is still history, so it must not be dropped as `prepare` would.
    update = {"task": "forecast", "columns": [time, *others], "ignore": None, "weight": None}
    data = prepare(table, options.model_copy(update=update), infer_target, limits)
    # The time foretells a series that has a trend, and that is no leak.
    data.warnings[:] = [
        notice for notice in data.warnings if (notice.code, notice.column) != ("target_leak", time)
    ]
    weights = None
    if (position := roles.special.get("weight")) is not None:
        weights = _relative_weights(table.raw_column(position))
        data = replace(data, schema=replace(data.schema, weight=table.names[position]))

    times = np.asarray(data.targets.time)
    labels = data.targets.labels
    rows = SeriesRows.read(table, series_names, times, labels, data.values[:, 1:], weights)
    rows = replace(rows, table_rows=None)
    assert data.time_column is not None
    style = None
    if data.time_column.type == "datetime":
        style = data.schema.date_style(data.time_column.name)
        rows = with_second_passes(rows, style.calendar_zone)
    step = _step_of(rows, time, style, omits_zeros=options.gaps == "zero")
    rows, notices = on_calendar(rows, step, time)
    data.warnings.extend(notices)

    panel = Panel.of(rows, step, limits)
    if options.gaps is None:
        check_one_step(panel)
    step.check_reach(panel.last_times, options.horizon or 1)
    return data, panel, _dropped_rows(whole, table)


def _dropped_rows(whole: Table, kept: Table) -> Table:
    """Return the rows of a table that are not among those `kept` of it."""
    if kept.n_rows == whole.n_rows:
        return whole.take(np.zeros(0, np.int64))
    is_kept = np.isin(np.asarray(whole.numbered().row_numbers), np.asarray(kept.row_numbers))
    return whole.take(np.flatnonzero(~is_kept))


def _step_of(rows: SeriesRows, time: str, style: DateStyle | None, omits_zeros: bool) -> Step:
    """Learn the calendar of some rows. Their times are plain numbers if they have no `style`."""
    later = rows.follows[rows.times[rows.follows] > rows.times[rows.follows - 1]]
    if not len(later):
        message = f"No series has two different times in {shown(time)}. Check time and series."
        raise GBDTError("too_little_history", message, time)
    if len(later) > _MOST_PAIRS:
        later = np.random.default_rng(0).choice(later, _MOST_PAIRS)
    pairs = Pairs(rows.times[later - 1], rows.times[later])
    if style is None:
        return step_of_numbers(pairs)
    return step_of_dates(np.unique(rows.times), pairs, style, omits_zeros)


def _relative_weights(column: RawColumn) -> Floats:
    """Return the weights [row] of a column, with a mean of 1."""
    weights = read_weights(column)
    if not weights.any():
        raise zero_weights_error(column.name)
    weights = weights / weights.max()  # which keeps their sum from overflowing
    return np.asarray(weights / weights.mean())


class SeriesReader:
    """Reads later tables by the `schema` of the training table, whose first column is the time.

    `shape` is None for a model of format version 2, whose table had the long form.
    """

    def __init__(
        self,
        schema: Schema,
        series_names: tuple[str, ...],
        step: Step,
        shape: TableShape | None = None,
    ) -> None:
        self._schema = schema
        self._series_names = series_names
        self._step = step
        self._shape = shape
        # Later dates and gaps are what a forecast is for, so the encoder warns of neither.
        columns = tuple(
            replace(
                column, has_missing=True, high=None if column.type == "datetime" else column.high
            )
            for column in schema.columns
        )
        self._encoder = Encoder(replace(schema, columns=columns, offered=()))

    def long_table(self, table: Table, limits: Limits = DEFAULT_LIMITS) -> Table:
        """Return a table in the long form. The `table_rows` that `read` gives are of this one."""
        table = require_rows(table)
        if self._shape is not None:
            table = self._shape.lengthen(table, self._schema.notation, limits)
        return blank_missing_values(table, self._schema.missing_values)

    def read(
        self, table: Table, limits: Limits = DEFAULT_LIMITS
    ) -> tuple[SeriesRows, list[Notice]]:
        """Return a table's rows and warnings. It needs only the series and the times."""
        table = self.long_table(table, limits)
        time = self._schema.columns[0].name
        [time_position] = table.require([time], "which holds the times")
        self._check_target_name(table)
        limits.check_shape(table.n_rows, len(self._schema.columns))
        table = self._with_all_columns(table)

        encoded = self._encoder.encode(table)
        times = encoded.values[:, 0]
        others = encoded.values[:, 1:]
        table.raw_column(time_position).check_complete("time", times)
        values = self._target_values(table)
        weights = self._weights(table, ~np.isnan(values))
        rows = SeriesRows.read(table, self._series_names, times, values, others, weights)
        rows = with_second_passes(rows, self._step.zone)
        rows, notices = on_calendar(rows, self._step, time)
        rows.check_grid(self._step)
        warnings = [notice for notice in encoded.warnings if notice.code != "absent_column"]
        return rows, [*warnings, *notices]

    def _check_target_name(self, table: Table) -> None:
        """Refuse a table that lacks the target, but has a new column that may well be it.

        Its newer history would otherwise be taken for steps to forecast.
        """
        target = self._schema.target.name
        if table.locate([target]) != [None]:
            return
        seen_in_training = self._shape.columns if self._shape else ()
        known = {*self._schema.names, *self._series_names, *seen_in_training}
        located = set(table.locate(list(known)))
        unknown = {name: at for at, name in enumerate(table.names) if at not in located}
        suspects = similar_keys(target, unknown)
        if self._shape is not None:
            suspects += [name for name, at in unknown.items() if _holds_amounts(table, at)]
        if suspects:
            message = (
                f"The table has no {shown(target)}, but has {shown(suspects[0])}, which the model "
                f"does not know. If that is newer history, rename it to {shown(target)}. If the "
                "rows are steps to forecast, leave it out."
            )
            raise GBDTError("missing_column", message, target)

    def _weights(self, table: Table, has_value: Bools) -> Floats | None:
        """Return the weights [row], if the table has the model's. A blank row needs none."""
        name = self._schema.weight
        if name is None or (position := table.locate([name])[0]) is None:
            return None
        weights = np.ones(table.n_rows)
        if has_value.any():
            column = self._schema.raw_column(table, position, name)
            weights[has_value] = read_weights(column.take(np.flatnonzero(has_value)))
        return weights

    def _with_all_columns(self, table: Table) -> Table:
        """Add an empty column for each that a table lacks, the target included."""
        names = [column.name for column in self._schema.columns] + [self._schema.target.name]
        for name, position in zip(names, table.locate(names), strict=True):
            if position is None:
                table = table.with_column(name, np.full(table.n_rows, np.nan))
        return table

    def _target_values(self, table: Table) -> Floats:
        """Return the target [row], with NaN for a blank, or refuse a cell that is no number."""
        target = self._schema.target.name
        [position] = table.require([target], "which is the target")
        parsed = parse(self._schema.raw_column(table, position, target), "number")
        resolve([parsed])
        bad_rows = [*parsed.invalid[:1], *np.flatnonzero(np.isinf(parsed.values))[:1]]
        if bad_rows:
            message = f"{{}} is no value of {shown(target)}. Correct it."
            raise parsed.raw.error("invalid_target", int(bad_rows[0]), message)
        return parsed.values


def _holds_amounts(table: Table, position: int) -> bool:
    """Say whether a column has numbers and nothing else, and is not named like an id."""
    if may_hold_ids(table, position):
        return False
    parsed = parse(table.raw_column(position), "number")
    return not len(parsed.invalid) and not np.isnan(parsed.values).all()
