"""Exact path-dependent SHAP values, and the expected scores that they are measured from.

Where a split's column is unknown, its children are averaged in proportion to their weights. The
players are the user's columns. An input that reads several columns is one more player, whose
effect those columns share.

Let each column j be known with probability t_j. A row then goes left at a split with probability

    share + known(t_j) * deviation

- `share` is the left child's share of the weight.
- `deviation` is 1 - share if the row itself goes left, and -share if it goes right. It is 0 if the
  row went another way at an earlier split on the same column, since the split can then be reached
  only when the column is unknown.
- `known` is the probability that the column is known, given that the split was reached. It is
  t / (t + (1 - t) * path_share), where `path_share` is the product of the shares taken at those
  earlier splits.

A column's Shapley value is the derivative of the tree's mean with respect to t_j, integrated along
t_1 = t_2 = ... from 0 to 1. That derivative is a polynomial whose degree is less than the number
of columns on a path, so Gauss-Legendre quadrature with half as many points is exact. Each point
takes one pass down the tree and one pass up. The passes only multiply and average probabilities,
so depth costs no precision, and their inner loops run over rows, so they become vector code.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.data import Encoded
from gbdt_core.model.explain.main_effects import main_effect
from gbdt_core.model.forest import Forest

BLOCK_ROWS = 256
BLOCK_CELLS = 1 << 21  # nodes times rows, so that a huge tree gets a shorter block

# What is known of a split before any row is seen.
NODE_PLAN = np.dtype(
    [
        ("share", "f8"),
        ("path_share", "f8"),
        ("player", "i4"),  # the column or the shared input that it tests
        ("parent", "i4"),
        ("entry", "i4"),  # the child of the last earlier split on the same player; else the root
        ("n_players", "i4"),  # distinct players from the root down to this split
        ("split", "i8"),  # in a tree's k-th record, the node that is its k-th split
    ]
)


class _Trees(NamedTuple):
    """The arrays of a forest, in a form that kernels can take."""

    nodes: Records
    starts: Ints
    category_bits: Bytes
    n_levels: Ints
    weights: Floats


def expected_value(forest: Forest) -> Floats:
    """Return the raw score [output] of a row of which nothing is known."""
    means: Floats = expected_given(forest, -1, np.zeros(1))[0]
    return means


def expected_given(forest: Forest, column: int, cells: Floats) -> Floats:
    """Return the raw scores [cell, output] of rows of which only this column's cell is known."""
    transforms = forest.features.transforms
    is_known = np.array([each.sources == (column,) for each in transforms], np.bool_)
    inputs = np.tile(cells, (len(transforms), 1))
    for i in np.flatnonzero(is_known):
        inputs[i] = transforms[i].transform(inputs[i : i + 1])
    means = np.tile(forest.base[:, None], len(cells))
    reach = np.ones((forest.max_tree_nodes, len(cells)))
    _add_means(_trees_of(forest), is_known, inputs, reach, means)
    return means.T


