"""Bin a block of rows into *codes* of one byte each, and restate splits as tests on those.

- A number's code is its bin among up to 254 of the forest's own thresholds, or 0 if it is
  missing. An input with more thresholds has several codes.
- A category's code holds the outcomes of eight splits, one bit for each.

Either way, a split sends a row right if `(code - shift) & mask > limit`. A shift of 1 wraps the
missing values' bin from 0 to 255, which sends them right.

To find a number's bin, the range of the thresholds is cut into equal intervals. A table says how
many thresholds lie in the intervals before the number's own, and a binary search counts those
within it. That takes one or two steps, or up to eight where the thresholds crowd together.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints, Records
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import inlined_kernel, kernel
from gbdt_core.compute.matrix import gather
from gbdt_core.model.forest import Forest
from gbdt_core.tree.bins import MAX_EDGES, MISSING

BLOCK_ROWS = 256  # a constant, so that a byte for each row compiles to a few vector registers
_N_INTERVALS = 2048

# `start` is a number's row of `edges`, or a category's first byte in `outcomes`.
CODE = np.dtype([("input", "i8"), ("start", "i8")])
# A split as a test on one code. It applies to the rows that are in `leaf`.
TEST = np.dtype([("code", "u4"), ("leaf", "u1"), ("shift", "u1"), ("mask", "u1"), ("limit", "u1")])
# A number lies in the interval `(number - low) * scale`. No interval has `2**n_steps` edges.
GRID = np.dtype(
    [("low", "f8"), ("scale", "f8"), ("n_steps", "i8"), ("edges_before", "u1", _N_INTERVALS)]
)


class CodePlan(NamedTuple):
    """What `fill_codes` needs to know of a forest."""

    n_levels: Ints  # [input]; -1 for a number
    codes: Records  # [code] of `CODE`; those of one input are neighbours
    edges: Floats  # [code of a number, 256]
    grids: Records  # [code of a number] of `GRID`
    outcomes: Bytes  # for each code of a category, a byte per level and lastly one for missing


def plan_codes(forest: Forest) -> tuple[CodePlan, Records]:
    """Return the codes that a forest needs, and its splits as `TEST`s [split] without a `leaf`."""
    n_levels = forest.features.n_levels
    split_nodes = np.flatnonzero(forest.nodes["input"] >= 0)
    inputs = forest.nodes["input"][split_nodes].astype(np.int64)
    tests = np.zeros(len(split_nodes), TEST)
    on_number = n_levels[inputs] < 0
    at = np.flatnonzero(on_number)
    number_inputs, edges = _number_tests(forest.nodes, split_nodes[at], tests, at)
    grids = np.zeros(len(edges), GRID)
    _fill_grids(edges, grids)

    codes = [(index, row) for row, index in enumerate(number_inputs.tolist())]
    outcomes = bytearray()
    on_category = np.flatnonzero(~on_number)
    order = on_category[np.argsort(inputs[on_category], kind="stable")]
    used, firsts = np.unique(inputs[order], return_index=True)
    for index, at in zip(used, np.split(order, firsts)[1:], strict=True):
        for table in _category_tests(forest, forest.nodes[split_nodes[at]], len(codes), tests, at):
            codes.append((index, len(outcomes)))
            outcomes += table.tobytes()
    plan = CodePlan(n_levels, np.array(codes, CODE), edges, grids, np.array(outcomes, np.uint8))
    return plan, tests


def _number_tests(nodes: Records, splits: Ints, tests: Records, at: Ints) -> tuple[Ints, Floats]:
    """Write the splits on numbers, `nodes[splits]`, to `tests[at]`.

    Return each code's input [code], and its rising edges [code, 256], padded with NaN.
    """
    # An edge is a pair of an input and a threshold. Sort the distinct ones in that order.
    thresholds, threshold_of_split = np.unique(nodes["threshold"][splits], return_inverse=True)
    keys = nodes["input"][splits].astype(np.int64) * len(thresholds) + threshold_of_split
    edge_keys, edge_of_split = np.unique(keys, return_inverse=True)
    edge_inputs, edge_thresholds = np.divmod(edge_keys, len(thresholds))

    rank_in_input = np.arange(len(edge_keys)) - np.searchsorted(edge_inputs, edge_inputs)
    rank_in_code = rank_in_input % MAX_EDGES
    starts_code = rank_in_code == 0
    code_of_edge = starts_code.cumsum() - 1
    edges = np.full((starts_code.sum(), 256), np.nan)
    edges[code_of_edge, rank_in_code] = thresholds[edge_thresholds]

    missing_left = nodes["missing_left"][splits]
    tests["code"][at] = code_of_edge[edge_of_split]
    tests["shift"][at] = ~missing_left
    tests["mask"][at] = 255
    tests["limit"][at] = rank_in_code[edge_of_split] + missing_left
    return edge_inputs[starts_code], edges


def _category_tests(
    forest: Forest, splits: Records, first_code: int, tests: Records, at: Ints
) -> list[Bytes]:
    """Write the `splits` on one category to `tests[at]`, and return each new code's outcomes."""
    keys = 2 * splits["category_start"] + splits["missing_left"]
    _, firsts, rank = np.unique(keys, return_index=True, return_inverse=True)
    tests["code"][at] = first_code + rank // 8
    tests["mask"][at] = 1 << rank % 8
    tables = []
    for i in range(0, len(firsts), 8):
        group = splits[firsts[i : i + 8]]
        left = np.array([np.append(forest.left_levels(s), s["missing_left"]) for s in group])
        tables.append(np.packbits(~left, axis=0, bitorder="little")[0])
    return tables


