"""Plan a replay: restate every split as a test on one byte.

A *lane* is a byte per row. A number's lane holds its bin among up to 254 of the forest's own
thresholds; more thresholds take more lanes. A category's lane holds the outcomes of eight splits,
a bit for each. Either way a row goes right if `(lane - shift) & mask > bar`. The shift of 1 wraps
the missing values' bin from 0 to 255, which sends them right.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.matrix import gather
from gbdt_core.model.forest import Forest
from gbdt_core.tree.bins import MAX_EDGES, find_bins, pad_edges

MAX_LEAVES = 256  # a row's leaf is one byte too
LANE = np.dtype([("input", "i8"), ("start", "i8")])  # its row of `edges`, or start in `outcomes`
# A left child keeps its parent's slot, and the k-th split gives its right child the slot k + 1.
TEST = np.dtype([("lane", "u4"), ("slot", "u1"), ("shift", "u1"), ("mask", "u1"), ("bar", "u1")])


class Lanes(NamedTuple):
    n_levels: Ints  # [input]; -1 for a number
    lanes: Records
    edges: Floats
    outcomes: Bytes  # for each category lane, a byte per level and lastly one for missing
    tests: Records
    test_starts: Ints  # [tree]; a tree's slots start at `test_starts[tree] + tree`
    slot_nodes: Ints  # each slot's leaf, counted from its tree's root
    slot_values: Floats


def plan_lanes(forest: Forest) -> Lanes:
    is_split = forest.nodes["input"] >= 0
    splits = forest.nodes[is_split]
    tests = np.zeros(len(splits), TEST)
    lanes: list[tuple[int, int]] = []
    edges: list[Floats] = []
    outcomes = bytearray()
    order = np.argsort(splits["input"], kind="stable")
    used, firsts = np.unique(splits["input"][order], return_index=True)
    for index, at in zip(used, np.split(order, firsts)[1:], strict=True):
        if forest.features.n_levels[index] >= 0:
            for table in _category_tests(forest, splits[at], len(lanes), tests, at):
                lanes.append((index, len(outcomes)))
                outcomes += table.tobytes()
        else:
            for padded in _number_tests(splits[at], len(lanes), tests, at):
                lanes.append((index, len(edges)))
                edges.append(padded)

    starts = forest.tree_starts
    test_starts = np.append(0, np.cumsum(is_split))[starts]
    slots = np.zeros(len(is_split), np.uint8)
    slot_nodes = np.zeros(len(splits) + forest.n_trees, np.int64)
    _number_slots(
        forest.nodes["left"].copy(),
        forest.nodes["right"].copy(),
        is_split,
        starts.copy(),
        slots,
        slot_nodes,
    )
    tests["slot"] = slots[is_split]
    roots = np.repeat(starts[:-1], np.diff(test_starts) + 1)
    return Lanes(
        n_levels=forest.features.n_levels,
        lanes=np.array(lanes, LANE),
        edges=np.array(edges).reshape(-1, 256),
        outcomes=np.array(outcomes, np.uint8),
        tests=tests,
        test_starts=test_starts,
        slot_nodes=slot_nodes,
        slot_values=forest.nodes["value"][roots + slot_nodes],
    )


def _number_tests(splits: Records, first_lane: int, tests: Records, at: Ints) -> list[Floats]:
    thresholds, rank = np.unique(splits["threshold"], return_inverse=True)
    tests["lane"][at] = first_lane + rank // MAX_EDGES
    tests["shift"][at] = ~splits["missing_left"]
    tests["mask"][at] = 255
    tests["bar"][at] = rank % MAX_EDGES + splits["missing_left"]
    return [pad_edges(thresholds[i : i + MAX_EDGES]) for i in range(0, len(thresholds), MAX_EDGES)]


def _category_tests(
    forest: Forest, splits: Records, first_lane: int, tests: Records, at: Ints
) -> list[Bytes]:
    keys = 2 * splits["category_start"] + splits["missing_left"]
    _, firsts, rank = np.unique(keys, return_index=True, return_inverse=True)
    tests["lane"][at] = first_lane + rank // 8
    tests["mask"][at] = 1 << rank % 8
    tables = []
    for i in range(0, len(firsts), 8):
        group = splits[firsts[i : i + 8]]
        left = np.array([np.append(forest.left_levels(s), s["missing_left"]) for s in group])
        tables.append(np.packbits(~left, axis=0, bitorder="little")[0])
    return tables


@kernel
def _number_slots(
    lefts: Ints, rights: Ints, is_split: Bools, starts: Ints, slots: Bytes, slot_nodes: Ints
) -> None:
    first_slot = 0
    for tree in range(len(starts) - 1):
        root, n_slots = starts[tree], 1
        for node in range(root, starts[tree + 1]):
            if is_split[node]:
                slots[root + lefts[node]], slots[root + rights[node]] = slots[node], n_slots
                n_slots += 1
            else:
                slot_nodes[first_slot + slots[node]] = node - root
        first_slot += n_slots


_MAX_BLOCK = 1024
_MAX_BLOCK_BYTES = 1 << 20


def block_buffers(plan: Lanes, n_outputs: int) -> tuple[Floats, Bytes]:
    """Room for a block: its outputs and one input, and its lanes and slots."""
    size = min(_MAX_BLOCK, max(256, _MAX_BLOCK_BYTES // (len(plan.lanes) + 1) // 128 * 128))
    return np.empty((n_outputs + 1, size)), np.empty((len(plan.lanes) + 1, size), np.uint8)


@kernel
def replay(
    plan: Lanes,
    cells: Floats,
    row_step: int,
    column_step: int,
    n_trees: int,
    floats: Floats,
    block: Bytes,
    raw: Floats,
    parts: Floats,
    leaves: NDArray[np.int32],
) -> None:
    """Write the sum of the trees' values to `raw`; `parts` and `leaves` too, unless empty."""
    n_rows, n_outputs = raw.shape
    for first in range(0, n_rows, block.shape[1]):
        size = min(block.shape[1], n_rows - first)
        numbers, slots = floats[n_outputs][:size], block[len(plan.lanes)][:size]
        _fill_lanes(plan, cells[first * row_step :], row_step, column_step, numbers, block)
        for output in range(n_outputs):
            sums = floats[output]
            for i in range(size):
                sums[i] = 0.0
            for tree in range(output, n_trees, n_outputs):
                _find_slots(plan, tree, block, slots)
                first_slot = plan.test_starts[tree] + tree
                values, nodes = plan.slot_values[first_slot:], plan.slot_nodes[first_slot:]
                for i in range(size):
                    sums[i] += values[slots[i]]
                for i in range(size if len(parts) else 0):
                    parts[first + i, output, tree // n_outputs] = values[slots[i]]
                for i in range(size if len(leaves) else 0):
                    leaves[first + i, tree] = nodes[slots[i]]
            for i in range(size):
                raw[first + i, output] = sums[i]


@kernel
def _fill_lanes(
    plan: Lanes, cells: Floats, row_step: int, column_step: int, numbers: Floats, block: Bytes
) -> None:
    for index in range(len(plan.lanes)):
        lane, out = plan.lanes[index], block[index]
        if index == 0 or lane["input"] != plan.lanes[index - 1]["input"]:
            gather(cells, lane["input"] * column_step, row_step, numbers)
        if plan.n_levels[lane["input"]] >= 0:
            outcomes, missing = plan.outcomes[lane["start"] :], float(plan.n_levels[lane["input"]])
            for i in range(len(numbers)):
                is_level = (numbers[i] >= 0) & (numbers[i] < missing)
                out[i] = outcomes[np.uint32(numbers[i] if is_level else missing)]
        else:
            find_bins(plan.edges[lane["start"]], numbers, out)


@kernel
def _find_slots(plan: Lanes, tree: int, block: Bytes, slots: Bytes) -> None:
    for i in range(len(slots)):
        slots[i] = 0
    tests = plan.tests[plan.test_starts[tree] : plan.test_starts[tree + 1]]
    for k in range(len(tests)):
        test, new = tests[k], np.uint8(k + 1)
        lane, slot = block[test["lane"]], test["slot"]
        shift, mask, bar = test["shift"], test["mask"], test["bar"]
        for i in range(len(slots)):
            moves = (slots[i] == slot) & (np.uint8(np.uint8(lane[i] - shift) & mask) > bar)
            # A new slot is higher than every old one. Unlike a choice, a maximum has no branch.
            slots[i] = max(slots[i], np.uint8(new * moves))
