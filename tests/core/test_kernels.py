"""Each kernel beside a plain NumPy twin."""

import numpy as np
import pandas as pd
import pytest

from gbdt_core.bins import Bins, number_feature
from gbdt_core.compute.threads import Team
from gbdt_core.grow.grower import BinnedRows, Grower, Rules
from gbdt_core.grow.histogram import (
    build_histogram,
    merge_histograms,
    subtract_histogram,
    tile_buffers,
)
from gbdt_core.grow.layout import describe_features
from gbdt_core.grow.nodes import quantise, sample_rows
from gbdt_core.grow.partition import partition
from gbdt_core.grow.records import NODE
from gbdt_core.inputs import CALENDAR_PARTS, Input, derive
from gbdt_core.losses.numbers import SquaredError
from gbdt_core.settings import Settings


def binned(values, n_levels=None):
    bins = Bins.fit(values, n_levels or [0] * values.shape[1], 255, Team(1))
    features = describe_features(bins, [0] * values.shape[1])
    return bins, BinnedRows(features, bins.apply(values, Team(1)))


def grow(data, gradients, hessians, **settings):
    grower = Grower(data, Settings(1, **settings), SquaredError(), Team(1))
    return grower.grow(
        gradients, hessians, (np.abs(gradients).sum(), hessians.sum())
    ), grower.leaves


@pytest.mark.parametrize("order", "CF")
def test_bins_equal_searchsorted(order):
    random = np.random.default_rng(0)
    values = np.array(random.normal(size=(3000, 3)).round(2) * [1, 1e-300, 1e300], order=order)
    values[:3] = np.array([[np.nan], [np.inf], [-np.inf]])
    bins, data = binned(values)
    for x, feature, found in zip(values.T, bins.features, data.columns, strict=True):
        assert 200 < len(feature.edges) <= 254
        assert (found == np.where(np.isnan(x), 0, 1 + feature.edges.searchsorted(x, "right"))).all()


def test_few_values_get_every_midpoint_and_many_get_quantiles():
    assert number_feature(0, np.array([4.0, 1, 1, 1, 2, np.nan]), 255).edges.tolist() == [1.5, 3]
    assert number_feature(0, np.arange(1000.0), 4).edges.tolist() == [249.5, 499.5, 749.5]
    neighbour = np.nextafter(1.0, 2)
    assert number_feature(0, np.array([1.0, neighbour]), 255).edges.tolist() == [neighbour]


@pytest.mark.parametrize("n_sparse", [0, 20])
def test_histograms_equal_add_at(n_sparse):
    random = np.random.default_rng(1)
    values = random.normal(size=(6000, 7 + n_sparse))
    values[:, 7:] *= random.random((6000, n_sparse)) < 0.05
    _, data = binned(values)
    layout = data.layout(0, 0, values.shape[1], Team(1))
    assert (layout.features["common_bin"] >= 0).sum() == n_sparse
    pairs, rows = random.integers(-(2**40), 2**40, (6000, 2)), random.permutation(6000)[:5000]
    parts, twins = np.ones((2, data.room(1), 2), int), np.zeros((2, data.n_cells, 2), int)
    for part, twin, some in zip(
        parts, twins, np.split(rows.astype(np.uint32), [4500]), strict=True
    ):
        total = build_histogram(layout, pairs, some, *tile_buffers(layout), part)
        for first, column in zip(data.features["first_cell"], data.columns, strict=True):
            np.add.at(twin, first + column[some].astype(int), pairs[some])
        assert list(total) == pairs[some].sum(axis=0).tolist()
    assert (parts[:, : data.n_cells] == twins).all()
    merged = np.ones_like(parts[0])
    merge_histograms(parts, data.features, merged)
    assert (merged[: data.n_cells] == twins.sum(axis=0)).all()
    subtract_histogram(merged, parts[0], data.features)
    assert (merged[: data.n_cells] == twins[1]).all()


def test_partition_equals_a_mask():
    random = np.random.default_rng(2)
    column, goes_left = random.integers(256, size=900, dtype=np.uint8), random.random(256) < 0.4
    node = np.zeros(1, NODE)[0]
    node["left_bins"] = np.packbits(goes_left, bitorder="little").view(np.uint64)
    rows, out = random.permutation(900)[:700].astype(np.uint32), np.empty(700, np.uint32)
    n_left, mask = partition(node, column, rows, out), goes_left[column[rows]]
    assert out[:n_left].tolist() == rows[mask].tolist()
    assert out[n_left:][::-1].tolist() == rows[~mask].tolist()