def shap_values(
    forest: Forest,
    rows: Encoded,
    n_threads: int = 1,
    background: Encoded | None = None,
) -> Floats:
    """Return the effects [row, output, column] on the raw score of encoded rows.

    A row's effects add up to its raw score less `expected_value(forest)`. The `background` rows
    serve shared inputs that were stored without their columns' typical values.
    """
    n_rows, n_columns = rows.values.shape
    player_of, shared = forest.features.players(n_columns)
    shared_inputs = np.flatnonzero(player_of >= n_columns).tolist()
    main_effects = [main_effect(forest, position) for position in shared_inputs]
    if background is not None:
        shared = [each.with_typical(background.values.T[list(each.sources)]) for each in shared]

    trees = _trees_of(forest)
    plans = np.zeros(len(forest.nodes), NODE_PLAN)
    n_points = np.zeros(forest.n_trees, np.int64)
    _plan_nodes(trees, player_of, plans, n_points)
    points, point_ranges = _quadrature(n_points)

    n_nodes = forest.max_tree_nodes
    block_rows = max(1, min(BLOCK_ROWS, BLOCK_CELLS // n_nodes, n_rows))
    inputs_between = forest.features.transform_in_chunks(rows)
    effects = np.empty((n_rows, forest.n_outputs, n_columns))

    def explain(start: int, stop: int) -> None:
        shape = n_nodes, block_rows
        buffers = np.ones(shape, np.uint8), np.empty(shape), np.ones(shape)
        for first in range(start, stop, block_rows):
            last = min(first + block_rows, stop)
            inputs = inputs_between(first, last).T
            sums = np.zeros((forest.n_outputs, n_columns + len(shared), last - first))
            _explain_block(trees, plans, points, point_ranges, inputs, buffers, sums)
            for k, transform in enumerate(shared):
                sources = list(transform.sources)
                cells = rows.values[first:last].T[sources]
                shares = transform.share_effects(sums[:, n_columns + k], cells, main_effects[k])
                np.add.at(sums.transpose(1, 0, 2), sources, shares)
            effects[first:last] = sums[:, :n_columns].transpose(2, 0, 1)

    run_in_chunks(explain, n_rows, n_threads, min_chunk=32)
    return effects


def _trees_of(forest: Forest) -> _Trees:
    n_levels, weights = forest.features.n_levels, forest.node_weights
    return _Trees(forest.nodes, forest.tree_starts, forest.category_bits, n_levels, weights)


def _quadrature(n_points: Ints) -> tuple[Floats, Ints]:
    """Return all trees' points [point, (t, weight)], and their ranges [tree, (start, stop)]."""
    sizes, position = np.unique(n_points, return_inverse=True)
    rules = (_gauss_legendre(int(size)) for size in sizes if size)
    points = np.concatenate([np.zeros((0, 2)), *rules])
    stops = np.cumsum(sizes)[position]
    return points, np.column_stack([stops - n_points, stops])


@cache
def _gauss_legendre(n_points: int) -> Floats:
    """Return the Gauss-Legendre points [point, (t, weight)] for the interval from 0 to 1."""
    roots, weights = roots_legendre(n_points)
    return np.column_stack([(roots + 1) / 2, weights / 2])


@kernel
def _plan_nodes(trees: _Trees, player_of: Ints, plans: Records, n_points: Ints) -> None:
    """Fill `plans` [node], and write how many quadrature points each tree needs to `n_points`."""
    for t in range(len(n_points)):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        plan = plans[trees.starts[t] : trees.starts[t + 1]]
        n_splits = 0
        for n in range(len(tree)):
            node, planned = tree[n], plan[n]
            if node["input"] < 0:
                continue
            plan[n_splits]["split"] = n
            n_splits += 1
            plan[node["left"]]["parent"] = n
            plan[node["right"]]["parent"] = n
            planned["share"] = _left_share(node, trees.weights[trees.starts[t] :])
            planned["player"] = player_of[node["input"]]
            entry = n
            while entry > 0 and plan[plan[entry]["parent"]]["player"] != planned["player"]:
                entry = plan[entry]["parent"]
            planned["entry"] = entry
            planned["n_players"] = plan[planned["parent"]]["n_players"] + (entry == 0)
            planned["path_share"] = 1.0
            if entry > 0:
                earlier = plan[entry]["parent"]
                share = plan[earlier]["share"]
                taken = share if tree[earlier]["left"] == entry else 1 - share
                planned["path_share"] = plan[earlier]["path_share"] * taken
            n_points[t] = max(n_points[t], (planned["n_players"] + 1) // 2)


@kernel
def _explain_block(
    trees: _Trees,
    plans: Records,
    points: Floats,
    point_ranges: Ints,
    inputs: Floats,
    buffers: tuple[Bytes, Floats, Floats],
    sums: Floats,
) -> None:
    """Add the effects of rows with these `inputs` [input, row] to `sums` [output, player, row].

    The buffers are [node, row]. The last is shared by the two passes, and must start as ones.
    """
    satisfies, deviations, scratch = buffers
    for t in range(len(point_ranges)):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        plan = plans[trees.starts[t] : trees.starts[t + 1]]
        _route(trees, tree, plan, inputs, satisfies, deviations)
        for p in range(point_ranges[t, 0], point_ranges[t, 1]):
            _descend(tree, plan, points[p, 0], deviations, scratch, inputs.shape[1])
            _ascend(tree, plan, points[p], deviations, scratch, sums[t % len(sums)])


@kernel
def _route(
    trees: _Trees,
    tree: Records,
    plan: Records,
    inputs: Floats,
    satisfies: Bytes,
    deviations: Floats,
) -> None:
    """Write each split's `deviations` [node, row].

    A row `satisfies` a child if it meets all the tests on the way there that are on the column of
    the child's parent.
    """
    n_rows = inputs.shape[1]
    for n in range(len(tree)):
        node = tree[n]
        if node["input"] < 0:
            continue
        x = inputs[node["input"]]
        eligible = satisfies[plan[n]["entry"]]
        left, right = satisfies[node["left"]], satisfies[node["right"]]
        threshold, missing_left = node["threshold"], node["missing_left"]
        n_levels = trees.n_levels[node["input"]]
        category_bits = trees.category_bits
        if n_levels >= 0:
            for i in range(n_rows):
                left[i] = eligible[i] & _goes_left(node, n_levels, category_bits, x[i])
        else:
            for i in range(n_rows):
                left[i] = eligible[i] & ((x[i] < threshold) | (missing_left & np.isnan(x[i])))
        for i in range(n_rows):
            right[i] = eligible[i] ^ left[i]
        deviation = deviations[n]
        share = plan[n]["share"]
        for i in range(n_rows):
            deviation[i] = np.int32(left[i]) - share * np.int32(eligible[i])


@kernel
def _descend(
    tree: Records, plan: Records, t: float, deviations: Floats, reach: Floats, n_rows: int
) -> None:
    """Write the probability of reaching each split to `reach` [node, row]."""
    reach[0, :] = 1.0
    for k in range(1, len(tree) // 2):
        n = plan[k]["split"]
        parent = plan[n]["parent"]
        share = plan[parent]["share"]
        known = t / (t + (1 - t) * plan[parent]["path_share"])
        if tree[parent]["right"] == n:
            share = 1 - share
            known = -known
        here, above, deviation = reach[n], reach[parent], deviations[parent]
        for i in range(n_rows):
            here[i] = above[i] * (share + known * deviation[i])


@kernel
def _ascend(
    tree: Records, plan: Records, point: Floats, deviations: Floats, means: Floats, sums: Floats
) -> None:
    """Add each split's part of its player's derivative at one point to `sums` [player, row].

    `means` [node, row] starts as the probabilities that `_descend` wrote. Each split's row is then
    overwritten with the mean of its subtree.
    """
    t, weight = point[0], point[1]
    for k in range(len(tree) // 2 - 1, -1, -1):
        # Were `n` the loop's counter, LLVM would check for overlapping rows once for the whole
        # loop, find some, and never run its vector code.
        n = plan[k]["split"]
        node, planned = tree[n], plan[n]
        scale = 1 / (t + (1 - t) * planned["path_share"])
        share = planned["share"]
        known = t * scale
        slope = weight * planned["path_share"] * scale * scale
        left, left_unit = _node_means(tree, means, node["left"])
        right, right_unit = _node_means(tree, means, node["right"])
        here = means[n]
        deviation = deviations[n]
        total = sums[planned["player"]]
        for i in range(len(total)):
            row_deviation = deviation[i]
            right_mean = right[i] * right_unit
            gap = left[i] * left_unit - right_mean
            total[i] += slope * row_deviation * here[i] * gap
            here[i] = right_mean + (share + known * row_deviation) * gap


@kernel
def _node_means(tree: Records, means: Floats, n: int) -> tuple[Floats, float]:
    """Return a node's means [row] as an array and a factor.

    A leaf's are its value times the last row of `means`, which no split overwrites and is all ones.
    """
    if tree[n]["input"] >= 0:
        return means[n], 1.0
    return means[len(means) - 1], tree[n]["value"]


@kernel
def _left_share(split: np.void, weights: Floats) -> float:
    """Return the share of a split's weight that went left, given its tree's `weights` [node]."""
    left: float = weights[split["left"]]
    right: float = weights[split["right"]]
    return left / (left + right) if left + right > 0 else 0.5


@kernel
def _goes_left(node: np.void, n_levels: int, category_bits: Bytes, cell: float) -> bool:
    """Say whether a split sends a value left. `n_levels` is -1 if its input is a number."""
    if np.isnan(cell) or not (n_levels < 0 or 0 <= cell < n_levels):
        return bool(node["missing_left"])
    if n_levels >= 0:
        level = int(cell)
        return bool(category_bits[node["category_start"] + (level >> 3)] >> (level & 7) & 1)
    return bool(cell < node["threshold"])


@kernel
def _add_means(
    trees: _Trees, is_known: Bools, inputs: Floats, reach: Floats, means: Floats
) -> None:
    """Add each tree's mean to `means` [output, cell], given the known `inputs` [input, cell].

    `reach` [node, cell] gets the probability of reaching each node, and must start as ones.
    """
    n_outputs, n_cells = means.shape
    for t in range(len(trees.starts) - 1):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        mean = means[t % n_outputs]
        for n in range(len(tree)):
            node = tree[n]
            if node["input"] < 0:
                for i in range(n_cells):
                    mean[i] += reach[n, i] * node["value"]
                continue
            at = node["input"]
            share = _left_share(node, trees.weights[trees.starts[t] :])
            for i in range(n_cells):
                if is_known[at]:
                    left = _goes_left(node, trees.n_levels[at], trees.category_bits, inputs[at, i])
                    share = 1.0 if left else 0.0
                reach[node["left"], i] = reach[n, i] * share
                reach[node["right"], i] = reach[n, i] * (1 - share)
