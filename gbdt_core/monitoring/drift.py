"""Drift: whether later rows are distributed as a model's training rows were.

A column has drifted if its shift is both real and large. It is real if Fisher's exact test finds
some bin, or all the bins below some edge, to hold another share of the rows than in training, with
Bonferroni's correction for all the tests of the comparison. It is large if the population stability
index (PSI) says so. The test guards small samples, and the index guards large ones. A
handful of rows is seldom a sample at all, but one caller's trials, so it raises no alarm.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Column
from gbdt_core.monitoring.profile import MISSING, UNSEEN, Profile
from gbdt_core.monitoring.statistics import fisher_p_value, stability_index

FALSE_ALARM_RATE = 0.02  # of one comparison, however many columns it has
MIN_PSI = 0.1  # by convention, a smaller shift does not matter
MIN_ROWS = 30  # fewer never count as drifted


@dataclass(frozen=True)
class ColumnDrift:
    """One column of some rows beside the training table. Without rows, its figures are None."""

    name: str
    psi: float | None
    missing_share: float | None
    training_missing_share: float
    out_of_range_share: float | None  # beyond the training range or, of a category, unseen
    drifted: bool
    open_ended: bool  # new values are normal in it, so it never counts as drifted


@dataclass(frozen=True)
class PredictionDrift:
    """Some rows' predictions beside those of training. `psi` is the greatest among the outputs."""

    psi: float | None
    drifted: bool


@dataclass(frozen=True)
class Drift:
    """Some rows beside a model's profile. `drifted` names columns, the greatest PSI first."""

    n_rows: int
    drifted: list[str]
    columns: list[ColumnDrift]
    prediction: PredictionDrift


def compare(
    profile: Profile, columns: Sequence[Column], counts: Ints, open_ended: Collection[str] = ()
) -> Drift:
    """Compare the histograms [histogram, bin] that `Profile.count` gave with those of training.

    The `open_ended` columns, such as a time, are meant to move on, so they never count as drifted.
    """
    n_columns = len(columns)
    is_category = np.array([column.type == "category" for column in columns], bool)
    is_rare = _rare_bins(profile.counts[:n_columns], is_category)
    actual = _pool(counts[:n_columns], is_rare)
    expected = _allow_known_levels(_pool(profile.counts[:n_columns], is_rare), actual)
    column_shift = _Shift(expected, actual, is_ordered=~is_category)

    output_shifts = [_Shift(profile.counts[n_columns:], counts[n_columns:])]
    if profile.held_out is not None:
        output_shifts.append(_Shift(profile.held_out, counts[n_columns:]))

    # Each share is tested from both sides. An output counts once, since all its shifts must agree.
    n_tests = 2 * (column_shift.n_tests + output_shifts[0].n_tests)
    significance = FALSE_ALARM_RATE / max(1, n_tests)
    has_drifted = column_shift.is_drift(significance)
    has_drifted &= np.array([column.name not in open_ended for column in columns], bool)
    by_psi = np.argsort(-column_shift.psi, kind="stable")
    drifted = [columns[j].name for j in by_psi if has_drifted[j]]

    # An overfitted model predicts new rows unlike its training rows. Without held-out rows to show
    # by how much, a shift of the predictions alone proves nothing.
    is_telling = profile.held_out is not None or bool(drifted)
    outputs_differ = np.all([shift.is_drift(significance) for shift in output_shifts], axis=0).any()
    output_psi = np.min([shift.psi for shift in output_shifts], axis=0).max()
    prediction = PredictionDrift(
        psi=float(output_psi) if counts[n_columns:].any() else None,
        drifted=bool(outputs_differ and is_telling),
    )
    edges = profile.edges[:n_columns]
    described = _describe_columns(columns, edges, column_shift, has_drifted, open_ended)
    return Drift(int(counts[0].sum()), drifted, described, prediction)


def combine(drifts: Sequence[Drift]) -> Drift:
    """Sum up the comparisons of several models, each with its own profile, by their worst figures.

    Those with too few rows give figures only if all have too few.
    """
    telling = [drift for drift in drifts if drift.n_rows >= MIN_ROWS] or drifts
    by_name: dict[str, list[ColumnDrift]] = {}
    for drift in telling:
        for column in drift.columns:
            by_name.setdefault(column.name, []).append(column)
    columns = [max(same, key=_severity) for same in by_name.values()]
    worst_first = sorted(columns, key=_severity, reverse=True)
    predictions = [drift.prediction for drift in telling]
    return Drift(
        n_rows=sum(drift.n_rows for drift in drifts),
        drifted=[column.name for column in worst_first if column.drifted],
        columns=columns,
        prediction=max(predictions, key=_severity, default=PredictionDrift(None, drifted=False)),
    )


