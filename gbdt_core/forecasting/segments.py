"""Divide the steps on which a forecast is measured: by series, by step ahead, or by a column."""

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Table
from gbdt_core.data.segments import Segments, segments_by
from gbdt_core.data.table.cells import distinct_texts, listed, shown
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.forecast import Forecast


def segments_of(forecast: Forecast, table: Table, name: str) -> Segments:
    """Return the segments of a forecast's rows.

    `table` holds the true values. `name` is one of its columns, or else "series" or "step".
    """
    places = forecast.places()
    if name in places:
        return Segments(*distinct_texts(places[name]))
    long = forecast.model.reader.long_table(table)
    [position] = long.locate([name])
    if position is not None:
        names, codes, is_ordered = segments_by(long, position, forecast.model.model.schema)
        # A step that has no row, as one that gaps=zero has filled, takes the blank at the end.
        codes = np.append(codes, len(names))[_table_rows(forecast, long)]
        return Segments([*names, ""], codes, is_ordered)
    if name == "step":
        return Segments(*distinct_texts(pl.Series(forecast.steps)))
    if name == "series":
        return Segments([", ".join(key) for key in forecast.panel.keys], forecast.series)
    message = (
        f'by is {shown(name)}, which is no column. Set it to "series", to "step" for the steps '
        f"ahead, or to one of {listed(long.names, 20)}."
    )
    raise GBDTError("invalid_option", message)


def _table_rows(forecast: Forecast, table: Table) -> Ints:
    """Return the position [row] in a long table of each forecast's step, or -1 if it is absent."""
    panel = forecast.panel
    rows, _ = forecast.model.reader.read(table)
    series = panel.positions_of(rows.keys)[rows.series]
    rows = rows.take(series >= 0)
    series = series[series >= 0]
    of_table = pl.DataFrame(
        {
            "series": series,
            "step": panel.steps_after_last(series, rows.times),
            "row": rows.table_rows,
        }
    )
    of_forecast = pl.DataFrame(
        {"series": forecast.series, "step": panel.steps_after_last(forecast.series, forecast.times)}
    )
    joined = of_forecast.join(of_table, on=["series", "step"], how="left", maintain_order="left")
    return joined["row"].fill_null(-1).to_numpy()
