"""The screened search beside a plain NumPy twin, and beside the exact search."""

import numpy as np
import pytest

from gbdt_core.compute.threads import ThreadPool
from gbdt_core.params import BoostingParams
from gbdt_core.tree.features import searched_features
from gbdt_core.tree.grid import Grid, coarse_line, coarsen, draw_grid, highest_bin
from gbdt_core.tree.histogram import build_histogram
from gbdt_core.tree.params import TreeParams
from tests.core.tree.growing import SQUARED_ERROR, binned, gain, grow, sums


def problem(seed, n_rows=900, n_values=60):
    random = np.random.default_rng(seed)
    values = random.integers(n_values, size=(n_rows, 3)).astype(float)
    g = np.sin(values[:, 0] / 7) + (values[:, 1] > 23) + random.normal(size=n_rows)
    values[random.random(values.shape) < 0.1] = np.nan
    return values, g, random.random(n_rows) + 0.1


def on_grid(data, **params):
    """The features of a screened search, a tree's params, and the coarse bins [feature, row]."""
    params = BoostingParams(1, split_search="screened", **params)
    features = searched_features(data.features, params)
    tree_params = TreeParams(params, SQUARED_ERROR, data.columns.n_rows, len(features))
    tree_params.start_tree(sums(np.ones(1), np.ones(1)))
    record, coarse = tree_params.array[0], []
    for f, column in enumerate(data.columns.dense):
        slope, intercept = coarse_line(features[f], f, record)
        highest = [highest_bin(b, slope, intercept) for b in range(16)]
        coarse.append(np.searchsorted(highest, column))
    return features, record, np.array(coarse)


def splits(bins):
    """Every way to split on these bins, as a mask of the rows that go left."""
    for last in range(bins.max()):
        yield from (bins <= last, (bins <= last) & (bins > 0))


@pytest.mark.parametrize("n_features", [1, 8, 13])
@pytest.mark.parametrize("n_rows", [40, 300, 5000])
@pytest.mark.parametrize("n_thresholds", [1, 8, 255])
def test_coarse_histograms_equal_add_at(n_features, n_rows, n_thresholds):
    random = np.random.default_rng(n_features)
    values = random.integers(random.integers(2, 400, n_features), size=(6000, n_features))
    _, data = binned(np.where(random.random(values.shape) < 0.1, np.nan, values))
    features, params, coarse = on_grid(data, n_thresholds=n_thresholds)
    pairs = random.integers(-(2**40), 2**40, (6000, 2))
    rows = random.permutation(6000)[:n_rows].astype(np.uint32)
    twin = np.zeros((n_features, 16, 2), int)
    for bins, column in zip(twin, coarse, strict=True):
        np.add.at(bins, column[rows], pairs[rows])
    twin = twin.cumsum(axis=1).reshape(-1, 2)

    grid, histogram = Grid.empty(n_features, 6000), np.ones_like(twin)
    draw_grid(features, data.columns, 0, np.empty(6000, np.uint32), params, grid)
    build_histogram(data.layout(features, 0, ThreadPool(1)), grid, pairs, rows, histogram)
    assert (histogram == twin).all()

    fine, derived = np.ones((data.features["n_bins"].sum(), 2), int), np.ones_like(twin)
    layout = data.layout(data.features, 0, ThreadPool(1))
    build_histogram(layout, Grid.empty(0, 0), pairs, rows, fine)
    coarsen(fine, data.features, features, params, derived)
    assert (derived == twin).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_picks_leaf_and_feature_on_the_grid_and_then_the_best_threshold(seed):
    (values, g, h), l2, min_rows = problem(seed), seed % 3, 1 + 9 * seed
    _, data = binned(values)
    *_, coarse = on_grid(data)
    groups = [np.ones(len(g), bool)]
    while len(groups) < 6:
        options = [
            (k, f, m) for k in range(len(groups)) for f in range(3) for m in splits(coarse[f])
        ]
        k, f, _ = max(options, key=lambda o: gain(g, h, groups[o[0]], o[2], l2, min_rows))
        fine = splits(data.columns.dense[f])
        left = max(fine, key=lambda m: gain(g, h, groups[k], m, l2, min_rows))
        groups[k : k + 1] = groups[k] & left, groups[k] & ~left
    twin = sum(rows * -g[rows].sum() / (h[rows].sum() + l2) for rows in groups)
    params = {"max_leaves": 6, "l2_regularization": l2, "min_samples_leaf": min_rows}
    tree, leaves = grow(data, g, h, split_search="screened", **params)
    assert tree.values[leaves] == pytest.approx(twin, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_symmetric_tree_equals_greedy_search_on_its_grid(seed):
    values, g, h = problem(seed)
    params = {"symmetric": True, "max_depth": 3, "n_thresholds": 12, "random_state": seed}
    params |= {"l2_regularization": 1, "min_samples_leaf": 3}
    _, data = binned(values)
    masks = [mask for column in on_grid(data, **params)[2] for mask in splits(column)]
    groups = [np.ones(len(g), bool)]
    for _ in range(3):
        left = max(masks, key=lambda m: sum(gain(g, h, r, m, 1, 3) for r in groups))
        parts = [(r & left, r & ~left) if gain(g, h, r, left, 1, 3) else (r,) for r in groups]
        groups = [rows for part in parts for rows in part]
    twin = sum(rows * -g[rows].sum() / (h[rows].sum() + 1) for rows in groups)
    tree, leaves = grow(data, g, h, split_search="screened", **params)
    assert tree.values[leaves] == pytest.approx(twin, abs=1e-9)


def test_with_few_values_and_a_category_the_screened_tree_is_the_exact_one():
    values, g, h = problem(0, n_values=15)
    _, data = binned(values, [0, 0, 15])
    (exact, leaves), (screened, same_leaves) = (
        grow(data, g + (values[:, 2] % 3 == 0), h, split_search=search)
        for search in ("exact", "screened")
    )
    assert 2 in exact.nodes["feature"]
    assert (screened.values[same_leaves] == exact.values[leaves]).all()


def test_a_moving_grid_reaches_every_threshold():
    _, data = binned(np.arange(50.0)[:, None])
    reached = set()
    for seed in range(60):
        [coarse] = on_grid(data, n_thresholds=8, random_state=seed)[2]
        reached |= set(np.flatnonzero(np.diff(coarse)))
    assert reached == set(range(49))