@kernel
def _fill_grids(edges: Floats, grids: Records) -> None:
    """Write the grid of each row of `edges` [code, 256] to `grids`, which start as zeros."""
    for index in range(len(grids)):
        grid = grids[index]
        low, high = np.inf, -np.inf
        for edge in edges[index]:
            if np.isfinite(edge):
                low = min(low, edge)
                high = max(high, edge)
        # Any finite start and positive scale keep the numbers in order, and so give right bins.
        grid["low"] = low if low <= high else 0.0
        grid["scale"] = _N_INTERVALS / min(max(high - low, 1e-300), 1e300)
        counts = grid["edges_before"]
        for edge in edges[index]:
            if not np.isnan(edge):
                counts[_interval(edge, grid["low"], grid["scale"])] += 1
        n_before = 0
        for interval in range(_N_INTERVALS):
            count = counts[interval]
            counts[interval] = n_before
            n_before += count
            while count >> grid["n_steps"]:
                grid["n_steps"] += 1


@kernel
def _interval(number: float, low: float, scale: float) -> np.int32:
    """Return the interval that a number lies in, or else the nearest. That of NaN is the first."""
    position = (number - low) * scale
    position = position if position > 0 else 0.0
    return np.int32(position if position < _N_INTERVALS - 1 else _N_INTERVALS - 1)


@inlined_kernel
def goes_right(code: np.uint8, shift: np.uint8, mask: np.uint8, limit: np.uint8) -> np.bool_:
    """Say whether a test sends a row with this code right."""
    return np.uint8(np.uint8(code - shift) & mask) > limit


@kernel
def fill_codes(
    plan: CodePlan,
    cells: Floats,
    row_step: int,
    column_step: int,
    n_rows: int,
    block: Bytes,
    has_missing: Bools,
) -> None:
    """Bin the first `n_rows` of `cells`, at most `BLOCK_ROWS`, into `block` [code, row].

    `has_missing` [code] is set for the codes of numbers, and says whether any row lacks the number.
    """
    numbers = on_stack(BLOCK_ROWS, np.float64)[:n_rows]
    for index in range(len(plan.codes)):
        code = plan.codes[index]
        out = block[index]
        if index == 0 or code["input"] != plan.codes[index - 1]["input"]:
            gather(cells, code["input"] * column_step, row_step, numbers)
        if plan.n_levels[code["input"]] >= 0:
            outcomes = plan.outcomes[code["start"] :]
            missing = float(plan.n_levels[code["input"]])
            for i in range(len(numbers)):
                is_level = (numbers[i] >= 0) & (numbers[i] < missing)
                out[i] = outcomes[np.uint32(numbers[i] if is_level else missing)]
        else:
            edges, grid = plan.edges[code["start"]], plan.grids[code["start"]]
            _find_bins(edges, grid, numbers, out)
            lowest = np.uint8(255)
            for i in range(len(numbers)):
                lowest = min(lowest, out[i])
            has_missing[index] = lowest == MISSING


@kernel
def _find_bins(edges: Floats, grid: np.void, numbers: Floats, bins: Bytes) -> None:
    """Write to `bins` [row] one more than the count of `edges` at or below each of `numbers`."""
    low, scale = grid["low"], grid["scale"]
    intervals = on_stack(BLOCK_ROWS, np.uint32)
    for i in range(len(numbers)):
        intervals[i] = _interval(numbers[i], low, scale)
    edges_before = grid["edges_before"]
    for i in range(len(numbers)):
        bins[i] = edges_before[intervals[i]]
    for power in range(grid["n_steps"] - 1, 0, -1):
        step = np.uint64(1 << power)
        for i in range(len(numbers)):
            last = min(bins[i] + step - np.uint64(1), np.uint64(255))
            bins[i] += step * np.uint64(numbers[i] >= edges[last])
    for i in range(len(numbers)):
        bins[i] += np.uint8(numbers[i] >= edges[bins[i]])
    for i in range(len(numbers)):
        bins[i] = MISSING if np.isnan(numbers[i]) else bins[i] + 1
