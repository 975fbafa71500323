"""Raw columns to numbers: one schema, settled at training, reads every later table."""

from gbdt_core.table.dataset import Dataset, labelled, prepare
from gbdt_core.table.encode import Encoded
from gbdt_core.table.frames import as_table
from gbdt_core.table.kinds import Column, Target
from gbdt_core.table.options import TableOptions
from gbdt_core.table.raw import Table
from gbdt_core.table.schema import Schema

__all__ = [
    "Column",
    "Dataset",
    "Encoded",
    "Schema",
    "Table",
    "TableOptions",
    "Target",
    "as_table",
    "labelled",
    "prepare",
]
