"""Read a user's table as series: the one that a model is trained on, and later ones."""

from dataclasses import replace

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Dataset, Schema, Table, TableOptions, prepare
from gbdt_core.data.dataset import require_rows, training_rows
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.parse.columns import parse, resolve
from gbdt_core.data.parse.missing import blank_missing_values
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.panel import Panel, SeriesRows
from gbdt_core.limits import Limits
from gbdt_core.objectives.tasks import infer_target


def read_training_table(
    table: Table, options: TableOptions, limits: Limits
) -> tuple[Dataset, Panel]:
    """Return the encoded table, with the time as its first column, and its series."""
    time = str(options.time)
    series_names = options.series or []
    without_blanks = options.model_copy(update={"drop_missing_target": True})
    table, roles = training_rows(table, without_blanks, limits)

    skipped = {roles.special["time"], *table.require(series_names, "named by series")}
    others = [table.names[position] for position in roles.features if position not in skipped]
    update = {"task": "forecast", "columns": [time, *others], "ignore": None}
    data = prepare(table, options.model_copy(update=update), infer_target, limits)
    # The time foretells a series that has a trend, and that is no leak.
    data.warnings[:] = [
        notice for notice in data.warnings if (notice.code, notice.column) != ("target_leak", time)
    ]

    times = np.asarray(data.targets.time)
    rows = SeriesRows.read(table, series_names, times, data.targets.labels, data.values[:, 1:])
    are_dates = data.schema.columns[0].type == "datetime"
    return data, Panel.of(rows, _step_of(rows, time, are_dates))


def _step_of(rows: SeriesRows, time: str, are_dates: bool) -> Step:
    earlier = rows.times[rows.follows - 1]
    later = rows.times[rows.follows]
    advances = later > earlier
    if not advances.any():
        message = f"No series has two different times in {shown(time)}. Check time and series."
        raise GBDTError("too_little_history", message, time)
    return Step.between(earlier[advances], later[advances], are_dates)


class SeriesReader:
    """Reads later tables by the `schema` of the training table, whose first column is the time."""

    def __init__(self, schema: Schema, series_names: tuple[str, ...], step: Step) -> None:
        self._schema = schema
        self._series_names = series_names
        self._step = step
        # Later dates and gaps are what a forecast is for, so the encoder warns of neither.
        columns = tuple(
            replace(
                column, has_missing=True, high=None if column.type == "datetime" else column.high
            )
            for column in schema.columns
        )
        self._encoder = Encoder(replace(schema, columns=columns, offered=()))

    def read(self, table: Table) -> tuple[SeriesRows, list[Notice]]:
        """Return a table's rows and warnings. It needs only the series and the times."""
        table = blank_missing_values(require_rows(table), self._schema.missing_values)
        [time_position] = table.require([self._schema.columns[0].name], "which holds the times")
        table = self._with_all_columns(table)

        encoded = self._encoder.encode(table)
        times = encoded.values[:, 0]
        others = encoded.values[:, 1:]
        table.raw_column(time_position).check_complete("time", times)
        rows = SeriesRows.read(table, self._series_names, times, self._target_values(table), others)
        rows.check_grid(self._step)
        return rows, [notice for notice in encoded.warnings if notice.code != "absent_column"]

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
