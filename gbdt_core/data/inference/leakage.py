"""Detect target leakage: a column that alone all but determines the target, as a copy would."""

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats

SAMPLE_ROWS, FEWEST_ROWS = 2_000, 30
SCREENING_ROWS = 200  # enough to clear nearly every column of numbers
# A leak may have exceptions. With them, the class changes up to this share as often as by chance.
_SHARE_BY_NUMBER = 0.05
_SHARE_BY_LEVEL = 0.1
_SHARE_BY_GAP = 0.2


class LeakageDetector:
    """Tests columns against the labels `y` [row], on a sample of the rows.

    Sorted by a leaking column, the target changes far less from row to row than it does by chance.
    """

    def __init__(self, y: Floats, has_classes: bool) -> None:
        # In random order, so that a file sorted by its target leaves no trace among tied cells.
        self.rows = np.random.default_rng(0).choice(len(y), min(len(y), SAMPLE_ROWS), replace=False)
        self.rows = self.rows[~np.isnan(y[self.rows])]  # one of several targets may have gaps
        self.has_classes = has_classes
        self.y = y[self.rows] if has_classes else centred_ranks(y[self.rows])
        self.n_classes = len(np.unique(self.y)) if has_classes else 0
        self.by_chance = self._steps(self.y).sum()
        self.screening_by_chance = self._steps(self.y[:SCREENING_ROWS]).sum()
        self._by_target = np.argsort(self.y, kind="stable")

    def leaks(self, values: Floats, is_category: bool) -> bool:
        """Return whether a column's encoded values [row] leak the target."""
        if len(self.y) < FEWEST_ROWS or self.by_chance < 10:
            return False
        cells = values[self.rows]
        if self.has_classes and self._class_decides(np.isnan(cells)):
            return True
        if is_category:
            return self._determines_target(cells)
        if self.n_classes == 2 and self._class_decides(cells == 0):
            return True
        screening = self._sorted_steps(cells[:SCREENING_ROWS]).sum()
        if self.has_classes:  # sorted by the column, the rows fall into one run for each class
            most = self.n_classes - 1 + _SHARE_BY_NUMBER * self.by_chance
            return bool(
                screening <= most < 0.5 * self.by_chance and self._sorted_steps(cells).sum() <= most
            )
        return screening <= 0.5 * self.screening_by_chance and self._follows_target(cells)

    def _class_decides(self, is_blank: Bools) -> bool:
        """Return whether a column is blank in some classes, and filled in the others."""
        by_chance = 2 * is_blank.sum() * (1 - is_blank.mean())
        if by_chance < 10:
            return False
        is_same_class = np.diff(self.y[self._by_target]) == 0
        changes = np.diff(is_blank[self._by_target])[is_same_class]
        share = changes.sum() / max(len(changes), 1) * len(is_blank) / by_chance
        return bool(is_same_class.mean() > 0.5 and share <= _SHARE_BY_GAP)

    def _follows_target(self, cells: Floats) -> bool:
        """Return whether numbers put the rows in the target's order, but for a few of them."""
        ranks = centred_ranks(cells)
        if abs(ranks @ self.y) > 0.9999 * np.sqrt((ranks @ ranks) * (self.y @ self.y)):
            return True
        order = np.argsort(cells, kind="stable")
        directions = np.sign(np.diff(ranks[order])) * np.sign(np.diff(self.y[order]))
        n_moves = np.count_nonzero(directions)
        return bool(n_moves >= 100 and abs(directions.sum()) >= 0.9 * n_moves)

    def _determines_target(self, levels: Floats) -> bool:
        """Return whether most rows share their level with another, and then their target too."""
        in_order = np.sort(levels)
        same = (in_order[1:] == in_order[:-1]) | np.isnan(in_order[:-1])
        steps = self._sorted_steps(levels)[same]
        share = _SHARE_BY_LEVEL if self.has_classes else 0.001
        return bool(same.mean() > 0.5 and steps.sum() <= share * self.by_chance)

    def _sorted_steps(self, cells: Floats) -> Floats:
        """Return the steps of the sample's first rows, once they are sorted by their `cells`."""
        return self._steps(self.y[np.argsort(cells, kind="stable")])

    def _steps(self, y: Floats) -> Floats:
        """Return how much the target changes from each row to the next."""
        steps: Floats = y[1:] - y[:-1]
        return (steps != 0).astype(np.float64) if self.has_classes else steps**2


def centred_ranks(values: Floats) -> Floats:
    """Return ranks centred on zero. Tied values share the mean of their ranks."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts + len(values)) / 2)[codes]
    return ranks
