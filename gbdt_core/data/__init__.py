"""Turn raw columns into numbers. A schema is inferred at training, and encodes every later table.

`table` holds the data as it arrived, and `parse` reads one column of it. `inference` makes a
`schema`, and `encoding` applies it through each column's `reading`. `dataset` adds the targets.
"""

from gbdt_core.data.dataset import Dataset, Targets, labelled, prepare
from gbdt_core.data.encoded import Encoded
from gbdt_core.data.options import TableOptions
from gbdt_core.data.schema import Column, Schema, Target
from gbdt_core.data.table.build import as_table
from gbdt_core.data.table.raw import Table

__all__ = [
    "Column",
    "Dataset",
    "Encoded",
    "Schema",
    "Table",
    "TableOptions",
    "Target",
    "Targets",
    "as_table",
    "labelled",
    "prepare",
]
