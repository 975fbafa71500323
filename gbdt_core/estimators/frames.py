"""Give a forecast back in the kind of frame that its table came in, with the same type of time.

The answer can then be joined to that table, or to a later one like it, without any conversion.
"""

from datetime import timezone
from typing import Any, Literal, TypedDict

import polars as pl
import pyarrow as pa

from gbdt_core.data.parse.zones import fixed_offset, is_zone
from gbdt_core.estimators.tables import Data


class FrameStyle(TypedDict):
    """The library of a frame, and how it holds its times. Pickles keep it, so it is a dict."""

    library: Literal["polars", "pandas", "arrow"]
    # "date", a unit such as "us", or pandas' "period[M]". None if the times are texts or numbers.
    unit: str | None
    zone: str | None


POLARS_STYLE = FrameStyle(library="polars", unit=None, zone=None)
_POLARS_UNITS: dict[str, Literal["ms", "us", "ns"]] = {"ms": "ms", "us": "us", "ns": "ns"}


def style_of(table: Data, time: str, otherwise: FrameStyle) -> FrameStyle:
    """Return the style of a frame and of its column `time`, or `otherwise` if it is no frame."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return _of_polars_type("polars", table.collect_schema().get(time))
    if isinstance(table, pa.Table):
        return _of_polars_type("arrow", pl.DataFrame(table.schema.empty_table()).schema.get(time))
    if hasattr(table, "iloc"):
        return _of_pandas_type(table.dtypes.get(time))
    return otherwise


def to_frame(columns: dict[str, Any], time: str, zone: str | None, style: FrameStyle) -> Data:
    """Return the columns of an answer as a frame of this style.

    The column `time` is a Polars series of numbers, dates or times. `zone` is that of the
    training table, or None if its times named no zone.
    """
    frame = pl.DataFrame(columns | {time: _in_polars_type(columns[time], style)}, strict=False)
    if style["library"] == "arrow":
        return frame.to_arrow()
    if style["library"] == "polars":
        return frame
    converted = frame.to_pandas()
    if columns[time].dtype.is_temporal():
        converted[time] = _in_pandas_type(converted[time], zone, style)
    return converted


def _of_polars_type(library: Literal["polars", "arrow"], dtype: pl.DataType | None) -> FrameStyle:
    if isinstance(dtype, pl.Datetime):
        return FrameStyle(library=library, unit=dtype.time_unit, zone=dtype.time_zone)
    return FrameStyle(library=library, unit="date" if dtype == pl.Date else None, zone=None)


def _of_pandas_type(dtype: Any) -> FrameStyle:
    name = str(dtype)  # such as "datetime64[ns]" or "datetime64[us, Europe/Oslo]"
    if name.startswith("period["):
        return FrameStyle(library="pandas", unit=name, zone=None)
    if not name.startswith("datetime64["):
        return FrameStyle(library="pandas", unit=None, zone=None)
    unit, _, zone = name.removeprefix("datetime64[").removesuffix("]").partition(", ")
    return FrameStyle(library="pandas", unit=unit, zone=zone or None)


def _in_polars_type(times: pl.Series, style: FrameStyle) -> pl.Series:
    """Give a column of times the unit and the zone of a style, as far as Polars has them."""
    unit, zone = style["unit"], style["zone"]
    if unit in (None, "date") or not times.dtype.is_temporal():
        return times
    if times.dtype == pl.Date:
        times = times.cast(pl.Datetime)
    if zone is None:
        times = times.dt.replace_time_zone(None)
    elif fixed_offset(zone) is None and is_zone(zone):
        if times.dtype == pl.Datetime("us", None):
            times = times.dt.replace_time_zone(zone, ambiguous="earliest")
        times = times.dt.convert_time_zone(zone)
    return times.dt.cast_time_unit(_POLARS_UNITS.get(str(unit), "us"))


def _in_pandas_type(times: Any, zone: str | None, style: FrameStyle) -> Any:
    """Give a pandas column of times the types that Polars lacks: periods, seconds and offsets."""
    unit = style["unit"] or "us"
    if unit.startswith("period["):
        return times.dt.to_period(unit.removeprefix("period[").removesuffix("]"))
    offset = fixed_offset(style["zone"] or zone or "")
    if offset is not None and times.dt.tz is not None:
        times = times.dt.tz_convert(timezone(offset))
    return times.dt.as_unit(unit)
