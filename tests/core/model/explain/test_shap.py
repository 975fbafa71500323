from fractions import Fraction
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gbdt_core.data import Encoded
from gbdt_core.features.columns import Identity
from gbdt_core.model.explain import expected_value, shap_values
from gbdt_core.model.explain.shap import expected_given
from tests.core.model.explain.forests import (
    forest_of,
    mean_knowing,
    random_forest,
    random_rows,
    random_tree,
    sends_left,
    shapley,
)


@pytest.mark.parametrize(
    "shape",
    [
        {"n_leaves": 1},
        {"n_leaves": 2},
        {"n_leaves": 12},
        {"n_leaves": 9, "n_trees": 6, "n_outputs": 3},
        {"n_leaves": 61, "n_trees": 2, "chain": True},
        {"n_trees": 0},
    ],
    ids=str,
)
def test_equals_brute_force_with_columns_as_players(shape):
    rng = np.random.default_rng(0)
    forest, values = random_forest(rng, **shape), random_rows(rng, 40)
    assert_allclose(shap_values(forest, Encoded(values)), shapley(forest, values), atol=1e-12)
    assert_allclose(expected_value(forest), mean_knowing(forest, values, ())[0], atol=1e-12)


def test_nodes_that_no_training_row_reached():
    rng = np.random.default_rng(1)
    forest, values = random_forest(rng), random_rows(rng, 40)
    forest.nodes["cover"][rng.random(len(forest.nodes)) < 0.4] = 0
    assert_allclose(shap_values(forest, Encoded(values)), shapley(forest, values), atol=1e-12)


def exact_effects(forest, row):
    """Each leaf's Shapley values in fractions, for one tree whose inputs are its columns."""
    tree, effects = forest.tree(0), [Fraction(0)] * len(row)

    def visit(node, path):
        if node["input"] >= 0:
            j, children = node["input"], (tree[node["left"]], tree[node["right"]])
            share, follows = path.get(j, (1, True))
            total, left = (
                sum(Fraction(c["cover"]) for c in children),
                sends_left(forest, node, row[j]),
            )
            for child, taken in zip(children, (left, not left), strict=True):
                step = share * Fraction(child["cover"]) / total, bool(follows and taken)
                visit(child, path | {j: step})
            return
        for j, (share, follows) in path.items():
            by_size = np.array([Fraction(1)])
            for other in path.keys() - {j}:
                by_size = np.convolve(by_size, np.array(path[other], object))
            n = len(path)
            mean = sum(term / (n * comb(n - 1, size)) for size, term in enumerate(by_size))
            effects[j] += Fraction(node["value"]) * (follows - share) * mean

    visit(tree[0], {})
    return np.array(effects, float)


def test_a_deep_path_of_many_columns_equals_exact_fractions():
    rng = np.random.default_rng(2)
    values = rng.normal(size=(5, 24))
    tree = random_tree(rng, 31, values, chain=True)
    tree["cover"] = np.ceil(tree["cover"])
    forest = forest_of(rng, [Identity(j) for j in range(24)], [tree])
    assert_allclose(
        shap_values(forest, Encoded(values))[0, 0], exact_effects(forest, values[0]), atol=1e-13
    )


@pytest.mark.parametrize("depth", [60, 300])
def test_effects_add_up_on_deep_trees(depth):
    rng = np.random.default_rng(3)
    values = rng.normal(size=(50, 400))
    trees = [random_tree(rng, depth + 1, values, chain=True) for _ in range(3)]
    forest = forest_of(rng, [Identity(j) for j in range(400)], trees)
    for node in forest.nodes[forest.nodes["input"] >= 0]:  # let one row get far down
        values[0, node["input"]] = node["threshold"] + (1 if node["right"] % 2 == 0 else -1)
    effects, expected = shap_values(forest, Encoded(values)), expected_value(forest)
    error = expected + effects.sum(axis=2) - mean_knowing(forest, values, range(400))
    assert (abs(error) <= 1e-11 * (abs(expected) + abs(effects).sum(axis=2))).all()


def test_a_row_gets_the_same_bits_alone_in_a_batch_and_on_threads():
    rng = np.random.default_rng(4)
    forest, values = random_forest(rng), random_rows(rng, 700)
    untouched = values.copy()
    effects = shap_values(forest, Encoded(values))
    assert_array_equal(
        shap_values(forest, Encoded(np.asfortranarray(values)), n_threads=3), effects
    )
    assert_array_equal(shap_values(forest, Encoded(values[600:601])), effects[600:601])
    assert_array_equal(values, untouched)
    assert shap_values(forest, Encoded(values[:0])).shape == (0, 1, 6)


@pytest.mark.parametrize("column", range(6))
def test_expected_given_one_column(column):
    rng = np.random.default_rng(5)
    forest, values = random_forest(rng, n_outputs=2), random_rows(rng, 20)
    means = expected_given(forest, column, values[:, column])
    assert_allclose(means, mean_knowing(forest, values, {column}), atol=1e-12)
