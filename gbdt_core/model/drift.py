"""Drift: whether later rows are distributed as a model's training rows were.

A column has drifted if its shift is both real and large. It is real if Fisher's exact test finds
some bin, or all the bins below some edge, to hold another share of the rows than in training, with
Bonferroni's correction for all the tests of the comparison. It is large if the population stability
index (PSI) says so. The test guards small samples, and the index guards large ones.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Table
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, NoProfileError, Notice
from gbdt_core.model.model import Model
from gbdt_core.model.profile import MISSING, UNSEEN, Profile

FALSE_ALARM_RATE = 0.02  # of one comparison, however many columns it has
MIN_PSI = 0.1  # by convention, a smaller shift does not matter


@dataclass(frozen=True)
class ColumnDrift:
    """One column of some rows beside the training table. Without rows, its figures are None."""

    name: str
    psi: float | None
    missing_share: float | None
    training_missing_share: float
    out_of_range_share: float | None  # beyond the training range or, of a category, unseen
    drifted: bool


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


def require_profile(model: Model) -> Profile:
    """Return a model's profile, or raise the error that says why it has none."""
    if model.profile is None:
        raise NoProfileError("no_profile", why_no_profile(model))
    return model.profile


def why_no_profile(model: Model) -> str:
    """Say why a model has no profile, and how to get one."""
    return (
        "The model has no profile of its training data. If it came from our JSON, export and "
        "import it again with with_rows=true. If it came from another library, a sparse matrix or "
        "an earlier release, retrain it on its table: the new model has one."
    )


def table_drift(model: Model, chunks: Iterable[Table], n_threads: int = 1) -> dict[str, Any]:
    """Return the fields of `Drift` for a table that comes in chunks, with its `warnings`."""
    profile, warnings = require_profile(model), dict[tuple[str, str | None], Notice]()
    counts = np.zeros_like(profile.counts)
    for chunk in chunks:
        rows = model.encode(_with_all_columns(model, chunk))
        predictions = model.predict(rows, n_threads=n_threads).response
        counts += profile.count(model.schema.columns, rows.values, rows.flagged, predictions)
        for notice in rows.warnings:
            warnings.setdefault((notice.code, notice.column), notice)
    if not counts.any():
        raise GBDTError("empty_table", "The table has no rows. Send a header and at least one row.")
    return asdict(compare(model, counts)) | {"warnings": list(warnings.values())}


def compare(model: Model, counts: Ints) -> Drift:
    """Compare the histograms [histogram, bin] that `Profile.count` gave with those of training."""
    profile, columns = require_profile(model), model.schema.columns
    n_columns, n_rows = len(columns), int(counts[0].sum())
    is_category = np.array([column.type == "category" for column in columns], bool)
    expected = _pool_rare_levels(profile.counts[:n_columns], is_category)
    actual = _pool_rare_levels(counts[:n_columns], is_category)
    of_columns = _Shift(expected, actual, is_ordered=~is_category)
    references = [profile.counts[n_columns:], profile.held_out]
    of_outputs = [_Shift(each, counts[n_columns:]) for each in references if each is not None]
    # Each share is tested from both sides, and an output only counts if all its references agree.
    level = FALSE_ALARM_RATE / max(1, 2 * (of_columns.n_tests + of_outputs[0].n_tests))

    has_drifted, psi = of_columns.is_drift(level), of_columns.psi
    ranked = np.argsort(-psi, kind="stable")
    drifted = [columns[j].name for j in ranked[has_drifted[ranked]]]
    outputs_differ = np.all([shift.is_drift(level) for shift in of_outputs], axis=0).any()
    # An overfitted model predicts new rows unlike its training rows. Without held-out rows to show
    # by how much, a shift of the predictions alone proves nothing.
    is_explained = profile.held_out is not None or bool(drifted)
    output_psi = np.min([shift.psi for shift in of_outputs], axis=0).max()
    prediction = PredictionDrift(
        float(output_psi) if counts[n_columns:].any() else None,
        bool(outputs_differ and is_explained),
    )

    n_edges = np.count_nonzero(~np.isnan(profile.edges[:n_columns]), axis=1)
    has_range = np.array([c.type in ("number", "datetime") and c.low is not None for c in columns])
    n_outside = has_range * (actual[:, 0] + actual[range(n_columns), n_edges]) + actual[:, UNSEEN]
    training_missing = expected[:, MISSING] / expected.sum(axis=1)
    described = [
        ColumnDrift(
            name=column.name,
            psi=float(psi[j]) if n_rows else None,
            missing_share=float(actual[j, MISSING] / n_rows) if n_rows else None,
            training_missing_share=float(training_missing[j]),
            out_of_range_share=float(n_outside[j] / n_rows) if n_rows else None,
            drifted=bool(has_drifted[j]),
        )
        for j, column in enumerate(columns)
    ]
    return Drift(n_rows, drifted, described, prediction)


