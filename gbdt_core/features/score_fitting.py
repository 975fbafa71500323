"""Learn the linear and the kernel scores: ridge regressions of the Newton steps, out of fold."""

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
    SCALE,
    SOURCE,
    KernelScore,
    LinearScore,
    bump_values,
    term_values,
)
from gbdt_core.features.target_statistics import gradients_at_base

_FOLDS = 8
_MOST_OUTPUTS = 16
_MOST_ROWS = 12_000  # that a score is learnt from
_MOST_LEVELS = 24  # of one category that get a term
_LINEAR_TERMS, _KERNEL_TERMS, _CENTRES = 160, 40, 200
_LINEAR_PENALTIES = (1e-2, 1, 30, 1e3)  # in rows
_KERNEL_PENALTIES = (1e-3, 3e-2, 1)
_KERNEL_WIDTHS = (0.05, 0.4)  # the mean squared distance of a row from the centre of all
_CHUNK_ROWS = 8192
_LARGEST = 1e100


class _Fit(NamedTuple):
    weights: Floats  # [fold, basis function, output]: without each fold, and lastly on all rows
    loss: float  # on held-out rows


class _Regression:
    """The weighted least-squares problem of all outputs, on a sample that is sorted by fold."""

    def __init__(self, rows: TrainingRows) -> None:
        data, by_output = rows.data, gradients_at_base(rows, _MOST_OUTPUTS)
        gradients, hessians = np.array(list(by_output.values())).transpose(1, 2, 0)
        self.outputs, self.random = list(by_output), np.random.default_rng(rows.seed)
        self.folds = assign_folds(data.targets.labels, rows.fold_groups, _FOLDS, rows.seed)
        sample = self.random.permutation(np.flatnonzero(hessians.any(axis=1)))[:_MOST_ROWS]
        self.sample: Ints = sample[np.argsort(self.folds[sample], kind="stable")]
        self._cuts = np.searchsorted(self.folds[self.sample], np.arange(_FOLDS + 1))
        weight = hessians[self.sample].mean(axis=1, keepdims=True)
        self._roots = np.sqrt(weight / (weight.mean() if len(weight) else 1))
        steps = -gradients[self.sample] / weight * self._roots
        self._steps = steps / (np.sqrt((steps**2).sum(axis=0) / max(len(steps), 1)) + 1e-300)

    def solve(self, basis: Floats, penalty: Floats, strengths: tuple[float, ...]) -> _Fit:
        """Fit `basis` [row, function] under that multiple of `penalty` which validates best."""
        basis = basis * self._roots
        parts = [(basis[a:b], self._steps[a:b]) for a, b in pairwise(self._cuts)]
        grams, sums = np.array([x.T @ x for x, _ in parts]), np.array([x.T @ y for x, y in parts])
        gram, total = grams.sum(axis=0), sums.sum(axis=0)

        def weights(strength: float, fold: int) -> Floats:
            left, right = (
                (gram - grams[fold], total - sums[fold]) if fold < _FOLDS else (gram, total)
            )
            factor = cho_factor(left + strength * penalty, check_finite=False)
            return np.asarray(cho_solve(factor, right, check_finite=False))

        def loss(strength: float) -> float:
            errors = (x @ weights(strength, k) - y for k, (x, y) in enumerate(parts[:3]))
            return float(sum((each**2).sum() for each in errors))

        least, best = min((loss(strength), strength) for strength in strengths)
        return _Fit(np.array([weights(best, fold) for fold in range(_FOLDS + 1)]), least)


