"""Replay every split over a whole block of rows: byte arithmetic that LLVM vectorises."""

import numpy as np
from numpy.typing import NDArray

from gbdt_core.arrays import Bytes, Floats
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.search import find_bins, gather
from gbdt_core.inputs import CATEGORY, derive_in_place
from gbdt_core.predict.lanes import Lanes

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
    start: int,
    stop: int,
    n_trees: int,
    floats: Floats,
    block: Bytes,
    raw: Floats,
    parts: Floats,
    leaves: NDArray[np.int32],
) -> None:
    """Write the sum of the trees' values to `raw`; `parts` and `leaves` too, unless empty."""
    n_outputs = raw.shape[1]
    for first in range(start, stop, block.shape[1]):
        size = min(block.shape[1], stop - first)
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
        recipe = plan.recipes[lane["input"]]
        if index == 0 or lane["input"] != plan.lanes[index - 1]["input"]:
            gather(cells, recipe["source"] * column_step, row_step, numbers)
            derive_in_place(recipe, plan.lookups, numbers)
        if recipe["kind"] == CATEGORY:
            outcomes, missing = plan.outcomes[lane["start"] :], float(recipe["n_levels"])
            for i in range(len(numbers)):
                out[i] = outcomes[np.uint32(missing if np.isnan(numbers[i]) else numbers[i])]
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
