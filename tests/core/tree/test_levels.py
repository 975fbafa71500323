import numpy as np
import pytest

from tests.core.tree.growing import binned, gain, grow


def test_a_category_split_equals_the_best_of_all_subsets():
    random = np.random.default_rng(3)
    codes = np.tile(np.arange(7), 30)
    g, h, rows = random.normal(size=7)[codes] + random.normal(size=210), np.ones(210), codes >= 0
    best = max(gain(g, h, rows, (bits >> codes) & 1 == 1, 0, 1) for bits in range(128))
    _, leaves = grow(binned(codes[:, None].astype(float), [7])[1], g, h, max_leaves=2)
    assert gain(g, h, rows, leaves == 1, 0, 1) == pytest.approx(best)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_odd_levels_among_many_are_singled_out(sign):
    random = np.random.default_rng(4)
    codes = np.tile(np.arange(200), 20)
    is_odd = np.isin(codes, random.choice(200, 25, replace=False))
    g = sign * is_odd + random.normal(0, 0.2, 4000)
    _, leaves = grow(binned(codes[:, None].astype(float), [200])[1], g, np.ones(4000), max_leaves=2)
    assert ((leaves == 1) == is_odd).all()


def test_many_levels_of_noise_lose_to_a_faint_real_step():
    random = np.random.default_rng(5)
    values = random.integers([250, 2], size=(5000, 2)).astype(float)
    g, h, rows = 0.22 * values[:, 1] + random.normal(size=5000), np.ones(5000), np.ones(5000, bool)
    _, by_luck = grow(binned(values[:, :1], [250])[1], g, h, max_leaves=2)
    assert gain(g, h, rows, by_luck == 1, 0, 1) > gain(g, h, rows, values[:, 1] == 0, 0, 1)
    tree, _ = grow(binned(values, [250, 0])[1], g, h, max_leaves=2)
    assert tree.nodes["feature"][0] == 1
