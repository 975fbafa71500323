"""The kernel that grows one tree, on all threads at once.

Each thread owns a shard of the rows and a share of the features. It partitions and sums its own
rows; then, after a barrier, it merges and searches its own features. Every thread keeps its own
copy of the tree, and all reach the same decisions.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.arrays import Floats, Ints, Leaves, Records, Rows
from gbdt_core.grow.histogram import (
    build_histogram,
    merge_histograms,
    subtract_histogram,
    total_of,
)
from gbdt_core.grow.layout import Layout
from gbdt_core.grow.nodes import add_children, best_leaf, quantise, sample_rows, start_node
from gbdt_core.grow.partition import mark_leaves, route, split_span
from gbdt_core.grow.records import count_of
from gbdt_core.grow.split import can_split, find_split
from gbdt_core.grow.symmetric import adopt_shared_split, find_shared_split
from gbdt_core.intrinsics import atomic_increment, atomic_read, yield_cpu
from gbdt_core.jit import kernel

ARRIVALS, ABANDONED = 0, 1
_SPINS = 2_000  # before a waiting thread starts to give its CPU away


class Shared(NamedTuple):
    rules: Records  # one record
    pairs: Ints  # [row, 2]
    leaves: Leaves  # [row]: the result
    parts: Ints  # [thread, cell, 2]: each shard's histogram of the node in hand
    histograms: Ints  # [slot, cell, 2]: one for every leaf
    proposals: Records  # [thread, child]: the best splits on each thread's features
    barrier: Ints


class Own(NamedTuple):
    thread: int
    first_row: int
    first_feature: int
    stop_feature: int
    nodes: Records
    spans: Ints  # [node, (start, stop)] in `rows`
    rows: Rows
    spare: Rows
    tile_words: Rows
    tile_pairs: Ints
    scratch: Floats


@kernel
def grow_tree(layout: Layout, shared: Shared, own: Own, gradients: Floats, hessians: Floats) -> int:
    """Grow `own.nodes`, note every row's leaf, and return the number of nodes."""
    rules, nodes = shared.rules[0], own.nodes
    start, stop = own.first_row, own.first_row + len(own.rows)
    quantise(gradients[start:stop], hessians[start:stop], rules, shared.pairs[start:stop])
    n_sampled = sample_rows(start, 0, rules, own.rows, own.spare)
    own.spans[0, 0], own.spans[0, 1] = 0, n_sampled
    _sum_rows(layout, shared, own, np.int64(0), np.int64(0))
    gradient, hessian = total_of(shared.parts)
    start_node(nodes[0], gradient, hessian, -rules["max_step"], rules["max_step"])
    if rules["symmetric"]:
        n_nodes = _grow_by_level(layout, shared, own)
    else:
        n_nodes = _grow_by_leaf(layout, shared, own)
    mark_leaves(nodes[:n_nodes], own.rows, own.spans, shared.leaves)
    route(
        nodes[:n_nodes], layout.columns, own.rows[n_sampled:], own.spare, own.spans, shared.leaves
    )
    return n_nodes


@kernel
def _grow_by_leaf(layout: Layout, shared: Shared, own: Own) -> int:
    """Split the leaf that gains most, until there are enough leaves or none gains."""
    rules, nodes = shared.rules[0], own.nodes
    n_nodes, n_new = 1, 1
    while True:
        if n_new:
            _find_splits(layout, shared, own, n_nodes - n_new, n_nodes)
        index = best_leaf(nodes[:n_nodes])
        if index < 0:
            return n_nodes
        is_last = n_nodes + 2 == 2 * rules["max_leaves"] - 1
        n_new = 2 * _split(layout, shared, own, index, n_nodes, is_last)
        n_nodes += 2
        if is_last:
            return n_nodes


