"""Exact path-dependent SHAP values, with the user's columns as the players.

The inputs that read the same several columns are one more player, whose effect those columns share.

Let each column j be known with probability t_j. A row then goes left at a split with probability

    share + known(t_j) * pull

`share` is the left child's share of the cover. `pull` is 1 - share if the row itself goes left,
and -share if it goes right; it is 0 if the row took another way at an earlier split on the same
column, since only a walk that does not know the column gets here. `known` is the chance that the
column is known, given that the walk got here: t / (t + (1 - t) * passing), where `passing` is the
product of the shares at those earlier splits.

A column's Shapley value is the derivative of the tree's mean with respect to t_j, integrated along
t_1 = t_2 = ... from 0 to 1. That derivative is a polynomial whose degree is less than the number
of columns on a path, so Gauss-Legendre quadrature with half as many points is exact. Each point
takes one pass down the tree and one pass up. The passes only multiply and average probabilities,
so depth costs no precision, and their inner loops run over rows, so they become vector code.
"""

from functools import cache

import numpy as np
from scipy.special import roots_legendre

from gbdt_core.compute.arrays import Bytes, Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.features.stage import share_among_columns
from gbdt_core.model.explain.cover import goes_left, largest_tree, left_share
from gbdt_core.model.forest import Forest

BLOCK_ROWS = 256
BLOCK_CELLS = 1 << 21  # nodes x rows; a huge tree gets a shorter block

STEP = np.dtype(
    [
        ("share", "f8"),
        ("passing", "f8"),
        ("column", "i4"),
        ("parent", "i4"),
        ("entry", "i4"),  # the child of the last earlier split on the same column; else the root
        ("n_columns", "i4"),  # distinct columns from the root down to this split
        ("split", "i8"),  # of step k: which node is the tree's k-th split
    ]
)


