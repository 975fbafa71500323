"""Learn the linear and the radial scores: ridge regressions of the Newton steps, out of fold."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.rounding import rounded_outwards
from gbdt_core.data.folds import assign_folds
from gbdt_core.features.base import Fitted, TrainingRows
from gbdt_core.features.pooling import MIN_POOLED_ROWS, MIN_SHARING_ROWS, cluster_means
from gbdt_core.features.scores import (
    N_TERM_FIELDS,
    SCALE,
    SOURCE,
    LinearScore,
    RadialScore,
    bump_values,
    term_values,
)
from gbdt_core.features.target_statistics import gradients_at_base

_FOLDS = 8
_MOST_OUTPUTS = 16
_MOST_ROWS = 6_000  # that a score is learnt from
_MOST_LEVELS = 24  # of one category that get a term
_LINEAR_TERMS = 160
_RADIAL_TERMS = 40
_CENTRES = 200
_VALIDATED_FOLDS = 2  # that choose the penalty
_INDICATOR_SCALE = 1.5
_LINEAR_PENALTIES = (1e-2, 1, 30, 1e3)  # in rows
_RADIAL_PENALTIES = (1e-3, 3e-2, 1)
_RADIAL_WIDTHS = (0.05, 0.4)  # the mean squared distance of a row from the centre of all
# A radial score is slow to compute, so it must save this share of the linear score's loss.
_LEAST_RADIAL_GAIN = 0.05
_CHUNK_ROWS = 1024
_LARGEST = 1e100


class _Fit(NamedTuple):
    """The normal equations of a ridge regression, fold by fold."""

    grams: Floats  # [fold, basis function, basis function]
    sums: Floats  # [fold, basis function, output]
    penalty: Floats  # [basis function, basis function]
    loss: float  # on held-out rows

    def weights(self) -> Floats:
        """Return the weights [fold, basis function, output] without each fold, and then on all."""
        gram = self.grams.sum(axis=0) + self.penalty
        total = self.sums.sum(axis=0)
        weights = [_solve(gram - self.grams[k], total - self.sums[k]) for k in range(_FOLDS)]
        return np.array([*weights, _solve(gram, total)])


def _solve(gram: Floats, sums: Floats) -> Floats:
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, sums, check_finite=False))


class _Regression:
    """The weighted least-squares problem of all outputs, on a sample that is sorted by fold."""

    def __init__(self, rows: TrainingRows) -> None:
        by_output = gradients_at_base(rows, _MOST_OUTPUTS)
        gradients, hessians = np.array(list(by_output.values())).transpose(1, 2, 0)
        self.outputs = list(by_output)
        self.random = np.random.default_rng(rows.seed)
        self.folds = assign_folds(rows.data.targets.labels, rows.fold_groups, _FOLDS, rows.seed)
        sample = self.random.permutation(np.flatnonzero(hessians.any(axis=1)))[:_MOST_ROWS]
        self.sample: Ints = sample[np.argsort(self.folds[sample], kind="stable")]
        self._fold_starts = np.searchsorted(self.folds[self.sample], np.arange(_FOLDS + 1))

        # Multiplying each row by the root of its weight leaves an ordinary least-squares problem.
        weight = hessians[self.sample].mean(axis=1, keepdims=True)
        self._root_weights = np.sqrt(weight / (weight.mean() if len(weight) else 1))
        steps = -gradients[self.sample] / weight * self._root_weights
        spread = np.sqrt((steps**2).sum(axis=0) / max(len(steps), 1))
        self._steps = steps / (spread + 1e-300)

    def solve(self, basis: Floats, penalty: Floats, strengths: tuple[float, ...]) -> _Fit:
        """Fit `basis` [row, function] under that multiple of `penalty` which validates best."""
        basis = basis * self._root_weights
        folds = [(basis[a:b], self._steps[a:b]) for a, b in pairwise(self._fold_starts)]
        grams = np.array([x.T @ x for x, _ in folds])
        sums = np.array([x.T @ y for x, y in folds])

        # The first folds are held out together.
        gram = grams[_VALIDATED_FOLDS:].sum(axis=0)
        total = sums[_VALIDATED_FOLDS:].sum(axis=0)
        held_out = slice(self._fold_starts[_VALIDATED_FOLDS])

        def loss(strength: float) -> float:
            weights = _solve(gram + strength * penalty, total)
            return float(((basis[held_out] @ weights - self._steps[held_out]) ** 2).sum())

        least, best = min((loss(strength), strength) for strength in strengths)
        return _Fit(grams, sums, best * penalty, least)


def fit_scores(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer a linear score and a radial score for each output.

    They read the columns on which the first trees gained most. In the radial score's distances,
    those columns also count most.
    """
    regression = _Regression(rows)
    terms = _terms(rows, regression.sample)
    n_sources = len(np.unique(terms[:_RADIAL_TERMS, SOURCE]))
    if n_sources < 2 or len(regression.sample) < 4 * _FOLDS:
        return
    cells = np.ascontiguousarray(rows.data.values[regression.sample].T)
    terms = terms[:_LINEAR_TERMS]
    linear = regression.solve(term_values(terms, cells).T, np.eye(len(terms)), _LINEAR_PENALTIES)
    yield from _linear_scores(rows, regression, terms, linear)
    loss_to_beat = (1 - _LEAST_RADIAL_GAIN) * linear.loss
    yield from _fit_radial(rows, regression, terms[:_RADIAL_TERMS], cells, loss_to_beat)


