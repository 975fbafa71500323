import numpy as np
import pytest

from gbdt_core.data import Target
from gbdt_core.objectives.regression import SquaredError
from gbdt_core.params import BoostingParams
from gbdt_core.tree.params import TreeParams, as_pairs, quantise, to_float
from tests.core.tree.growing import records, sums


def test_one_huge_gradient_does_not_round_the_rest_away():
    params = TreeParams(BoostingParams(1), SquaredError(Target("y", "regression")), 1000, 1)
    g = np.append(np.full(999, 0.37), 1e12)
    h = np.append(np.ones(999), 0)
    params.start_tree(sums(g, h))
    pairs = as_pairs(records(g, h))
    quantise(pairs, params.array[0])
    assert pairs[:, 0] / params.array["gradient_scale"] == pytest.approx(g, rel=1e-5)
    assert pairs[-1, 1] >> 10 == 1  # a vanishing hessian is floored
    assert pairs[:, 1].sum() & 1023 == 1000


def test_integers_become_the_nearest_floats():
    random = np.random.default_rng(0)
    integers = random.integers(-(2**63), 2**63, 500) >> random.integers(63, size=500)
    assert [to_float(integer) for integer in integers] == integers.astype(float).tolist()
