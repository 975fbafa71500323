"""Spotting a column that alone all but settles the target, as a leaked copy of it would."""

import numpy as np

from gbdt_core.arrays import Floats

SAMPLE_ROWS, FEWEST_ROWS = 2_000, 30


class GiveawayTest:
    def __init__(self, y: Floats, has_classes: bool) -> None:
        # In random order, so that a file sorted by its target leaves no trace among tied cells.
        self.rows = np.random.default_rng(0).choice(len(y), min(len(y), SAMPLE_ROWS), replace=False)
        self.has_classes = has_classes
        self.y = y[self.rows] if has_classes else _ranks(y[self.rows])
        self.by_chance = self._difference(self.y[1:], self.y[:-1]).sum()

    def gives_away(self, values: Floats, is_category: bool) -> bool:
        if len(self.y) < FEWEST_ROWS or self.by_chance < 10:
            return False
        cells = values[self.rows]
        if not is_category and not self.has_classes:
            ranks = _ranks(cells)
            scale = np.sqrt((ranks @ ranks) * (self.y @ self.y))
            return bool(abs(ranks @ self.y) > 0.9999 * scale)
        # Sorted by such a column, rows have the same target as their neighbours.
        order = np.argsort(cells, kind="stable")
        cells, y = cells[order], self.y[order]
        differences = self._difference(y[1:], y[:-1])
        if not is_category:
            return bool(
                differences.sum()
                <= len(np.unique(y)) - 1 + 0.01 * self.by_chance
                < 0.5 * self.by_chance
            )
        same = (cells[1:] == cells[:-1]) | np.isnan(cells[:-1])
        return bool(same.mean() > 0.5 and differences[same].sum() <= 0.001 * self.by_chance)

    def _difference(self, a: Floats, b: Floats) -> Floats:
        return (a != b).astype(np.float64) if self.has_classes else (a - b) ** 2


def _ranks(values: Floats) -> Floats:
    """Ranks about zero; tied values share the mean of theirs."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts + len(values)) / 2)[codes]
    return ranks