def stability_index(expected: Ints, actual: Ints) -> Floats:
    """Return the PSI [histogram] between two sets of counts [histogram, bin].

    The index of an empty bin would be infinite, so such a bin counts as half a row, unless that is
    a greater share than the other side's.
    """
    n_expected, n_actual = (np.maximum(c.sum(axis=1, keepdims=True), 1) for c in (expected, actual))
    p, q = expected / n_expected, actual / n_actual
    p, q = (
        np.where(expected > 0, p, np.minimum(0.5 / n_expected, q)),
        np.where(actual > 0, q, np.minimum(0.5 / n_actual, p)),
    )
    ratio = np.divide(q, p, out=np.ones_like(p), where=p > 0)
    return np.asarray(((q - p) * np.log(ratio)).sum(axis=1))


def fisher_p_value(a: Ints, n_a: Ints, b: Ints, n_b: Ints) -> Floats:
    """Return the one-sided p-value of Fisher's exact test, for `a` of `n_a` beside `b` of `n_b`.

    The side is the one on which the shares differ. The terms of the hypergeometric tail fall ever
    faster, so the geometric series of its first two bounds it from above, and closely where it is
    small. That takes the same time for any counts, which the exact sum does not.
    """
    hits, n_hits = np.asarray(b, np.float64), np.asarray(a + b, np.float64)
    size, other = np.asarray(n_b, np.float64), np.asarray(n_a, np.float64)
    is_low = hits * other < (n_hits - hits) * size  # then the misses are too many, so test those
    hits = np.where(is_low, size - hits, hits)
    n_hits = np.where(is_low, size + other - n_hits, n_hits)
    other_hits = n_hits - hits
    log_first = _log_choose(size, hits) + _log_choose(other, other_hits)
    first = np.exp(log_first - _log_choose(size + other, n_hits))
    ratio = other_hits * (size - hits) / ((hits + 1) * (other - other_hits + 1))
    return np.asarray(np.minimum(first / (1 - ratio), 1))


class _Shift:
    """The difference between expected and actual counts [histogram, bin]."""

    def __init__(self, expected: Ints, actual: Ints, is_ordered: Bools | bool = True) -> None:
        self.psi = stability_index(expected, actual)
        is_used = expected + actual > 0
        is_cut = is_used[:, :MISSING] & np.reshape(is_ordered, (-1, 1))
        self._is_tested = np.hstack([is_used, is_cut])
        self.n_tests = int(self._is_tested.sum())
        self._expected, self._actual = expected, actual

    def is_drift(self, level: float) -> Bools:
        """Say of each histogram whether its shift is large, and a test rejects at this level."""
        is_large = self.psi >= MIN_PSI
        sides = []
        for counts in (self._expected[is_large], self._actual[is_large]):
            below = counts[:, :MISSING].cumsum(axis=1)
            sides += [np.hstack([counts, below]), counts.sum(axis=1, keepdims=True)]
        rejects = (fisher_p_value(*sides) < level) & self._is_tested[is_large]
        is_large[is_large.copy()] = rejects.any(axis=1)
        return is_large


def _log_choose(n: Floats, k: Floats) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def _pool_rare_levels(counts: Ints, is_category: Bools) -> Ints:
    """Return `counts` with the levels that have no bin of their own gathered in the first bin."""
    pooled = counts.copy()
    pooled[is_category, 2:MISSING:2] = 0
    pooled[is_category, 0] = counts[is_category, :MISSING:2].sum(axis=1)
    return pooled


def _with_all_columns(model: Model, table: Table) -> Table:
    """Add an empty column for each that a table lacks, since that is drift and no error."""
    names = [column.name for column in model.schema.columns]
    if table.n_unnamed:
        return table
    absent = [name for name, at in zip(names, table.locate(names), strict=True) if at is None]
    if len(absent) == len(names):
        return table  # it is some other table, which the encoder will refuse
    table = replace(table, records=None)  # so that an absent key is a missing value like any other
    for name in absent:
        table = table.with_column(name, np.full(table.n_rows, np.nan))
        message = f"The table has no column {shown(name)}, so all its values count as missing."
        table.warnings = [*table.warnings, Notice("absent_column", name, message)]
    return table
