"""What a model's background rows say of one column."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.model import Model


def typical_cell(model: Model, position: int) -> float:
    """Return a column's median, or its most frequent level, as an encoded cell."""
    column = model.schema.columns[position]
    seen = background_cells(model, position)
    if not len(seen):
        return np.nan
    if column.type == "category":
        return float(np.bincount(seen.astype(np.int64)).argmax())
    return float(np.quantile(seen, 0.5, method="nearest"))


def background_cells(model: Model, position: int) -> Floats:
    """Return a column's finite numbers, or its known levels, in the background rows."""
    column = model.schema.columns[position]
    background = model.background
    cells = np.zeros(0) if background is None else background.values[:, position]
    if column.type == "category":
        return cells[(cells >= 0) & (cells < len(column.levels))]
    return cells[np.isfinite(cells)]