def _linear_scores(
    rows: TrainingRows, regression: _Regression, terms: Floats, fit: _Fit
) -> Iterator[Fitted]:
    """Yield each output's linear score, given the `fit` of some terms."""
    by_fold = fit.weights()
    out_of_fold = _out_of_fold(by_fold, regression.folds, rows.data.values, terms, None)
    for k, output in enumerate(regression.outputs):
        weights = by_fold[-1, :, k].copy()
        yield LinearScore(*_with_sources(terms), weights, output), out_of_fold[k]


def _fit_radial(
    rows: TrainingRows, regression: _Regression, terms: Floats, cells: Floats, loss_to_beat: float
) -> Iterator[Fitted]:
    """Yield each output's radial score, at that width of the bumps which validates best.

    `cells` [column, row] are the sample's. There is no score unless it beats `loss_to_beat`.
    """
    terms = terms.copy()
    gains = np.array([rows.gains.get((int(j),), 0.0) for j in terms[:, SOURCE]])
    terms[:, SCALE] *= (gains / (gains.max() or 1) + 1e-4) ** 0.35
    points = term_values(terms, cells)
    means = cluster_means(points.T, _CENTRES, regression.random)
    if not len(means):
        return

    spread = (points**2).sum(axis=0).mean()
    trials = []
    for width in _RADIAL_WIDTHS:
        factor = np.sqrt(width / spread)
        scaled = terms.copy()
        scaled[:, SCALE] *= factor
        centres = means * factor
        basis = bump_values(term_values(scaled, cells), centres)
        penalty = bump_values(centres.T, centres) + 1e-5 * np.eye(len(centres))
        trials.append((regression.solve(basis, penalty, _RADIAL_PENALTIES), scaled, centres))
    fit, scaled, centres = min(trials, key=lambda trial: trial[0].loss)
    if fit.loss >= loss_to_beat:
        return

    by_fold = fit.weights()
    out_of_fold = _out_of_fold(by_fold, regression.folds, rows.data.values, scaled, centres)
    for k, output in enumerate(regression.outputs):
        weights = by_fold[-1, :, k].copy()
        yield RadialScore(*_with_sources(scaled), weights, output, centres), out_of_fold[k]


def _terms(rows: TrainingRows, sample: Ints) -> Floats:
    """Return the terms [term, field] of the columns that may be used, those that gained most first.

    Their sources are still positions in the table.
    """
    columns = rows.data.schema.columns
    terms: list[tuple[float, ...]] = []
    for j in sorted(range(len(columns)), key=lambda j: -rows.gains.get((j,), 0.0)):
        cells = rows.data.values[sample, j]
        cells = cells[np.abs(cells) < _LARGEST]
        if rows.monotone[j] or columns[j].type == "text" or len(cells) < MIN_POOLED_ROWS:
            continue
        terms += _number_terms(j, cells) if columns[j].has_order else _level_terms(j, cells)
        if len(terms) >= _LINEAR_TERMS:
            break
    return np.array(terms, float).reshape(-1, N_TERM_FIELDS)


def _number_terms(source: int, cells: Floats) -> list[tuple[float, ...]]:
    """Return the one term of a number column, or none if its cells are all alike.

    Its bounds lie just outside all but the wildest values, so that a few outliers cannot set a
    slope. They are round numbers, since a column's extremes are the values of single rows.
    """
    lower, upper = np.quantile(cells, [0.02, 0.98])
    low = max(2 * lower - upper, cells.min())
    high = min(2 * upper - lower, cells.max())
    low, high = rounded_outwards(low, high)
    cells = cells.clip(low, high)
    if cells.std() <= 1 / _LARGEST:
        return []
    return [(source, -1, low, high, cells.mean(), 1 / cells.std())]


def _level_terms(source: int, cells: Floats) -> list[tuple[float, ...]]:
    """Return an indicator for each common level of a category. One does for two levels."""
    counts = np.bincount(cells.astype(np.int64))
    most = 1 if len(counts) == 2 else _MOST_LEVELS
    return [
        (source, level, 0, 1, counts[level] / len(cells), _INDICATOR_SCALE)
        for level in np.argsort(-counts, kind="stable")[:most]
        if MIN_SHARING_ROWS <= counts[level] < len(cells)
    ]


def _with_sources(terms: Floats) -> tuple[tuple[int, ...], Floats]:
    """Return the columns that some terms read, and the terms with their places among those."""
    sources, places = np.unique(terms[:, SOURCE], return_inverse=True)
    renumbered = terms.copy()
    renumbered[:, SOURCE] = places
    return tuple(map(int, sources)), renumbered


def _out_of_fold(
    weights: Floats, folds: Ints, values: Floats, terms: Floats, centres: Floats | None
) -> Floats:
    """Return the scores [output, row] of all training rows, each by the fit without its fold."""
    scores = np.empty((weights.shape[2], len(values)))
    for fold in range(_FOLDS):
        held_out = np.flatnonzero(folds == fold)
        for rows in np.array_split(held_out, len(held_out) // _CHUNK_ROWS + 1):
            points = term_values(terms, np.ascontiguousarray(values[rows].T))
            basis = points.T if centres is None else bump_values(points, centres)
            scores[:, rows] = (basis @ weights[fold]).T
    return scores
