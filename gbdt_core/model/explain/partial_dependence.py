"""Partial dependence: the mean prediction as one column is set to each of some values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded, Table
from gbdt_core.data.table.cells import listed, shown
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model
from gbdt_core.model.explain.background import background_cells
from gbdt_core.model.explain.rules import decode
from gbdt_core.model.explain.shap import expected_given
from gbdt_core.model.forest import Forest


def dependence(model: Model, name: str, n_points: int) -> dict[str, Any]:
    """Return the partial dependence on the column `name`, at up to `n_points` of its values."""
    position = _locate(model, name)
    column = model.schema.columns[position]
    cells = _grid(model, position, n_points)
    # Rows times outputs may be large, so each point is averaged before the next is scored.
    points = [
        (raw.mean(axis=0), model.objective.response(raw).mean(axis=0))
        for raw in _scores_along(model, position, cells)
    ]
    means, predictions = map(np.array, zip(*points, strict=True))
    return {
        "feature": column.name,
        "type": column.type,
        "method": "cover" if model.background is None else "rows",
        "classes": model.schema.target.classes,
        "grid": [decode(column, cell, model.schema.date_style(column.name)) for cell in cells],
        "predictions": predictions,
        "raw": means if model.forest.n_outputs > 1 else means[:, 0],
    }


def _locate(model: Model, name: str) -> int:
    """Return the position of the named column, or refuse one that has no curve."""
    names = [column.name for column in model.schema.columns]
    [position] = Table(names, 0).locate([name])
    if position is None:
        message = f"The model has no column {shown(name)}. Give one of: {listed(names, 20)}."
        raise GBDTError("unknown_column", message, name[:200])
    column = model.schema.columns[position]
    if column.type == "text":
        message = f"{shown(column.name)} is text, which has no curve. Its reasons show its words."
        raise GBDTError("invalid_option", message, column.name)
    if needs_background(model, position):
        message = (
            f"The dependence on {shown(column.name)} is a mean over training rows, and the model "
            "holds none. Export and import it again with with_rows=true."
        )
        raise GBDTError("needs_rows", message, column.name)
    return position


def needs_background(model: Model, position: int) -> bool:
    """Say whether a model lacks the rows that the dependence on the column at `position` takes.

    The nodes' covers can stand in for rows, unless an input mixes this column with others, or
    reads its text.
    """
    if model.background is not None:
        return False
    readers = [each for each in model.forest.features.transforms if position in each.sources]
    return any(len(each.sources) > 1 or each.reads_text for each in readers)


def _scores_along(model: Model, position: int, cells: Floats) -> Iterator[Floats]:
    """Yield the scores [row, output] of the background rows with one column set to each cell.

    With no background there is one row, whose other columns are unknown.
    """
    background, predictor = model.background, model.predictor
    if background is None:
        yield from expected_given(model.forest, position, cells)[:, None]
        return
    # What the column's own texts gave no longer holds once its cells are set.
    stale = {each for each in model.forest.features.transforms if position in each.sources}
    kept = {key: values for key, values in background.text_inputs.items() if key not in stale}
    rows = Encoded(background.values.copy(), text_inputs=kept)
    for cell in cells:
        rows.values[:, position] = cell
        yield predictor.score(rows)[0]


def _grid(model: Model, position: int, n_points: int) -> Floats:
    """Return up to `n_points` encoded cells that span a column, then NaN if it had gaps."""
    column = model.schema.columns[position]
    seen = background_cells(model, position)
    if column.type == "category":
        counts = np.bincount(seen.astype(np.int64), minlength=len(column.levels))
        cells = np.sort(np.argsort(-counts, kind="stable")[:n_points]).astype(np.float64)
    else:
        seen = seen if len(seen) else _around_thresholds(model.forest, position)
        cells = np.unique(seen)
        if len(cells) > n_points:
            cells = np.unique(np.quantile(seen, np.linspace(0, 1, n_points), method="nearest"))
    return np.append(cells, np.nan) if column.has_missing or not len(cells) else cells


def _around_thresholds(forest: Forest, position: int) -> Floats:
    """Return a value between each two of a column's thresholds, and one beyond either end."""
    transforms = enumerate(forest.features.transforms)
    inputs = [i for i, each in transforms if each.is_identity and each.sources == (position,)]
    thresholds = np.unique(forest.nodes["threshold"][np.isin(forest.nodes["input"], inputs)])
    thresholds = thresholds[np.abs(thresholds) < 1e300]
    if not len(thresholds):
        return np.zeros(1)
    margin = np.ptp(thresholds) / 10 or abs(thresholds[0]) / 10 or 1.0
    edges = np.concatenate([[thresholds[0] - margin], thresholds, [thresholds[-1] + margin]])
    middles: Floats = (edges[:-1] + edges[1:]) / 2
    return middles
