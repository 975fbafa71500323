"""Hand SHAP values to the library `shap`, for its plots."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Table
from gbdt_core.data.table.cells import as_list
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.tables import Array, Data, to_table


def as_explanation(effects: Floats, expected: float | Floats, X: Data, names: Sequence[str]) -> Any:
    """Return a `shap.Explanation` of the rows of `X`, whose columns have these names.

    `effects` are [row, column] or [row, output, column], and start from `expected` [output].
    """
    if find_spec("shap") is None:
        message = "explanation needs shap. Install it with: pip install shap"
        raise GBDTError("missing_extra", message)
    import shap

    starts = np.full(effects.shape[:-1], expected)
    cells = _cells_for_plots(to_table(X, names), names)
    return shap.Explanation(np.moveaxis(effects, -1, 1), starts, cells, feature_names=names)


def _cells_for_plots(table: Table, names: Sequence[str]) -> Array:
    """Return the cells [row, column] of the columns with these names, as numbers if all are."""
    columns = [
        [None] * table.n_rows if position is None else as_list(table.column(position))
        for position in table.locate(names)
    ]
    cells = np.array(columns, object).T
    with suppress(TypeError, ValueError):  # plots colour their points only by numbers
        cells = cells.astype(float)
    return cells
