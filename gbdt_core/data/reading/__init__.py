"""How a model reads each of its columns: in the service, in SQL and in an ONNX graph.

There is one `Reading` for each type of column, in a file of its own. `base` says how to give one a
further option.
"""

from typing import Any

from gbdt_core.data.reading.base import Findings, Reading
from gbdt_core.data.reading.category import CategoryReading
from gbdt_core.data.reading.date import DateReading
from gbdt_core.data.reading.number import NumberReading
from gbdt_core.data.reading.text import TextReading
from gbdt_core.data.schema import Column, ColumnType, Schema

__all__ = ["AnyReading", "CategoryReading", "Findings", "offset_reading", "readings_of"]

AnyReading = Reading[Any]

_BY_TYPE: dict[ColumnType, type[AnyReading]] = {
    "number": NumberReading,
    "category": CategoryReading,
    "datetime": DateReading,
    "text": TextReading,
}


def readings_of(schema: Schema) -> list[AnyReading]:
    """Return the reading of each column of a schema, in order."""
    return [_BY_TYPE[column.type](schema, column) for column in schema.columns]


def offset_reading(schema: Schema) -> NumberReading | None:
    """Return the reading of the column that is added to the raw score, if there is one."""
    if schema.offset is None:
        return None
    return NumberReading(schema, Column(schema.offset, "number", is_flag=False))
