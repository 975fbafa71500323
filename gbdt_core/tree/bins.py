"""Turn inputs into features of one-byte bins.

Numbers are cut at weighted quantiles, and each level of a category gets a bin of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.matrix import FlatMatrix, flatten, gather
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data.sampling import Candidates
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.tree.columns import Columns

MISSING = 0  # the bin of NaN; numbers get 1..255
OTHER = 1  # in a category's feature, the bin of the levels that have none of their own
MAX_EDGES = 254
SAMPLE_ROWS = 1 << 17  # edges come from this many rows at most
LEVELS_PER_FEATURE = 254
MAX_FEATURES_PER_CATEGORY = 32  # the levels beyond these are the rarest, and stay together
MOSTLY = 0.8  # a feature is mostly constant if this share of the rows has one value
_BLOCK_ROWS = 512
_WIDE_BINS = 1 << 18  # a sparse matrix is wide if it could have more bins than this in all


@dataclass(frozen=True, eq=False)
class Feature:
    """How one input is binned: a number by its `edges`, a category by `level_bins` [level].

    A category with many levels is spread over several features, commonest levels first.
    """

    input: int  # the index of the input that it reads
    n_bins: int  # including the bin of missing values
    edges: Floats | None = None
    level_bins: Bytes | None = None
    is_mostly_constant: bool = False  # whether one number fills most of the rows


@dataclass(frozen=True, eq=False)
class Bins:
    """The fitted binning of all inputs, as their features in the inputs' order."""

    features: tuple[Feature, ...]

    @classmethod
    def fit(
        cls,
        values: Floats,
        n_levels: Sequence[int],
        max_bins: int,
        pool: ThreadPool,
        weight: Floats | None = None,
    ) -> Self:
        """Choose the bins for a matrix [row, input].

        `n_levels` [input] is 0 for a number, which gets at most `max_bins` bins and one for NaN.
        """
        counts = {i: _count_levels(values[:, i], n) for i, n in enumerate(n_levels) if n}
        if weight is None:
            return cls.choose(values, sample_rows(len(values)), counts, max_bins, pool)
        rows, weight = Candidates.of(weight, weight.max()).sample(SAMPLE_ROWS)
        return cls.choose(values, rows, counts, max_bins, pool, weight)

    @classmethod
    def choose(
        cls,
        values: Floats,
        rows: Ints | slice,
        level_counts: Mapping[int, Ints],
        max_bins: int,
        pool: ThreadPool,
        weight: Floats | None = None,
    ) -> Self:
        """Choose the bins from counts and a sample, for callers that do not hold all rows.

        `level_counts` maps each category's input to its row counts [level]. The other inputs are
        numbers, whose edges come from `values[rows]`, a matrix [row, input], and from the
        `weight` [row] that each of those rows stands for.
        """
        found: list[list[Feature]] = [[] for _ in values.T]

        def fit_inputs(start: int, stop: int) -> None:
            for i in range(start, stop):
                if i in level_counts:
                    found[i] = _category_features(i, level_counts[i])
                else:
                    found[i] = [number_feature(i, values[:, i][rows], max_bins, weight)]

        pool.run_in_chunks(fit_inputs, len(found), min_chunk=1 + 50_000 // len(values))
        return cls(tuple(feature for features in found for feature in features))

    def apply(self, values: Floats, pool: ThreadPool) -> Columns:
        """Return the bins of a matrix [row, input], in dense storage."""
        columns = np.empty((len(self.features), len(values)), np.uint8)
        flat = flatten(values)
        edges = self.edges
        inputs = np.array([f.input if f.level_bins is None else -1 for f in self.features], int)

        def bin_rows(start: int, stop: int) -> None:
            _bin_numbers(flat, inputs, edges, start, stop, np.empty(_BLOCK_ROWS), columns)
            for column, feature in zip(columns, self.features, strict=True):
                if feature.level_bins is not None:
                    levels = np.nan_to_num(values[start:stop, feature.input], nan=-1).astype(int)
                    column[start:stop] = np.append(feature.level_bins, MISSING)[levels]

        pool.run_in_chunks(bin_rows, len(values), min_chunk=4 * _BLOCK_ROWS)
        return Columns.of_dense(columns)

    @classmethod
    def fit_sparse(cls, values: SparseRows, max_bins: int, weight: Floats | None) -> Self:
        """Choose the bins for a sparse matrix [row, input] of numbers, as `fit` would.

        A wide matrix gets fewer bins, to bound its histograms. Its absent entries then weigh no
        more than its stored ones, so that those bins go to the values that differ.
        """
        matrix = values.matrix.tocsc()
        features = []
        most = min(max_bins, max(_WIDE_BINS // max(matrix.shape[1], 1), 16))
        weights = np.ones(len(values)) if weight is None else weight
        total = weights.sum()
        for i, (start, stop) in enumerate(pairwise(matrix.indptr.tolist())):
            sample = matrix.data[start:stop]
            sample_weight = weights[matrix.indices[start:stop]]
            if stop - start < len(values):
                absent_weight = total - sample_weight.sum()
                if most < max_bins:
                    absent_weight = min(absent_weight, sample_weight.sum())
                sample = np.append(sample, values.absent)
                sample_weight = np.append(sample_weight, absent_weight)
            feature = number_feature(i, sample, most, sample_weight)
            n_absent = len(values) - (stop - start)
            features.append(replace(feature, is_mostly_constant=n_absent >= MOSTLY * len(values)))
        return cls(tuple(features))

    def apply_sparse(self, values: SparseRows) -> Columns:
        """Return the bins of a sparse matrix [row, input] of numbers, in sparse storage."""
        matrix = values.matrix.tocsc()
        absent = np.array([values.absent])
        bins = np.empty(matrix.nnz, np.uint8)
        common = np.empty(len(self.features), np.uint8)
        for f, (start, stop) in enumerate(pairwise(matrix.indptr.tolist())):
            find_bins(self.edges[f], matrix.data[start:stop], bins[start:stop])
            find_bins(self.edges[f], absent, common[f:])
        starts, rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        return Columns(np.empty((1, len(values)), np.uint8), starts, rows, bins, common)

    @cached_property
    def edges(self) -> Floats:
        """The padded edges [feature, 256]. Edge `e` lies between the bins `e + 1` and `e + 2`."""
        none = np.zeros(0)
        rows = [pad_edges(none if f.edges is None else f.edges) for f in self.features]
        return np.array(rows).reshape(-1, 256)

    @cached_property
    def is_category(self) -> Bools:
        """Whether each feature is a category, as a mask [feature]."""
        return np.array([f.level_bins is not None for f in self.features], np.bool_)


def sample_rows(n_rows: int) -> Ints | slice:
    """Return the rows to choose edges from, which depend only on the table's length."""
    if n_rows <= SAMPLE_ROWS:
        return slice(None)
    starts = np.arange(SAMPLE_ROWS + 1) * n_rows // SAMPLE_ROWS
    return np.random.default_rng(0).integers(starts[:-1], starts[1:])


def number_feature(
    index: int, sample: Floats, max_bins: int, weight: Floats | None = None
) -> Feature:
    """Return the feature of the numeric input `index`, with edges chosen from `sample` [row]."""
    order = None if weight is None else np.argsort(sample, kind="stable")
    ordered = np.sort(sample) if order is None else sample[order]
    finite = slice(np.searchsorted(ordered, -np.inf, "right"), np.searchsorted(ordered, np.inf))
    below = np.zeros(0) if weight is None else np.append(0, weight[order][finite].cumsum())
    edges = np.empty(MAX_EDGES)
    n_edges = _choose_edges(ordered[finite], below, max_bins, edges)
    median = ordered[len(ordered) // 2]
    n_at_median = np.searchsorted(ordered, median, "right") - np.searchsorted(ordered, median)
    is_mostly_constant = bool(n_at_median >= MOSTLY * len(ordered))
    return Feature(index, n_edges + 2, edges[:n_edges], is_mostly_constant=is_mostly_constant)


def _category_features(index: int, counts: Ints) -> list[Feature]:
    """Return the features of the category input `index`, given its row `counts` [level]."""
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    commonest = commonest[: LEVELS_PER_FEATURE * MAX_FEATURES_PER_CATEGORY]
    features = []
    for start in range(0, len(commonest), LEVELS_PER_FEATURE):
        levels = commonest[start : start + LEVELS_PER_FEATURE]
        level_bins = np.where(counts > 0, OTHER, MISSING).astype(np.uint8)
        level_bins[levels] = OTHER + 1 + np.arange(len(levels))
        features.append(Feature(index, OTHER + 1 + len(levels), level_bins=level_bins))
    return features


def pad_edges(edges: Floats) -> Floats:
    """Return up to `MAX_EDGES` rising edges padded to 256 with NaN, which no number reaches."""
    padded = np.full(256, np.nan)
    padded[: len(edges)] = edges
    return padded


@kernel
def find_bins(edges: Floats, numbers: Floats, bins: Bytes) -> None:
    """Write into `bins` [row] the bin of each of `numbers` [row], given padded `edges` [256].

    A number's bin is one more than the count of edges at or below it. The binary search has no
    branches. It takes two steps for all numbers before the next two, so that no search waits for
    its own loads.
    """
    first, second, third = edges[63], edges[127], edges[191]
    for i in range(len(numbers)):
        x = numbers[i]
        bins[i] = 64 * (np.uint8(x >= first) + np.uint8(x >= second) + np.uint8(x >= third))
    for step in (np.uint64(16), np.uint64(4), np.uint64(1)):
        lower = edges[step - np.uint64(1) :]
        upper = edges[step + step - np.uint64(1) :]
        for i in range(len(numbers)):
            at = np.uint64(bins[i])
            at += (step + step) * np.uint64(numbers[i] >= upper[at])
            bins[i] = at + step * np.uint64(numbers[i] >= lower[at])
    for i in range(len(numbers)):
        bins[i] = MISSING if np.isnan(numbers[i]) else bins[i] + 1


def _count_levels(codes: Floats, n_levels: int) -> Ints:
    return np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=n_levels)


@kernel
def _choose_edges(ordered: Floats, below: Floats, max_bins: int, edges: Floats) -> int:
    """Write the `edges` for the sorted, finite values `ordered`, and return how many there are.

    They are all the midpoints if there is room for them, and otherwise quantiles. A value that
    would fill more than one bin counts as one bin. Half of the room that this frees, on a log
    scale, goes to the other values, so a column of mostly zeros is cut finely yet scans quickly.
    `below` has the weight before each value and lastly that of all, or is empty if each weighs 1.
    """
    total = _weight_of(below, 0, len(ordered))
    full = total / max_bins
    n_distinct = start = 0
    mass = 0.0
    while start < len(ordered):
        stop = _end_of_run(ordered, start)
        mass += min(_weight_of(below, start, stop), full)
        n_distinct += 1
        start = stop
    bins_per_mass = max_bins / np.sqrt(mass * total)

    n_edges = last_bin = start = 0
    mass = 0.0
    while start < len(ordered):
        stop = _end_of_run(ordered, start)
        run_mass = min(_weight_of(below, start, stop), full)
        this_bin = int((mass + run_mass / 2) * bins_per_mass)
        if start and n_edges < max_bins - 1 and (n_distinct <= max_bins or this_bin > last_bin):
            lower = ordered[start - 1]
            upper = ordered[start]
            middle = lower / 2 + upper / 2
            edges[n_edges] = middle if middle > lower else upper
            n_edges += 1
        last_bin = this_bin
        mass += run_mass
        start = stop
    return n_edges


@kernel
def _weight_of(below: Floats, start: int, stop: int) -> float:
    return float(below[stop] - below[start]) if len(below) else float(stop - start)


@kernel
def _end_of_run(ordered: Floats, start: int) -> int:
    stop = start + 1
    while stop < len(ordered) and ordered[stop] == ordered[start]:
        stop += 1
    return stop


@kernel
def _bin_numbers(
    matrix: FlatMatrix,
    inputs: Ints,
    edges: Floats,
    start: int,
    stop: int,
    buffer: Floats,
    columns: Bytes,
) -> None:
    """Fill `columns[feature, start:stop]` from a flattened matrix, a block of rows at a time.

    `inputs` [feature] holds each feature's input, or -1 for a category, which is skipped.
    """
    flat, row_step, column_step = matrix
    for first in range(start, stop, len(buffer)):
        numbers = buffer[: stop - first]
        for feature in range(len(inputs)):
            if inputs[feature] >= 0:
                gather(flat, first * row_step + inputs[feature] * column_step, row_step, numbers)
                find_bins(edges[feature], numbers, columns[feature][first:])
