import numpy as np
import pytest

from gbdt_core.objectives.leaves import LeafRule
from gbdt_core.tree.nodes import refit_leaves
from tests.core.tree.growing import binned, grow

X = np.repeat([0.0, 1.0], [30, 70])


def stump(**params):
    """Return a tree of one split, with Newton steps of 1 and 3, its rows' leaves and its data."""
    _, data = binned(X[:, None])
    return *grow(data, -1 - 2 * X, np.ones(100), max_leaves=2, **params), data


def test_scaling_gives_a_new_tree_and_leaves_the_old_one_alone():
    tree, _, _ = stump()
    scaled = tree.scaled(0.1)
    assert tree.values == pytest.approx([2.4, 1, 3])
    assert scaled.values.tolist() == (tree.values * 0.1).tolist()
    assert scaled.nodes is tree.nodes
    assert (scaled.gain_scale, scaled.count_bits) == (tree.gain_scale, tree.count_bits)


def test_path_smoothing_pulls_a_leaf_toward_its_parent():
    tree, _, _ = stump(path_smoothing=30)
    assert tree.values == pytest.approx([2.4, 2.4 - 1.4 * 30 / 60, 2.4 + 0.6 * 70 / 100])


@pytest.mark.parametrize(("monotone", "expected"), [(0, [10, 0]), (1, [5, 5])])
def test_refitted_leaves_follow_the_rule_within_a_monotone_constraint(monotone, expected):
    tree, leaves, data = stump()
    data.features["monotone"] = monotone
    refit_leaves(tree, data.features, leaves, 10 - 10 * X, None, LeafRule(0.5))
    assert tree.values[1:] == pytest.approx(expected)
