"""Categories as numbers: what each level says about the target, and how common it is."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Column
from gbdt_core.data.folds import assign_folds
from gbdt_core.features.base import Fitted, StoredInput, TrainingRows, Transform
from gbdt_core.features.pooling import pool_rare_levels

MANY_LEVELS = 10  # with more, a row's own label would show through its level's statistic
INNER_FOLDS = 10
MAX_OUTPUTS = 8  # with more classes, only the commonest get a statistic


class LevelLookup(Transform):
    """A number for each level of a category. The last entry is for a missing or unseen level."""

    kinds = ("lookup",)

    def __init__(self, source: int, lookup: Floats) -> None:
        self.sources = (source,)
        self.lookup = lookup

    def transform(self, cells: Floats) -> Floats:
        values = np.empty(len(cells[0]))
        _look_up(self.lookup, cells[0], values)
        return values

    def fits(self, *columns: Column) -> bool:
        return columns[0].type == "category" and len(self.lookup) == len(columns[0].levels) + 1

    def to_stored(self) -> dict[str, Any]:
        [source] = self.sources
        n_levels = len(self.lookup) - 1
        entry = StoredInput(source=source, kind="lookup", n_levels=n_levels, lookup=self.lookup)
        return dict(entry)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = StoredInput.model_validate(stored)
        if entry.lookup is None or len(entry.lookup) != entry.n_levels + 1:
            raise ValueError("a lookup does not match its levels")
        return cls(entry.source, entry.lookup)


def fit_target_statistics(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer, for each category, a statistic of the target for each output, and the levels' counts.

    A level's statistic is its Newton step from the base value, so one formula serves every loss.
    A rare level's would give its rows' targets away, so it is pooled with others.
    """
    data = rows.data
    categories = {
        j: len(column.levels)
        for j, column in enumerate(data.schema.columns)
        if column.levels and not rows.monotone[j]
    }
    if not categories:
        return
    gradients = list(gradients_at_base(rows).values())
    folds = assign_folds(np.zeros(len(data.targets)), rows.fold_groups, INNER_FOLDS, rows.seed)
    for source, n_levels in categories.items():
        codes = np.nan_to_num(data.values[:, source], nan=n_levels).astype(np.int64)
        for lookup, out_of_fold in _statistics(codes, n_levels, gradients, folds):
            yield LevelLookup(source, lookup), out_of_fold


def gradients_at_base(
    rows: TrainingRows, most: int = MAX_OUTPUTS
) -> dict[int, tuple[Floats, Floats]]:
    """Return the weighted gradients and hessians [row] before any tree, by output."""
    objective, targets = rows.objective, rows.data.targets
    base = objective.base_value(targets)
    gradients = objective.first_gradients(targets, base * (targets.earlier is None))
    weight = 1.0 if targets.weight is None else targets.weight
    outputs = np.sort(np.argsort(-base, kind="stable")[:most])
    return {
        k: (gradients[k]["gradient"] * weight, gradients[k]["hessian"] * weight)
        for k in outputs.tolist()
    }


def _statistics(
    codes: Ints, n_levels: int, by_output: list[tuple[Floats, Floats]], folds: Ints
) -> Iterator[tuple[Floats, Floats | None]]:
    """Yield one category's lookups, each with its out-of-fold values [row] if it needs them."""
    if n_levels <= 2:
        yield np.append(np.arange(n_levels), np.nan), None
        return
    bins = folds * (n_levels + 1) + codes
    counts = np.bincount(codes, minlength=n_levels + 1)

    def sums_of(by_row: Floats) -> Floats:
        """Return the sums [fold, level] of some numbers [row]."""
        sums = np.bincount(bins, by_row, INNER_FOLDS * (n_levels + 1))
        return np.asarray(sums, np.float64).reshape(INNER_FOLDS, -1)

    for gradients, hessians in by_output:
        fold_g, fold_h = sums_of(gradients), sums_of(hessians)
        g, h = fold_g.sum(axis=0), fold_h.sum(axis=0)
        prior = _prior(g, h, gradients, hessians)
        lookup = pool_rare_levels(-g / (h + prior), counts)
        if n_levels > MANY_LEVELS:
            without_fold = (fold_g - g) / (h - fold_h + prior)
            yield lookup, without_fold.ravel()[bins]
        else:
            yield lookup, None
    if n_levels > MANY_LEVELS:
        yield counts.astype(float), None


def _prior(g: Floats, h: Floats, gradients: Floats, hessians: Floats) -> float:
    """Return how far to shrink levels toward zero: the variance within over that between them.

    `g` and `h` [level] are the sums of the `gradients` and `hessians` [row]. The ratio is estimated
    by the method of moments, and kept between 1 and 100 average rows.
    """
    is_seen = h > 0
    total = h.sum()
    between = (g[is_seen] ** 2 / h[is_seen]).sum()
    spread = (gradients**2).sum() / (total or 1) * len(gradients)
    within = max(spread - between, 0) / max(len(gradients) - is_seen.sum(), 1)
    excess = between - (is_seen.sum() - 1) * within
    average_row = hessians.mean() or 1.0
    ratio = within * (total - (h**2).sum() / total) / excess if excess > 0 else np.inf
    return float(np.clip(ratio, average_row, 100 * average_row))


@kernel
def _look_up(lookup: Floats, levels: Floats, out: Floats) -> None:
    missing = len(lookup) - 1
    for i in range(len(levels)):
        out[i] = lookup[int(levels[i]) if 0 <= levels[i] < missing else missing]
