"""Pick samples of rows, and cut folds: stratified, by group, or in order of time."""

from dataclasses import dataclass, replace

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.dataset import Targets
from gbdt_core.errors import GBDTError


@dataclass(frozen=True)
class Fold:
    """The positions of the rows that one fit learns from, and of those that it is scored on."""

    train: Ints
    held_out: Ints


@dataclass(frozen=True)
class Folds:
    """The folds of one cross-validation."""

    folds: list[Fold]
    method: str  # how they were cut, in words that follow their count, as in "5 folds, stratified"

    def describe(self) -> str:
        """Say how many folds there are and how they were cut."""
        count = "one hold-out" if len(self.folds) == 1 else f"{len(self.folds)} folds"
        return count + self.method


def make_folds(
    targets: Targets, n_folds: int, seed: int, are_queries: bool = False, gap: float = 0
) -> Folds:
    """Cut at most `n_folds` folds. With times, the fold that holds out the latest rows is first.

    If the groups `are_queries` of a ranking, not even a cut in time divides one. A `gap` of time is
    left out between a fold's training rows and its held-out ones.
    """
    if are_queries:
        targets = _dated_by_group(targets)
    if targets.time is not None:
        unit, method = "dates", " of later rows"
        group = targets.group
        if not _groups_end(targets):
            group = None
            method += " of known groups"
        folds = _forward_folds(targets.time, group, n_folds, gap)
    else:
        unit = "rows" if targets.group is None else "groups"
        method = ", stratified" if targets.group is None else ", by group"
        assigned = assign_folds(targets.labels, targets.group, n_folds, seed)
        masks = (assigned == k for k in range(n_folds))
        folds = [Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out)) for held_out in masks]
    folds = [fold for fold in folds if len(fold.train) and len(fold.held_out)]
    if not folds:
        remedy = "Shorten gap." if gap else "Add rows, or give n_estimators and no folds."
        message = f"The table has too few distinct {unit} to hold any out. {remedy}"
        raise GBDTError("needs_held_out_rows", message)
    return Folds(folds, method)


def assign_folds(labels: Floats, group: Ints | None, n_folds: int, seed: int) -> Ints:
    """Return each row's fold, stratified by its label, with every group in one fold.

    Rows, or groups, are sorted by label, and each run of `n_folds` of them is spread over all the
    folds at random.
    """
    random = np.random.default_rng(seed)
    if labels.ndim > 1:
        labels = np.nan_to_num(labels[:, 0])
    if group is not None:
        _, group, sizes = np.unique(group, return_inverse=True, return_counts=True)
        labels = np.bincount(group, labels) / sizes
    shuffled = random.permutation(len(labels))
    ranked = shuffled[np.argsort(labels[shuffled], kind="stable")]
    runs = np.tile(np.arange(n_folds), (-(-len(labels) // n_folds), 1))
    assigned = np.empty(len(labels), np.int64)
    assigned[ranked] = random.permuted(runs, axis=1).ravel()[: len(labels)]
    return assigned if group is None else assigned[group]


def _dated_by_group(targets: Targets) -> Targets:
    """Return targets in which each row has the time of its group's first row."""
    if targets.time is None or targets.group is None:
        return targets
    first = np.full(targets.group.max() + 1, np.inf)
    np.minimum.at(first, targets.group, targets.time)
    return replace(targets, time=first[targets.group])


def _groups_end(targets: Targets) -> bool:
    """Say whether later rows can be held out together with their groups.

    They cannot if the groups span the whole period, since that would leave too few earlier rows.
    """
    if targets.time is None or targets.group is None:
        return True
    apart, in_time = (_forward_folds(targets.time, group, 5) for group in (targets.group, None))
    return 10 * sum(len(fold.train) for fold in apart) >= sum(len(fold.train) for fold in in_time)


def _forward_folds(time: Floats, group: Ints | None, n_folds: int, gap: float = 0) -> list[Fold]:
    """Cut the later half into periods, each held out from a fit on all that came before it.

    Equal times stay together. A group that is held out is not among that fold's training rows.
    """
    times = np.unique(time)
    cuts = np.quantile(time, 0.5 + np.arange(n_folds) / (2 * n_folds), method="higher")
    cuts = np.unique(np.maximum(cuts, times[min(1, len(times) - 1)]))
    folds = []
    for start, stop in zip(cuts, [*cuts[1:], np.inf], strict=True):
        before = time < start - gap
        during = (time >= start) & (time < stop)
        if group is not None:
            before &= ~np.isin(group, group[during])
        folds.append(Fold(np.flatnonzero(before), np.flatnonzero(during)))
    return folds[::-1]


def pick_rows(n_rows: int, most: int) -> Ints:
    """Return the rising positions of up to `most` rows, which depend on `n_rows` alone."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))
