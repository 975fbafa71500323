"""A model's profile: histograms of its training columns and predictions, for finding drift.

A histogram counts the rows below the first edge, between each two edges, and from the last edge
up. Two more bins follow, for missing values and for levels that training did not see. All of a
profile's histograms have one width, so that they form a matrix; the edges to spare are NaN.

Values are binned in single precision, so that a number stays in its bin if a caller sends it so.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.matrix import flatten
from gbdt_core.data import Column
from gbdt_core.errors import Notice

MISSING, UNSEEN = -2, -1  # the positions of a histogram's last two bins
MAX_EDGES = 40

_N_QUANTILES = 10
_MAX_LEVELS = MAX_EDGES // 2  # that have a bin of their own
_MIN_LEVEL_ROWS = 30  # among many levels, a rarer one may be among the commonest by chance
_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Profile:
    """The histograms of a model's columns, followed by those of each output of its predictions."""

    n_columns: int
    edges: Floats  # [histogram, edge]
    counts: Ints  # [histogram, bin], of the training rows
    # [output, bin]: the predictions for held-out rows, if there were any. Trees are surer of the
    # rows that they learnt from, so new rows may look more like these.
    held_out: Ints | None = None

    @classmethod
    def fit(
        cls,
        columns: Sequence[Column],
        values: Floats,
        n_rows: int,
        level_counts: Mapping[int, Ints],
        predictions: Floats,
        held_out_predictions: Floats | None = None,
    ) -> Self:
        """Profile a sample of training rows, from its `values` [row, column] and `predictions`.

        Predictions are [row] or [row, output]. The whole table has `n_rows`, and `level_counts`
        has the number of them [level] for each category, by its position.
        """
        n_columns = len(columns)
        predictions = _as_matrix(predictions)
        by_histogram = [
            _level_edges(level_counts[j]) if j in level_counts else _edges(values[:, j], column)
            for j, column in enumerate(columns)
        ]
        by_histogram += [_edges(output) for output in predictions.T]
        edges = _padded(by_histogram)
        of_columns = edges[:n_columns]
        of_outputs = edges[n_columns:]
        counts = np.vstack([_histograms(values, of_columns), _histograms(predictions, of_outputs)])
        for j, by_level in level_counts.items():
            counts[j] = _level_histogram(by_level, edges[j], n_rows)
        if held_out_predictions is None:
            return cls(n_columns, edges, counts)
        held_out = _histograms(_as_matrix(held_out_predictions), of_outputs)
        return cls(n_columns, edges, counts, held_out)

    @classmethod
    def of_reference(
        cls,
        columns: Sequence[Column],
        values: Floats,
        flagged: Sequence[tuple[Notice, Ints]],
        predictions: Floats,
    ) -> Self:
        """Profile a whole table that a finished model has scored, with arguments as in `count`.

        The model's levels are settled, so the share of unseen ones is counted and not estimated.
        """
        level_counts = {}
        for j, column in enumerate(columns):
            if column.type == "category":
                levels = values[~np.isnan(values[:, j]), j].astype(np.int64)
                level_counts[j] = np.bincount(levels, minlength=len(column.levels))
        profile = cls.fit(columns, values, len(values), level_counts, predictions)
        return replace(profile, counts=profile.count(columns, values, flagged, predictions))

    def count(
        self,
        columns: Sequence[Column],
        values: Floats,
        flagged: Sequence[tuple[Notice, Ints]],
        predictions: Floats,
    ) -> Ints:
        """Return the histograms [histogram, bin] of later rows. Those of several tables add up.

        `values` and `flagged` are as in `Encoded`. There may be fewer `predictions` than rows.
        """
        of_columns = self.edges[: self.n_columns]
        of_outputs = self.edges[self.n_columns :]
        predicted = _histograms(_as_matrix(predictions), of_outputs)
        counts = np.vstack([_histograms(values, of_columns), predicted])
        # An unseen level is encoded as missing, and only its warning tells the two apart.
        unseen = [(notice, rows) for notice, rows in flagged if notice.code == "unseen_category"]
        if unseen:
            positions = {column.name: j for j, column in enumerate(columns)}
            for notice, rows in unseen:
                histogram = counts[positions[str(notice.column)]]
                histogram[MISSING] -= len(rows)
                histogram[UNSEEN] += len(rows)
        return counts

    def level_counts(self, position: int) -> dict[int, int]:
        """Return the training rows of the commonest levels of a category, by level.

        A level with one row counts as having none.
        """
        edges = self.edges[position]
        levels = edges[~np.isnan(edges)][::2]
        counts = self.counts[position, 1::2]
        return {int(level): int(count) for level, count in zip(levels, counts, strict=False)}