def fit_scores(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer a linear score and a kernel score for each output.

    They read the columns on which the first trees gained most. In the kernel's distances, those
    columns also count most.
    """
    problem = _Regression(rows)
    terms = _terms(rows, problem.sample)
    if len(np.unique(terms[:_KERNEL_TERMS, SOURCE])) < 2 or len(problem.sample) < 4 * _FOLDS:
        return
    values = rows.data.values
    cells = np.ascontiguousarray(values[problem.sample].T)

    linear = terms[:_LINEAR_TERMS]
    fit = problem.solve(term_values(linear, cells).T, np.eye(len(linear)), _LINEAR_PENALTIES)
    held_out = _out_of_fold(fit, problem.folds, values, linear, None)
    for k, output in enumerate(problem.outputs):
        yield LinearScore(*_with_sources(linear), fit.weights[-1, :, k].copy(), output), held_out[k]

    near = terms[:_KERNEL_TERMS].copy()
    relevance = np.array([rows.gains.get((int(j),), 0.0) for j in near[:, SOURCE]])
    near[:, SCALE] *= (relevance / (relevance.max() or 1) + 1e-4) ** 0.35
    unscaled = term_values(near, cells)
    means = cluster_means(unscaled.T, _CENTRES, problem.random)
    if not len(means):
        return
    spread = (unscaled**2).sum(axis=0).mean()
    tried = []
    for width in _KERNEL_WIDTHS:
        scaled = near.copy()
        scaled[:, SCALE] *= np.sqrt(width / spread)
        points = term_values(scaled, cells)
        centres = means * np.sqrt(width / spread)
        penalty = bump_values(centres.T, centres) + 1e-5 * np.eye(len(centres))
        fit = problem.solve(bump_values(points, centres), penalty, _KERNEL_PENALTIES)
        tried.append((fit, scaled, centres))
    fit, scaled, centres = min(tried, key=lambda each: each[0].loss)
    held_out = _out_of_fold(fit, problem.folds, values, scaled, centres)
    for k, output in enumerate(problem.outputs):
        weights = fit.weights[-1, :, k].copy()
        yield KernelScore(*_with_sources(scaled), weights, output, centres), held_out[k]


def _terms(rows: TrainingRows, sample: Ints) -> Floats:
    """Return the terms [term, 6] of the columns that may be used, those that gained most first.

    Their sources are still positions in the table. A number's bounds lie just outside all but its
    wildest values, so that a few outliers cannot set a slope. They are round numbers, since a
    column's extremes are the values of single rows.
    """
    columns, terms = rows.data.schema.columns, list[tuple[float, ...]]()
    for j in sorted(range(len(columns)), key=lambda j: -rows.gains.get((j,), 0.0)):
        cells = rows.data.values[sample, j]
        cells = cells[np.abs(cells) < _LARGEST]
        if rows.monotone[j] or columns[j].type == "text" or len(cells) < MIN_POOLED_ROWS:
            continue
        if columns[j].has_order:
            low, high = np.quantile(cells, [0.02, 0.98])
            low, high = max(2 * low - high, cells.min()), min(2 * high - low, cells.max())
            low, high = rounded_outwards(low, high)
            cells = cells.clip(low, high)
            if cells.std() > 1 / _LARGEST:
                terms.append((j, -1, low, high, cells.mean(), 1 / cells.std()))
        else:
            counts = np.bincount(cells.astype(np.int64))
            levels = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MOST_LEVELS]
            common = levels[(counts[levels] >= MIN_SHARING_ROWS) & (counts[levels] < len(cells))]
            terms += [(j, level, 0, 1, counts[level] / len(cells), 1.5) for level in common]
        if len(terms) >= _LINEAR_TERMS:
            break
    return np.array(terms, float).reshape(-1, 6)


def _with_sources(terms: Floats) -> tuple[tuple[int, ...], Floats]:
    """Return the columns that some terms read, and the terms with their places among those."""
    own = terms.copy()
    sources, own[:, SOURCE] = np.unique(terms[:, SOURCE], return_inverse=True)
    return tuple(map(int, sources)), own


def _out_of_fold(
    fit: _Fit, folds: Ints, values: Floats, terms: Floats, centres: Floats | None
) -> Floats:
    """Return the scores [output, row] of all training rows, each by the fit without its fold."""
    scores = np.empty((fit.weights.shape[2], len(values)))
    for fold in range(_FOLDS):
        own = np.flatnonzero(folds == fold)
        for rows in np.array_split(own, len(own) // _CHUNK_ROWS + 1):
            points = term_values(terms, np.ascontiguousarray(values[rows].T))
            basis = points.T if centres is None else bump_values(points, centres)
            scores[:, rows] = (basis @ fit.weights[fold]).T
    return scores
