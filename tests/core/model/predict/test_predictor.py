"""The walk and the block predictor, beside a twin that follows the forest's definition."""

from dataclasses import replace

import numpy as np
import pytest

from gbdt_core.data import Encoded, as_table
from gbdt_core.model.predict import Predictor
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


def test_threads_change_nothing():
    model = fit(*mixed(500))
    values = model.encode(as_table(mixed(20_000)[0])).values
    assert (
        model.predictor.score(Encoded(values), n_threads=3)[0]
        == model.predictor.score(Encoded(values))[0]
    ).all()
