import numpy as np
import pytest

from gbdt_core.objectives.numbers import SquaredError
from gbdt_core.params import BoostingParams
from gbdt_core.tree.params import GradientSums, TreeParams, as_pairs, quantise, to_float
from gbdt_core.tree.partition import subsample_rows
from tests.core.tree.growing import records, sums


def test_one_huge_gradient_does_not_round_the_rest_away():
    g, tree_params = (
        np.append(np.full(999, 0.37), 1e12),
        TreeParams(BoostingParams(1), SquaredError(), 1000, 1),
    )
    h = np.append(np.ones(999), 0)
    tree_params.start_tree(sums(g, h))
    pairs = as_pairs(records(g, h))
    quantise(pairs, tree_params.array[0])
    assert pairs[:, 0] / tree_params.array["gradient_scale"] == pytest.approx(g, rel=1e-5)
    assert pairs[-1, 1] >> 10 == 1  # a vanishing hessian is floored
    assert pairs[:, 1].sum() & 1023 == 1000


def test_sampling_depends_on_position_alone():
    tree_params = TreeParams(BoostingParams(1, subsample=0.3), SquaredError(), 9000, 1)
    tree_params.start_tree(GradientSums(1.0, 1.0, 1.0))
    whole, tail = np.empty(9000, np.uint32), np.empty(4000, np.uint32)
    n, m = (
        subsample_rows(0, 0, tree_params.array[0], whole),
        subsample_rows(0, 5000, tree_params.array[0], tail),
    )
    assert sorted(whole) == list(range(9000))
    assert n / 9000 == pytest.approx(0.3, abs=0.02)
    assert (tail[:m] + 5000).tolist() == [row for row in whole[:n] if row >= 5000]


def test_integers_become_the_nearest_floats():
    random = np.random.default_rng(0)
    integers = random.integers(-(2**63), 2**63, 500) >> random.integers(63, size=500)
    assert [to_float(integer) for integer in integers] == integers.astype(float).tolist()