@kernel
def _grow_by_level(layout: Layout, shared: Shared, own: Own) -> int:
    """Split all leaves at one threshold, `max_depth` times."""
    rules, nodes, proposals = shared.rules[0], own.nodes, shared.proposals
    features, first, stop = layout.features, own.first_feature, own.stop_feature
    n_nodes = 1
    for level in range(1, rules["max_depth"] + 1):
        mine = proposals[own.thread, 0]
        find_shared_split(
            shared.histograms, features, first, stop, nodes[:n_nodes], rules, own.scratch, mine
        )
        _wait_for_all(shared)
        best = proposals[_best_thread(proposals, np.int64(0)), 0]
        if best["gain"] == 0:
            break
        for node in nodes[:n_nodes]:
            if node["left"] == 0:
                histogram = shared.histograms[node["slot"]]
                adopt_shared_split(histogram, features[best["feature"]], best, rules, node)
        for index in range(n_nodes):
            wanted = nodes[index]["left"] == 0 and nodes[index]["gain"] > 0
            if wanted and n_nodes < 2 * rules["max_leaves"] - 1:
                _wait_for_all(shared)
                _split(layout, shared, own, index, n_nodes, level == rules["max_depth"])
                n_nodes += 2
        _wait_for_all(shared)
    return n_nodes


@kernel
def _split(layout: Layout, shared: Shared, own: Own, index: int, left: int, is_last: bool) -> bool:
    """Give a leaf its children and, if they may be split in turn, their histograms."""
    rules, nodes = shared.rules[0], own.nodes
    add_children(nodes, index, left, layout.features[nodes[index]["feature"]]["monotone"], rules)
    split_span(nodes, index, layout.columns, own.rows, own.spare, own.spans)
    goes_on = (
        rules["symmetric"] or can_split(nodes[left], rules) or can_split(nodes[left + 1], rules)
    )
    if is_last or not goes_on:
        return False
    # Only the smaller child's rows are summed. The larger one takes what remains of the parent's.
    smaller = left + (
        count_of(nodes[left + 1]["hessian"], rules) < count_of(nodes[left]["hessian"], rules)
    )
    slot = nodes[smaller]["slot"] = (left + 1) // 2
    _sum_rows(layout, shared, own, smaller, slot)
    mine = layout.features[own.first_feature : own.stop_feature]
    subtract_histogram(shared.histograms[nodes[index]["slot"]], shared.histograms[slot], mine)
    return True


@kernel
def _sum_rows(layout: Layout, shared: Shared, own: Own, index: int, slot: int) -> None:
    rows = own.rows[own.spans[index, 0] : own.spans[index, 1]]
    part = shared.parts[own.thread]
    build_histogram(layout, shared.pairs, rows, own.tile_words, own.tile_pairs, part)
    _wait_for_all(shared)
    mine = layout.features[own.first_feature : own.stop_feature]
    merge_histograms(shared.parts, mine, shared.histograms[slot])


@kernel
def _find_splits(layout: Layout, shared: Shared, own: Own, start: int, stop: int) -> None:
    rules, proposals = shared.rules[0], shared.proposals
    for index in range(start, stop):
        node = own.nodes[index]
        histogram = shared.histograms[node["slot"]]
        first, last = own.first_feature, own.stop_feature
        find_split(histogram, layout.features, first, last, index, rules, own.scratch, node)
        proposals[own.thread, index - start] = node
    _wait_for_all(shared)
    for index in range(start, stop):
        own.nodes[index] = proposals[_best_thread(proposals, index - start), index - start]


@kernel
def _best_thread(proposals: Records, child: int) -> int:
    best = 0
    for thread in range(1, len(proposals)):
        if proposals[thread, child]["gain"] > proposals[best, child]["gain"]:
            best = thread
    return best


@kernel
def _wait_for_all(shared: Shared) -> None:
    n_threads, barrier = len(shared.parts), shared.barrier
    goal = (atomic_increment(barrier, ARRIVALS) // n_threads + 1) * n_threads
    spins = 0
    while atomic_read(barrier, ARRIVALS) < goal:
        spins += 1
        if spins > _SPINS:
            if atomic_read(barrier, ABANDONED):
                raise InterruptedError
            yield_cpu()
