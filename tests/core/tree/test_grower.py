"""Whole trees beside a search by brute force."""

import numpy as np
import pytest

from gbdt_core.tree.params import TREE_PARAMS
from gbdt_core.tree.split import Parent, gain_of, may_beat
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
    tree_params = {"max_leaves": 7, "l2_regularization": l2, "min_samples_leaf": min_rows}
    tree, leaves = grow(binned(values)[1], g, h, **tree_params)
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
    tree_params = {"symmetric": True, "max_depth": 3, "l2_regularization": 1, "min_samples_leaf": 3}
    tree, leaves = grow(binned(values)[1], g, h, **tree_params)
    assert tree.values[leaves] == pytest.approx(twin, abs=1e-9)


def test_the_quick_screen_drops_hopeless_thresholds_and_never_one_that_would_win():
    random, tree_params, n_dropped = np.random.default_rng(0), np.zeros(1, TREE_PARAMS)[0], 0
    tree_params["count_bits"] = 14
    for _ in range(10_000):
        is_extreme = random.random() < 0.7
        sizes = 2.0 ** -(random.random(6) * (45 if is_extreme else 3))
        left, right = (sizes[:2] * random.choice([-1, 1], 2) * 2**60).astype(int).tolist()
        weight, rest = (sizes[2:4] * 2**46).astype(int).tolist()
        if is_extreme and random.random() < 0.5:  # both sides take almost the same step
            right = int(np.clip(left / weight * rest * (1 + sizes[5]), -(2**60), 2**60))
        l2 = random.choice([0, sizes[4] * 2**46, 1e40 if is_extreme else 0])
        bound = random.choice([np.inf, sizes[5] * 2**20])
        parent = Parent(float(left + right), float(weight + rest), l2, 0.0, -bound, bound)
        pair = np.array([left, weight << 14 | 9999])
        found = gain_of(float(left), float(weight), 0.0, parent)
        assert not found or may_beat(pair, np.nextafter(found, 0), tree_params, parent)
        n_dropped += not may_beat(pair, 1.01 * found, tree_params, parent)
    assert n_dropped > 2000