def _severity(drift: ColumnDrift | PredictionDrift) -> tuple[bool, float]:
    return drift.drifted, drift.psi or 0.0


def _describe_columns(
    columns: Sequence[Column],
    edges: Floats,
    shift: "_Shift",
    has_drifted: Bools,
    open_ended: Collection[str],
) -> list[ColumnDrift]:
    """Return the figures of each column, given its `edges` [column, edge] and its shift."""
    actual, expected = shift.actual, shift.expected
    n_rows = int(actual[:1].sum())
    n_outside = _beyond_range(columns, edges, actual) + actual[:, UNSEEN]
    training_missing = expected[:, MISSING] / expected.sum(axis=1)
    return [
        ColumnDrift(
            name=column.name,
            psi=float(shift.psi[j]) if n_rows else None,
            missing_share=float(actual[j, MISSING] / n_rows) if n_rows else None,
            training_missing_share=float(training_missing[j]),
            out_of_range_share=float(n_outside[j] / n_rows) if n_rows else None,
            drifted=bool(has_drifted[j]),
            open_ended=column.name in open_ended,
        )
        for j, column in enumerate(columns)
    ]


def _beyond_range(columns: Sequence[Column], edges: Floats, counts: Ints) -> Ints:
    """Return the rows [column] that lie below or above each column's training range."""
    ranges = [
        (column.low, column.high) if column.type in ("number", "datetime") else (None, None)
        for column in columns
    ]
    with np.errstate(over="ignore"):
        low, high = np.array(ranges, np.float32).reshape(-1, 2).T
    # An edge ends the bin at its own position, and starts the next one.
    n_below = (counts[:, : MISSING - 1] * (edges <= low[:, None])).sum(axis=1)
    n_above = (counts[:, 1:MISSING] * (edges > high[:, None])).sum(axis=1)
    return np.asarray(n_below + n_above)


class _Shift:
    """The difference between expected and actual counts [histogram, bin]."""

    def __init__(self, expected: Ints, actual: Ints, is_ordered: Bools | bool = True) -> None:
        self.psi = stability_index(expected, actual)
        is_used = expected + actual > 0
        is_cut = is_used[:, :MISSING] & np.reshape(is_ordered, (-1, 1))
        self._is_tested = np.hstack([is_used, is_cut])
        self.n_tests = int(self._is_tested.sum())
        self.expected, self.actual = expected, actual

    def is_drift(self, significance: float) -> Bools:
        """Say of each histogram whether its shift is large, and a test finds it significant."""
        has_enough_rows = self.actual.sum(axis=1) >= MIN_ROWS
        large = np.flatnonzero((self.psi >= MIN_PSI) & has_enough_rows)
        expected, n_expected = _tested_counts(self.expected[large])
        actual, n_actual = _tested_counts(self.actual[large])
        p_values = fisher_p_value(expected, n_expected, actual, n_actual)
        has_drifted = np.zeros(len(self.psi), bool)
        has_drifted[large] = ((p_values < significance) & self._is_tested[large]).any(axis=1)
        return has_drifted


def _tested_counts(counts: Ints) -> tuple[Ints, Ints]:
    """Return the rows in each bin and below each edge [histogram, test], and all [histogram, 1]."""
    below = counts[:, :MISSING].cumsum(axis=1)
    return np.hstack([counts, below]), counts.sum(axis=1, keepdims=True)


def _rare_bins(expected: Ints, is_category: Bools) -> Bools:
    """Mark the bins [column, bin] of the levels that are too rare to be compared one by one.

    Those are the levels between the commonest, and any that the profile counts as unseen.
    """
    is_rare = expected == 0
    is_rare[:, :MISSING:2] = True
    is_rare[:, MISSING:] = False
    return np.asarray(is_rare & is_category[:, None])


def _pool(counts: Ints, is_rare: Bools) -> Ints:
    """Return `counts` [column, bin] with the rare bins gathered in the first."""
    pooled = np.where(is_rare, 0, counts)
    pooled[:, 0] += (counts * is_rare).sum(axis=1)
    return pooled


def _allow_known_levels(expected: Ints, actual: Ints) -> Ints:
    """Return `expected` with no greater share of unseen levels than `actual` has.

    A profile counts the levels that occurred once as unseen, since new rows bring as many new ones.
    But rows may also bring those very levels again, as the training table does. So a shortfall of
    unseen levels is expected among the rare ones, in the first bin.
    """
    share = actual[:, UNSEEN] / np.maximum(actual.sum(axis=1), 1)
    as_many = np.rint(share * expected.sum(axis=1)).astype(np.int64)
    shortfall = np.maximum(expected[:, UNSEEN] - as_many, 0)
    allowed = expected.copy()
    allowed[:, UNSEEN] -= shortfall
    allowed[:, 0] += shortfall
    return allowed
