"""The columns' effects on a model: for single rows, as importance, and as partial dependence."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Encoded, Table
from gbdt_core.data.table.cells import listed, shown
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model, Prediction
from gbdt_core.model.explain.rules import decode
from gbdt_core.model.explain.shap import expected_given, expected_value, shap_values
from gbdt_core.model.forest import Forest

MAX_SHAP_VALUES = 8_000_000  # the most that `importance` holds in memory at once
_LEADING_WORDS = 5
Direction = Literal["up", "down"]


@dataclass(frozen=True)
class Explanation:
    """The predictions and SHAP values of some rows.

    A row's `effects` add up to its raw score, less `expected_value` and its offset.
    """

    model: Model
    rows: Encoded
    prediction: Prediction
    expected_value: Floats  # [output]
    effects: Floats  # [row, output, column]

    def largest(self, top: int, direction: Direction | None = None) -> Ints:
        """Return the positions [row, rank] of the `top` columns with the largest effects.

        With a `direction`, only the effects that way count, and -1 fills a row that has too few.
        """
        effects = self._leading_effects()
        sizes = {None: np.abs(effects), "up": effects, "down": -effects}[direction]
        ranked = np.argsort(-sizes, axis=1, kind="stable")[:, :top]
        return (
            np.where(np.take_along_axis(sizes, ranked, 1) > 0, ranked, -1) if direction else ranked
        )

    def reasons(self, top: int, direction: Direction | None = None) -> list[list[dict[str, Any]]]:
        """List for each row the name, value and effect of its `top` most influential columns."""
        effects, columns = self._leading_effects(), self.model.schema.columns

        def reason(row: int, j: int) -> dict[str, Any]:
            style = self.model.schema.date_style(columns[j].name)
            value = decode(columns[j], self.rows.values[row, j], style)
            found = {"feature": columns[j].name, "value": value, "effect": effects[row, j]}
            if columns[j].type == "text" and j in self.rows.texts:
                words = self._words(row, j, effects[row, j])
                found |= {"value": self.rows.texts[j][row], "words": words}
            return found

        by_row = enumerate(self.largest(top, direction).tolist())
        return [[reason(row, j) for j in ranked if j >= 0] for row, ranked in by_row]

    def _words(self, row: int, j: int, effect: float) -> list[str]:
        """List the words of a row's text that push its score furthest the way of its effect."""
        output = self._leading_outputs[row]
        weights: dict[str, float] = {}
        for transform in self.model.forest.features.transforms:
            if transform.sources == (j,):
                weights |= transform.word_weights(self.rows.texts[j], row, output)
        pushing = (word for word in weights if weights[word] * effect > 0)
        return sorted(pushing, key=lambda word: -abs(weights[word]))[:_LEADING_WORDS]

    @cached_property
    def _leading_outputs(self) -> Ints:
        outputs = self.model.objective.leading_output(self.prediction.raw)
        return np.broadcast_to(outputs, len(self.effects))

    def _leading_effects(self) -> Floats:
        """Return the effects [row, column] on the output that decides each row's answer."""
        return np.asarray(self.effects[np.arange(len(self.effects)), self._leading_outputs])


def explain_rows(model: Model, rows: Encoded, n_threads: int = 1) -> Explanation:
    """Predict the encoded `rows`, and find their SHAP values."""
    scored = model.forest.features.without_texts(rows)
    prediction = model.predict(scored, n_threads=n_threads)
    effects = shap_values(model.forest, scored, n_threads, model.background)
    return Explanation(model, rows, prediction, expected_value(model.forest), effects)


def importance(model: Model, n_threads: int = 1) -> list[dict[str, Any]]:
    """List each column's splits, gain and mean |SHAP|, the most important column first."""
    forest, columns, background = model.forest, model.schema.columns, model.background
    counts, gains, shares = split_totals(forest, len(columns))
    effects = None
    if background is not None:
        effects = np.zeros(len(columns))
        n_batches = 1 + background.values.size * forest.n_outputs // MAX_SHAP_VALUES
        n_rows = len(background.values)
        for batch in np.array_split(np.arange(n_rows), n_batches):
            by_row = shap_values(forest, background.take(batch), n_threads, background)
            effects += np.abs(by_row).sum(axis=(0, 1))
        effects /= n_rows * forest.n_outputs
    return [
        {
            "feature": columns[j].name,
            "mean_abs_shap": None if effects is None else float(effects[j]),
            "gain": float(gains[j]),
            "gain_share": float(shares[j]),
            "n_splits": int(counts[j]),
            "typical": decode(
                columns[j], _typical(model, j), model.schema.date_style(columns[j].name)
            ),
        }
        for j in np.argsort(-(gains if effects is None else effects), kind="stable").tolist()
    ]


def split_totals(forest: Forest, n_columns: int) -> tuple[Ints, Floats, Floats]:
    """Return the number of splits, their gain, and its share of all gain, each as [column]."""
    splits = forest.nodes[forest.nodes["input"] >= 0]
    player_of, shared = forest.features.players(n_columns)
    players, n_players = player_of[splits["input"]], n_columns + len(shared)
    counts = np.bincount(players, minlength=n_players)
    gains = np.bincount(players, splits["gain"], n_players).astype(np.float64)
    for k, each in enumerate(shared, n_columns):
        counts[list(each.sources)] += counts[k]
        gains[list(each.sources)] += gains[k] * each.shares()
    counts, gains = counts[:n_columns], gains[:n_columns]
    return counts, gains, gains / (gains.sum() or 1)


def dependence(model: Model, feature: str, n_points: int) -> dict[str, Any]:
    """Return the partial dependence on the column `feature`, at up to `n_points` of its values."""
    names = [column.name for column in model.schema.columns]
    [position] = Table(names, 0).locate([feature])
    if position is None:
        message = f"The model has no column {shown(feature)}. Give one of: {listed(names, 20)}."
        raise GBDTError("unknown_column", message, feature[:200])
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
    column, seen = model.schema.columns[position], _background_cells(model, position)
    if column.type == "category":
        counts = np.bincount(seen.astype(np.int64), minlength=len(column.levels))
        cells = np.sort(np.argsort(-counts, kind="stable")[:n_points]).astype(np.float64)
    else:
        seen = seen if len(seen) else _around_thresholds(model.forest, position)
        cells = np.unique(seen)
        if len(cells) > n_points:
            cells = np.unique(np.quantile(seen, np.linspace(0, 1, n_points), method="nearest"))
    return np.append(cells, np.nan) if column.has_missing or not len(cells) else cells


def _typical(model: Model, position: int) -> float:
    """Return a column's median, or its most frequent level, as an encoded cell."""
    column, seen = model.schema.columns[position], _background_cells(model, position)
    if not len(seen):
        return np.nan
    if column.type == "category":
        return float(np.bincount(seen.astype(np.int64)).argmax())
    return float(np.quantile(seen, 0.5, method="nearest"))


def _background_cells(model: Model, position: int) -> Floats:
    """Return a column's finite numbers, or its known levels, in the background rows."""
    column, background = model.schema.columns[position], model.background
    cells = np.zeros(0) if background is None else background.values[:, position]
    if column.type == "category":
        return cells[(cells >= 0) & (cells < len(column.levels))]
    return cells[np.isfinite(cells)]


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
