"""Whole trees beside a search by brute force."""

import numpy as np
import pytest

from tests.core.tree.growing import binned, gain, grow


def thresholds(values):
    """Every way to split on a number, as a mask of the rows that go left."""
    for x in values.T:
        for t in np.unique(x[~np.isnan(x)]):
            yield from (x < t, (x < t) | np.isnan(x), x <= t)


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
    params = {"max_leaves": 7, "l2_regularization": l2, "min_samples_leaf": min_rows}
    tree, leaves = grow(binned(values)[1], g, h, **params)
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
    params = {"symmetric": True, "max_depth": 3, "l2_regularization": 1, "min_samples_leaf": 3}
    tree, leaves = grow(binned(values)[1], g, h, **params)
    assert tree.values[leaves] == pytest.approx(twin, abs=1e-9)
