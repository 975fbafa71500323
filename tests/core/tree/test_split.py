import numpy as np
import pytest

from gbdt_core.tree.gain import Parent, may_beat, split_gain
from gbdt_core.tree.params import TREE_PARAMS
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
    _, by_chance = grow(binned(values[:, :1], [250])[1], g, h, max_leaves=2)
    assert gain(g, h, rows, by_chance == 1, 0, 1) > gain(g, h, rows, values[:, 1] == 0, 0, 1)
    tree, _ = grow(binned(values, [250, 0])[1], g, h, max_leaves=2)
    assert tree.nodes["feature"][0] == 1


def test_the_quick_screen_drops_hopeless_thresholds_and_never_one_that_would_win():
    random, params, n_dropped = np.random.default_rng(0), np.zeros(1, TREE_PARAMS)[0], 0
    params["count_bits"] = 14
    for _ in range(10_000):
        is_extreme = random.random() < 0.7
        sizes = 2.0 ** -(random.random(6) * (45 if is_extreme else 3))
        left, right = (sizes[:2] * random.choice([-1, 1], 2) * 2**60).astype(int).tolist()
        hessian, rest = (sizes[2:4] * 2**46).astype(int).tolist()
        if is_extreme and random.random() < 0.5:  # both sides take almost the same step
            right = int(np.clip(left / hessian * rest * (1 + sizes[5]), -(2**60), 2**60))
        l2 = random.choice([0, sizes[4] * 2**46, 1e40 if is_extreme else 0])
        bound = random.choice([np.inf, sizes[5] * 2**20])
        parent = Parent(
            float(left + right), float(hessian + rest), 0.0, l2, 0.0, 0.0, -bound, bound
        )
        pair = np.array([left, hessian << 14 | 9999])
        found = split_gain(float(left), float(hessian), 0.0, parent)
        assert not found or may_beat(pair, np.nextafter(found, 0), params, parent)
        n_dropped += not may_beat(pair, 1.01 * found, params, parent)
    assert n_dropped > 2000