def shap_values(forest: Forest, values: Floats, n_threads: int = 1) -> Floats:
    """Effects [row, output, column] on the raw score, for the rows of an encoded table.

    A row's effects add up to its raw score less `expected_value(forest)`.
    """
    n_rows, n_columns = values.shape
    features = forest.features
    group_of, groups = features.source_groups(n_columns)
    steps, n_points = np.zeros(len(forest.nodes), STEP), np.zeros(forest.n_trees, np.int64)
    _plan(forest.nodes, forest.tree_starts, group_of, steps, n_points)
    rules, rule_starts = _rules(n_points)
    n_nodes = largest_tree(forest)
    block = max(1, min(BLOCK_ROWS, BLOCK_CELLS // n_nodes, n_rows))
    effects = np.empty((n_rows, forest.n_outputs, n_columns))

    def explain(start: int, stop: int) -> None:
        pulls, flow = np.empty((n_nodes, block)), np.ones((n_nodes, block))
        follows = np.ones((n_nodes, block), np.uint8)
        for first in range(start, stop, block):
            rows = slice(first, min(first + block, stop))
            cells = features.transform(values[rows]).T.copy()
            sums = np.zeros((forest.n_outputs, len(groups), rows.stop - first))
            _explain_block(
                forest.nodes, forest.tree_starts, forest.category_bits, features.n_levels,
                steps, rules, rule_starts, n_points, cells, follows, pulls, flow, sums,
            )  # fmt: skip
            effects[rows] = share_among_columns(sums.transpose(2, 0, 1), groups, n_columns)

    run_in_chunks(explain, n_rows, n_threads, min_chunk=32)
    return effects


def _rules(n_points: Ints) -> tuple[Floats, Ints]:
    """Quadrature rules [point, (t, weight)] end to end, and where each tree's rule starts."""
    sizes, position = np.unique(n_points, return_inverse=True)
    rules = np.concatenate([np.zeros((0, 2)), *(_rule(int(size)) for size in sizes if size)])
    return rules, (np.cumsum(sizes) - sizes)[position]


@cache
def _rule(n_points: int) -> Floats:
    roots, weights = roots_legendre(n_points)
    return np.column_stack([(roots + 1) / 2, weights / 2])


@kernel
def _plan(
    nodes: Records, tree_starts: Ints, group_of: Ints, steps: Records, n_points: Ints
) -> None:
    """Work out what does not depend on the row."""
    for t in range(len(n_points)):
        tree = nodes[tree_starts[t] : tree_starts[t + 1]]
        plan = steps[tree_starts[t] : tree_starts[t + 1]]
        n_splits = 0
        for n in range(len(tree)):
            node, step = tree[n], plan[n]
            if node["input"] < 0:
                continue
            plan[n_splits]["split"] = n
            n_splits += 1
            plan[node["left"]]["parent"] = n
            plan[node["right"]]["parent"] = n
            step["share"] = left_share(tree, n)
            step["column"] = group_of[node["input"]]
            entry = n
            while entry > 0 and plan[plan[entry]["parent"]]["column"] != step["column"]:
                entry = plan[entry]["parent"]
            step["entry"] = entry
            step["n_columns"] = plan[step["parent"]]["n_columns"] + (entry == 0)
            step["passing"] = 1.0
            if entry > 0:
                earlier = plan[entry]["parent"]
                share = plan[earlier]["share"]
                taken = share if tree[earlier]["left"] == entry else 1 - share
                step["passing"] = plan[earlier]["passing"] * taken
            n_points[t] = max(n_points[t], (step["n_columns"] + 1) // 2)


@kernel
def _explain_block(
    nodes: Records,
    tree_starts: Ints,
    category_bits: Bytes,
    n_levels: Ints,
    steps: Records,
    rules: Floats,
    rule_starts: Ints,
    n_points: Ints,
    cells: Floats,
    follows: Bytes,
    pulls: Floats,
    flow: Floats,
    sums: Floats,
) -> None:
    for t in range(len(n_points)):
        tree = nodes[tree_starts[t] : tree_starts[t + 1]]
        plan = steps[tree_starts[t] : tree_starts[t + 1]]
        _route(tree, plan, category_bits, n_levels, cells, follows, pulls)
        for point in range(rule_starts[t], rule_starts[t] + n_points[t]):
            _descend(tree, plan, rules[point, 0], pulls, flow, cells.shape[1])
            _ascend(tree, plan, rules[point, 0], rules[point, 1], pulls, flow, sums[t % len(sums)])


@kernel
def _route(
    tree: Records,
    plan: Records,
    category_bits: Bytes,
    n_levels: Ints,
    cells: Floats,
    follows: Bytes,
    pulls: Floats,
) -> None:
    """Set each split's `pulls`. A row `follows` a child if it meets its column's tests so far."""
    n_rows = cells.shape[1]
    for n in range(len(tree)):
        node = tree[n]
        if node["input"] < 0:
            continue
        cell, entered = cells[node["input"]], follows[plan[n]["entry"]]
        left, right = follows[node["left"]], follows[node["right"]]
        threshold, missing_left = node["threshold"], node["missing_left"]
        size = n_levels[node["input"]]
        if size >= 0:
            for i in range(n_rows):
                left[i] = entered[i] & goes_left(node, size, category_bits, cell[i])
        else:
            for i in range(n_rows):
                left[i] = entered[i] & ((cell[i] < threshold) | (missing_left & np.isnan(cell[i])))
        for i in range(n_rows):
            right[i] = entered[i] ^ left[i]
        pull, share = pulls[n], plan[n]["share"]
        for i in range(n_rows):
            pull[i] = np.int32(left[i]) - share * np.int32(entered[i])


@kernel
def _descend(
    tree: Records, plan: Records, t: float, pulls: Floats, flow: Floats, n_rows: int
) -> None:
    """Set each split's `flow` to the probability of reaching it."""
    flow[0, :] = 1.0
    for k in range(1, len(tree) // 2):
        n = plan[k]["split"]
        parent = plan[n]["parent"]
        share, known = plan[parent]["share"], t / (t + (1 - t) * plan[parent]["passing"])
        if tree[parent]["right"] == n:
            share, known = 1 - share, -known
        here, above, pull = flow[n], flow[parent], pulls[parent]
        for i in range(n_rows):
            here[i] = above[i] * (share + known * pull[i])


@kernel
def _ascend(
    tree: Records, plan: Records, t: float, weight: float, pulls: Floats, flow: Floats, sums: Floats
) -> None:
    """Add each split's part of its column's derivative, then set its `flow` to its mean."""
    for k in range(len(tree) // 2 - 1, -1, -1):
        # Were `n` the loop's counter, LLVM would check for overlapping rows once for the whole
        # loop, find some, and never run its vector code.
        n = plan[k]["split"]
        node, step = tree[n], plan[n]
        scale = 1 / (t + (1 - t) * step["passing"])
        share, known, slope = step["share"], t * scale, weight * step["passing"] * scale * scale
        left, left_unit = _means(tree, flow, node["left"])
        right, right_unit = _means(tree, flow, node["right"])
        here, pull, total = flow[n], pulls[n], sums[step["column"]]
        for i in range(len(total)):
            row_pull, right_mean = pull[i], right[i] * right_unit
            gap = left[i] * left_unit - right_mean
            total[i] += slope * row_pull * here[i] * gap
            here[i] = right_mean + (share + known * row_pull) * gap


@kernel
def _means(tree: Records, flow: Floats, n: int) -> tuple[Floats, float]:
    """A node's mean for each row, as a row of `flow` and its unit. The last row is all ones."""
    return (flow[n], 1.0) if tree[n]["input"] >= 0 else (flow[len(flow) - 1], tree[n]["value"])
