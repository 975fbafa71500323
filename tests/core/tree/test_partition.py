import numpy as np
import pytest

from gbdt_core.data import Target
from gbdt_core.objectives.regression import SquaredError
from gbdt_core.params import BoostingParams
from gbdt_core.tree.nodes import NODE
from gbdt_core.tree.params import GradientSums, TreeParams
from gbdt_core.tree.partition import partition, subsample_rows


def test_partition_equals_a_mask():
    random = np.random.default_rng(2)
    column, goes_left = random.integers(256, size=900, dtype=np.uint8), random.random(256) < 0.4
    node = np.zeros(1, NODE)[0]
    node["left_bins"] = np.packbits(goes_left, bitorder="little").view(np.uint64)
    rows, out = random.permutation(900)[:700].astype(np.uint32), np.empty(700, np.uint32)
    n_left, mask = partition(node, column, rows, out), goes_left[column[rows]]
    assert out[:n_left].tolist() == rows[mask].tolist()
    assert out[n_left:][::-1].tolist() == rows[~mask].tolist()


def test_sampling_depends_on_position_alone():
    params = TreeParams(
        BoostingParams(1, subsample=0.3), SquaredError(Target("y", "regression")), 9000, 1
    )
    params.start_tree(GradientSums(1.0, 1.0, 1.0))
    whole, tail = np.empty(9000, np.uint32), np.empty(4000, np.uint32)
    n = subsample_rows(0, 0, params.array[0], whole)
    m = subsample_rows(0, 5000, params.array[0], tail)
    assert sorted(whole) == list(range(9000))
    assert n / 9000 == pytest.approx(0.3, abs=0.02)
    assert (tail[:m] + 5000).tolist() == [row for row in whole[:n] if row >= 5000]
