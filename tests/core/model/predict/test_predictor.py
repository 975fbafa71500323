"""The walk and the block predictor, beside a twin that follows the forest's definition."""

from dataclasses import replace

import numpy as np
import pytest

from gbdt_core.data import Encoded, as_table
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.model.predict.blocks import plan_blocks
from tests.core.fitting import fit, mixed


def twin_leaves(forest, values):
    inputs = forest.features.transform(Encoded(values))
    leaves = np.zeros((len(values), forest.n_trees), int)
    for t, at in enumerate(leaves.T):
        for index, node in enumerate(forest.tree(t)):
            if node["input"] >= 0:
                x = inputs[:, node["input"]]
                if forest.features[node["input"]].n_levels is not None:
                    left = forest.left_levels(node)[np.nan_to_num(x).astype(int)]
                else:
                    left = x < node["threshold"]
                left = np.where(np.isnan(x), node["missing_left"], left)
                at[at == index] = np.where(left, node["left"], node["right"])[at == index]
    return leaves


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"task": "multiclass"},
        {"max_leaves": 256, "min_samples_leaf": 1, "n_estimators": 3},
        {"max_leaves": 300, "min_samples_leaf": 1, "n_estimators": 3},
        {"n_estimators": None, "effort": "fast"},
    ],
)
def test_walk_and_blocks_give_the_twins_bits(options):
    columns, y = mixed(3000, n_levels=300)
    model = fit(columns, y.round().clip(-1, 1) if "task" in options else y, **options)
    forest, predictor = model.forest, model.predictor
    values = model.encode(as_table(mixed(1100, seed=1, n_levels=320)[0])).values.copy()
    values[:3, :2] = [[np.inf], [-np.inf], [np.nan]]
    leaves = twin_leaves(forest, values)
    parts = forest.nodes["value"][forest.tree_starts[:-1] + leaves]
    parts = parts.reshape(1100, -1, forest.n_outputs).transpose(0, 2, 1)
    for rows in (values, np.asfortranarray(values), values[:20]):
        raw, found = predictor.score(Encoded(rows), contributions=True)
        assert (predictor.leaves(Encoded(rows)) == leaves[: len(rows)]).all()
        assert (found == parts[: len(rows)]).all()
        assert (raw == found.cumsum(axis=2)[:, :, -1] + forest.base).all()
        assert (
            predictor.score(Encoded(rows), 2)[0] == found[:, :, :2].sum(axis=2) + forest.base
        ).all()


def test_more_thresholds_than_a_byte_holds():
    columns, y = mixed(2000)
    forest = fit({"a": columns["a"]}, y, n_estimators=40).forest
    nodes = forest.nodes.copy()
    nodes["threshold"] = np.random.default_rng(0).normal(size=len(nodes))
    forest, values = replace(forest, nodes=nodes), nodes["threshold"][:, None].copy()
    assert (Predictor(forest).leaves(Encoded(values)) == twin_leaves(forest, values)).all()


def symmetric_tree(random, questions):
    """Return a tree that skips some splits of each level, and draws the sides for gaps."""
    nodes = np.zeros(2 ** (len(questions) + 1), NODE)
    nodes["input"] = -1
    nodes["value"] = random.normal(size=len(nodes))
    nodes["missing_left"] = random.random(len(nodes)) < random.choice([0, 0.5, 1])
    n_nodes = 1
    for column, threshold in questions:
        for k, leaf in enumerate(np.flatnonzero(nodes["input"][:n_nodes] < 0)):
            if n_nodes < 500 and (k == 0 or random.random() < 0.8):
                nodes[["input", "threshold"]][leaf] = column, threshold
                nodes[["left", "right"]][leaf] = n_nodes, n_nodes + 1
                n_nodes += 2
    return nodes[:n_nodes]


def forest_of(trees, n_inputs):
    features = Features(map(Identity, range(n_inputs)))
    return Forest.from_trees(features, np.zeros(1), trees, np.zeros(0, np.uint8))


def test_symmetric_trees_get_tables_that_give_the_twins_leaves():
    random = np.random.default_rng(0)
    depths = np.tile(np.arange(10), 5)
    questions = [[(random.integers(4), random.normal()) for _ in range(d)] for d in depths]
    forest = forest_of([symmetric_tree(random, each) for each in questions], 4)
    n_levels = plan_blocks(forest).tables.n_levels
    assert (n_levels[depths <= 5] == depths[depths <= 5]).all()
    assert n_levels.max() == 8

    values = random.normal(size=(1100, 4))
    values[300:340, 0] = np.nan  # so that some blocks have gaps and others have none
    values[1060::2] = np.nan
    leaves = twin_leaves(forest, values)
    assert (Predictor(forest).leaves(Encoded(values)) == leaves).all()
    sums = forest.nodes["value"][forest.tree_starts[:-1] + leaves].cumsum(axis=1)
    assert (Predictor(forest).score(Encoded(values))[0] == sums[:, -1:]).all()


@pytest.mark.parametrize(
    "thresholds",
    [
        [0.0],
        [-np.inf],
        [-np.inf, -0.0, 0.0, 1.0, np.inf],
        [-1.7e308, 0.0, 1.7e308],
        [0.0, 5e-324, 1e-323],
        [*np.linspace(0, 1, 253), 1e12],
        np.geomspace(1e-30, 1e30, 600),
        1e9 + np.arange(254) * np.spacing(1e9),
    ],
)
def test_bins_are_exact_however_the_thresholds_are_spread(thresholds):
    random = np.random.default_rng(0)
    forest = forest_of([symmetric_tree(random, [(0, each)]) for each in thresholds], 1)
    neighbours = [np.nextafter(thresholds, end) for end in (-np.inf, np.inf)]
    extremes = [np.nan, -np.inf, np.inf, -1e308, 1e308] * 8
    values = np.concatenate([thresholds, *neighbours, extremes])[:, None]
    assert (Predictor(forest).leaves(Encoded(values)) == twin_leaves(forest, values)).all()


def test_threads_change_nothing():
    model = fit(*mixed(500))
    values = model.encode(as_table(mixed(20_000)[0])).values
    assert (
        model.predictor.score(Encoded(values), n_threads=3)[0]
        == model.predictor.score(Encoded(values))[0]
    ).all()
