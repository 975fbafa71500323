"""Detect target leakage: a column that alone all but determines the target, as a copy would."""

import numpy as np

from gbdt_core.compute.arrays import Floats

SAMPLE_ROWS, FEWEST_ROWS = 2_000, 30
SCREENING_ROWS = 200  # enough to clear nearly every column of numbers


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

    def leaks(self, values: Floats, is_category: bool) -> bool:
        """Return whether a column's encoded values [row] leak the target."""
        if len(self.y) < FEWEST_ROWS or self.by_chance < 10:
            return False
        if is_category:
            return self._determines_target(values[self.rows])
        screening = self._sorted_steps(values[self.rows[:SCREENING_ROWS]]).sum()
        if self.has_classes:  # sorted by the column, the rows fall into one run for each class
            most = self.n_classes - 1 + 0.01 * self.by_chance
            return bool(
                screening <= most < 0.5 * self.by_chance
                and self._sorted_steps(values[self.rows]).sum() <= most
            )
        if screening > 0.5 * self.screening_by_chance:
            return False
        ranks = centred_ranks(values[self.rows])
        return bool(abs(ranks @ self.y) > 0.9999 * np.sqrt((ranks @ ranks) * (self.y @ self.y)))

    def _determines_target(self, levels: Floats) -> bool:
        """Return whether most rows share their level with another, and then their target too."""
        in_order = np.sort(levels)
        same = (in_order[1:] == in_order[:-1]) | np.isnan(in_order[:-1])
        steps = self._sorted_steps(levels)[same]
        return bool(same.mean() > 0.5 and steps.sum() <= 0.001 * self.by_chance)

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
