"""Random forests over every kind of input, and slow, plain twins of what explains them."""

from itertools import combinations
from math import comb

import numpy as np

from gbdt_core.data import Encoded
from gbdt_core.features import Features
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.columns import Identity
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.model.forest import NODE, Forest

N_LEVELS = 11
INPUTS = (
    Identity(0),
    Identity(1),
    Identity(2, N_LEVELS),
    LevelLookup(2, np.cos(np.arange(N_LEVELS + 1.0))),
    Identity(3),
    CalendarPart(3, "weekday"),
    CalendarPart(3, "month"),
    Identity(4),
)


def random_rows(rng, n_rows):
    """Two numbers, a category, a date, a number, and a column that no input reads."""
    values = rng.normal(size=(n_rows, 6))
    values[:, 2] = rng.integers(N_LEVELS, size=n_rows)
    values[:, 3] = rng.integers(1.6e9, 1.7e9, size=n_rows)
    values[rng.random(values.shape) < 0.15] = np.nan
    return values


def random_tree(rng, n_leaves, derived, chain=False):
    """Thresholds are drawn from `derived` [row, input]. A chain always splits a newest leaf."""
    tree = np.zeros(2 * n_leaves - 1, NODE)
    tree["input"], tree["value"], tree["cover"][0] = -1, rng.normal(size=len(tree)), 1000
    leaves = [0]
    for child in range(1, len(tree), 2):
        node = tree[leaves.pop(-1 if chain else rng.integers(len(leaves)))]
        node["input"] = rng.integers(derived.shape[1])
        node["threshold"] = np.nan_to_num(rng.choice(derived[:, node["input"]]), nan=-np.inf)
        node["left"], node["right"] = rng.permutation([child, child + 1])
        node["missing_left"], node["category_start"] = rng.integers(2), rng.integers(30)
        node["gain"] = rng.random()
        share = rng.uniform(0.02, 0.3 if chain else 0.98)
        tree["cover"][child : child + 2] = node["cover"] * np.array([share, 1 - share])
        leaves += [child, child + 1]
    return tree


def forest_of(rng, inputs, trees, n_outputs=1):
    bits = rng.integers(256, size=32, dtype=np.uint8)
    return Forest.from_trees(Features(inputs), rng.normal(size=n_outputs), trees, bits)


def random_forest(rng, n_trees=4, n_leaves=12, n_outputs=1, chain=False):
    derived = Features(INPUTS).transform(Encoded(random_rows(rng, 50)))
    trees = [random_tree(rng, n_leaves, derived, chain) for _ in range(n_trees)]
    return forest_of(rng, INPUTS, trees, n_outputs)


def sends_left(forest, node, cells):
    if forest.features[node["input"]].n_levels is not None:
        left = forest.left_levels(node)[np.nan_to_num(cells).astype(int)]
    else:
        left = cells < node["threshold"]
    return np.where(np.isnan(cells), node["missing_left"], left)


def mean_knowing(forest, values, columns):
    """Raw scores [row, output] when only `columns` are known."""
    derived = forest.features.transform(Encoded(values))

    def mean(tree, node):
        if node["input"] < 0:
            return node["value"]
        left, right = tree[node["left"]], tree[node["right"]]
        if forest.features[node["input"]].sources[0] in columns:
            share = sends_left(forest, node, derived[:, node["input"]])
        else:
            total = left["cover"] + right["cover"]
            share = left["cover"] / total if total else 0.5
        return share * mean(tree, left) + (1 - share) * mean(tree, right)

    raw = np.tile(forest.base, (len(values), 1))
    for t in range(forest.n_trees):
        raw[:, t % forest.n_outputs] += mean(forest.tree(t), forest.tree(t)[0])
    return raw


def shapley(forest, values):
    """Shapley values [row, output, column] by their definition, over every coalition."""
    n = values.shape[1]
    coalitions = [frozenset(c) for size in range(n + 1) for c in combinations(range(n), size)]
    worth = {c: mean_knowing(forest, values, c) for c in coalitions}
    effects = [
        sum((worth[c | {j}] - worth[c]) / (n * comb(n - 1, len(c))) for c in worth if j not in c)
        for j in range(n)
    ]
    return np.stack(effects, axis=2)