def warm_up() -> None:
    """Compile the kernel, or load it from the cache."""
    values = np.zeros((1, 1))
    _histograms(values, values)


def _edges(values: Floats, column: Column | None = None) -> Floats:
    """Return edges at the deciles of some `values` [row], and at the ends of a column's range.

    A value that fills a tenth of the rows, as zero often does, gets a bin of its own, and the
    deciles are those of the rest.
    """
    ends = [] if column is None or column.low is None else [column.low, column.high]
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
        limits = np.array(ends, np.float32)
        distinct, counts = np.unique(single[np.isfinite(single)], return_counts=True)
        is_common = counts * _N_QUANTILES >= counts.sum()
        common = distinct[is_common]
        deciles = _deciles(distinct[~is_common], counts[~is_common])
        just_above = np.nextafter(np.concatenate([common, limits[1:]]), np.float32(np.inf))
    return np.unique(np.concatenate([limits[:1], common, deciles, just_above])).astype(np.float64)


def _deciles(distinct: NDArray[np.float32], counts: Ints) -> NDArray[np.float32]:
    """Return the nine deciles of some sorted values that occur `counts` times, if there are any."""
    if not len(distinct):
        return distinct
    ranks = counts.cumsum()
    cuts = np.arange(1, _N_QUANTILES) * ranks[-1] / _N_QUANTILES
    return np.asarray(distinct[np.searchsorted(ranks, cuts, side="right")])


def _level_edges(counts: Ints) -> Floats:
    """Return an edge on either side of the commonest levels, given the rows [level] of each.

    Those levels then have the bins at odd positions, and the rest share those at even positions.
    """
    levels = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    if len(counts) > _MAX_LEVELS:
        levels = levels[counts[levels] >= _MIN_LEVEL_ROWS]
    return np.sort(np.concatenate([levels, levels + 1])).astype(np.float64)


def _level_histogram(counts: Ints, edges: Floats, n_rows: int) -> Ints:
    """Return a category's histogram [bin] over the whole table, given its `counts` [level].

    New rows have unseen levels even if nothing has changed. Their expected share is that of the
    levels which occurred once (the Good-Turing estimate), so those are counted as unseen.
    """
    bins = np.searchsorted(edges, np.arange(len(counts)), side="right")
    histogram = np.bincount(bins, counts * (counts > 1), len(edges) + 3).astype(np.int64)
    histogram[UNSEEN] = np.count_nonzero(counts == 1)
    histogram[MISSING] = n_rows - counts.sum()
    return histogram


def _padded(by_histogram: list[Floats]) -> Floats:
    """Return the edges of all histograms as one matrix [histogram, edge], filled up with NaN."""
    width = max(1, *map(len, by_histogram))
    matrix = np.full((len(by_histogram), width), np.nan)
    for row, edges in zip(matrix, by_histogram, strict=True):
        row[: len(edges)] = edges
    return matrix


def _as_matrix(predictions: Floats) -> Floats:
    return predictions[:, None] if predictions.ndim == 1 else predictions


def _histograms(values: Floats, edges: Floats) -> Ints:
    """Return the counts [column, bin] of the first columns of `values` between their `edges`."""
    counts = np.zeros((len(edges), edges.shape[1] + 3), np.int64)
    if len(values):
        with np.errstate(over="ignore"):
            _count(*flatten(values), len(values), edges.astype(np.float32), counts)
    return counts


@kernel
def _count(
    flat: Floats, row_step: int, column_step: int, n_rows: int, edges: Floats, counts: Ints
) -> None:
    for first in range(0, n_rows, _BLOCK_ROWS):  # a block stays in the cache for all its columns
        for j in range(len(edges)):
            for i in range(first, min(first + _BLOCK_ROWS, n_rows)):
                value = np.float32(flat[i * row_step + j * column_step])
                position = 0
                for k in range(edges.shape[1]):
                    position += edges[j, k] <= value
                counts[j, MISSING if np.isnan(value) else position] += 1
