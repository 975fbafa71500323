"""Divide rows into folds: stratified, by group, or in order of time."""

from dataclasses import dataclass

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset
from gbdt_core.errors import GBDTError


@dataclass(frozen=True)
class Fold:
    train: Ints
    held_out: Ints


def make_folds(data: Dataset, n_folds: int, seed: int) -> list[Fold]:
    """At most `n_folds` folds. Under `time`, the fold with the latest rows comes first."""
    if data.time is not None:
        folds = _forward_folds(data.time, data.group, n_folds)
    else:
        assigned = deal(data.y, data.group, n_folds, seed)
        folds = [
            Fold(np.flatnonzero(assigned != k), np.flatnonzero(assigned == k))
            for k in range(n_folds)
        ]
    folds = [fold for fold in folds if len(fold.train) and len(fold.held_out)]
    if not folds:
        unit = "dates" if data.time is not None else "rows" if data.group is None else "groups"
        raise GBDTError(
            "needs_held_out_rows",
            f"The table has too few distinct {unit} to hold any out. Add rows, or give "
            "n_estimators and no folds.",
        )
    return folds


def describe_folds(data: Dataset, folds: list[Fold]) -> str:
    count = "one hold-out" if len(folds) == 1 else f"{len(folds)} folds"
    if data.time is not None:
        return f"{count} of later rows"
    return f"{count}, {'stratified' if data.group is None else 'by group'}"


def deal(y: Floats, group: Ints | None, n_folds: int, seed: int) -> Ints:
    """Each row's fold. Rows, or groups, are ranked by target and dealt out like cards."""
    random = np.random.default_rng(seed)
    if group is not None:
        _, group, sizes = np.unique(group, return_inverse=True, return_counts=True)
        y = np.bincount(group, y) / sizes
    shuffled = random.permutation(len(y))
    ranked = shuffled[np.argsort(y[shuffled], kind="stable")]
    hands = np.tile(np.arange(n_folds), (-(-len(y) // n_folds), 1))
    assigned = np.empty(len(y), np.int64)
    assigned[ranked] = random.permuted(hands, axis=1).ravel()[: len(y)]
    return assigned if group is None else assigned[group]


def _forward_folds(time: Floats, group: Ints | None, n_folds: int) -> list[Fold]:
    """Cut the later half into periods, each judged by a fit on all that came before it.

    Equal times stay together. A group that a fit has seen is not among the rows that judge it.
    """
    times = np.unique(time)
    cuts = np.quantile(time, 0.5 + np.arange(n_folds) / (2 * n_folds), method="higher")
    cuts = np.unique(np.maximum(cuts, times[min(1, len(times) - 1)]))
    folds = []
    for start, stop in zip(cuts, [*cuts[1:], np.inf], strict=True):
        before, during = time < start, (time >= start) & (time < stop)
        if group is not None:
            before &= ~np.isin(group, group[during])
        folds.append(Fold(np.flatnonzero(before), np.flatnonzero(during)))
    return folds[::-1]