def thresholds(values):
    """Every way to split on a number, as a mask of the rows that go left."""
    for x in values.T:
        for t in np.unique(x[~np.isnan(x)]):
            yield from (x < t, (x < t) | np.isnan(x), x <= t)


def gain(g, h, rows, left, l2, min_rows):
    sides = (rows & left, rows & ~left)
    if min(side.sum() for side in sides) < min_rows:
        return 0
    a, b, both = (g[part].sum() ** 2 / (h[part].sum() + l2) for part in (*sides, rows))
    return max(a + b - both, 0)


def problem(seed):
    random = np.random.default_rng(seed)
    values = random.integers(12, size=(150, 3)).astype(float)
    values[random.random(values.shape) < 0.1] = np.nan
    return values, random.normal(size=150), random.random(150) + 0.1


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_equals_greedy_search(seed):
    (values, g, h), l2, min_rows = problem(seed), seed % 3, 1 + seed
    groups = [np.ones(150, bool)]
    while len(groups) < 7:
        options = [(k, left) for k in range(len(groups)) for left in thresholds(values)]
        k, left = max(options, key=lambda o: gain(g, h, groups[o[0]], o[1], l2, min_rows))
        groups[k : k + 1] = groups[k] & left, groups[k] & ~left
    twin = sum(rows * -g[rows].sum() / (h[rows].sum() + l2) for rows in groups)
    rules = {"max_leaves": 7, "l2_regularization": l2, "min_samples_leaf": min_rows}
    tree, leaves = grow(binned(values)[1], g, h, **rules)
    assert tree.values[leaves] == pytest.approx(twin, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_symmetric_tree_equals_greedy_search_by_level(seed):
    values, g, h = problem(seed)
    groups = [np.ones(150, bool)]
    for _ in range(3):
        left = max(thresholds(values), key=lambda m: sum(gain(g, h, r, m, 1, 3) for r in groups))
        parts = [(r & left, r & ~left) if gain(g, h, r, left, 1, 3) else (r,) for r in groups]
        groups = [rows for part in parts for rows in part]
    twin = sum(rows * -g[rows].sum() / (h[rows].sum() + 1) for rows in groups)
    rules = {"symmetric": True, "max_depth": 3, "l2_regularization": 1, "min_samples_leaf": 3}
    tree, leaves = grow(binned(values)[1], g, h, **rules)
    assert tree.values[leaves] == pytest.approx(twin, abs=1e-9)


def test_a_category_split_equals_the_best_of_all_subsets():
    random = np.random.default_rng(3)
    codes = np.tile(np.arange(7), 30)
    g, h, rows = random.normal(size=7)[codes] + random.normal(size=210), np.ones(210), codes >= 0
    best = max(gain(g, h, rows, (bits >> codes) & 1 == 1, 0, 1) for bits in range(128))
    _, leaves = grow(binned(codes[:, None].astype(float), [7])[1], g, h, max_leaves=2)
    assert gain(g, h, rows, leaves == 1, 0, 1) == pytest.approx(best)


def test_one_huge_gradient_does_not_round_the_rest_away():
    g, rules = np.append(np.full(999, 0.37), 1e12), Rules(Settings(1), SquaredError(), 1000, 1)
    rules.start_tree(g.sum(), 1000.0)
    pairs = np.empty((1000, 2), np.int64)
    quantise(g, np.append(np.ones(999), 0), rules.array[0], pairs)
    assert pairs[:, 0] / rules.array["gradient_scale"] == pytest.approx(g, rel=1e-5)
    assert pairs[-1, 1] >> 10 == 1  # a vanishing hessian is floored
    assert pairs[:, 1].sum() & 1023 == 1000


def test_sampling_depends_on_position_alone():
    rules = Rules(Settings(1, subsample=0.3), SquaredError(), 9000, 1)
    rules.start_tree(1.0, 1.0)
    whole, tail = np.empty(9000, np.uint32), np.empty(4000, np.uint32)
    n, m = sample_rows(0, 0, rules.array[0], whole), sample_rows(0, 5000, rules.array[0], tail)
    assert sorted(whole) == list(range(9000))
    assert n / 9000 == pytest.approx(0.3, abs=0.02)
    assert (tail[:m] + 5000).tolist() == [row for row in whole[:n] if row >= 5000]


def test_calendar_parts_equal_pandas():
    seconds = np.arange(-11e9, 14e9, 86_400 - 7)
    dates = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    parts = derive([Input(0, part) for part in CALENDAR_PARTS], seconds[:, None])
    twin = [dates.hour, dates.day_of_week, dates.day, dates.month, dates.day_of_year]
    assert (np.array(twin) == parts.T).all()
