"""How much each column matters to a model: by its splits, their gain, and its SHAP values."""

from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Encoded
from gbdt_core.model import Model
from gbdt_core.model.explain.background import typical_cell
from gbdt_core.model.explain.rules import decode
from gbdt_core.model.explain.shap import shap_values
from gbdt_core.model.forest import Forest

MAX_SHAP_VALUES = 8_000_000  # the most that `importance` holds in memory at once


def importance(model: Model, n_threads: int = 1) -> list[dict[str, Any]]:
    """List each column's splits, gain and mean |SHAP|, the most important column first.

    A model without background rows has no mean |SHAP|, so its columns are ranked by gain.
    """
    schema = model.schema
    counts, gains, shares = split_totals(model.forest, len(schema.columns))
    effects = None
    if model.background is not None:
        effects = _mean_absolute_effects(model.forest, model.background, n_threads)

    def describe(j: int) -> dict[str, Any]:
        column = schema.columns[j]
        return {
            "feature": column.name,
            "mean_abs_shap": None if effects is None else float(effects[j]),
            "gain": float(gains[j]),
            "gain_share": float(shares[j]),
            "n_splits": int(counts[j]),
            "typical": decode(column, typical_cell(model, j), schema.date_style(column.name)),
        }

    ranked_by = gains if effects is None else effects
    return [describe(j) for j in np.argsort(-ranked_by, kind="stable").tolist()]


def _mean_absolute_effects(forest: Forest, background: Encoded, n_threads: int) -> Floats:
    """Return the mean |SHAP| [column] over the background rows and all outputs."""
    n_rows, n_columns = background.values.shape
    n_batches = 1 + n_rows * n_columns * forest.n_outputs // MAX_SHAP_VALUES
    sums = np.zeros(n_columns)
    for batch in np.array_split(np.arange(n_rows), n_batches):
        effects = shap_values(forest, background.take(batch), n_threads, background)
        sums += np.abs(effects).sum(axis=(0, 1))
    sums /= n_rows * forest.n_outputs
    return sums


def split_totals(forest: Forest, n_columns: int) -> tuple[Ints, Floats, Floats]:
    """Return the number of splits, their gain, and its share of all gain, each as [column]."""
    splits = forest.nodes[forest.nodes["input"] >= 0]
    player_of, shared = forest.features.players(n_columns)
    players = player_of[splits["input"]]
    n_players = n_columns + len(shared)
    counts = np.bincount(players, minlength=n_players)
    gains = np.bincount(players, splits["gain"], n_players).astype(np.float64)
    for k, each in enumerate(shared, n_columns):
        counts[list(each.sources)] += counts[k]
        gains[list(each.sources)] += gains[k] * each.shares()
    counts, gains = counts[:n_columns], gains[:n_columns]
    return counts, gains, gains / (gains.sum() or 1)
