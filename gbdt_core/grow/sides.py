"""Write a split into its node: the bins that go left, and their sums."""

import numpy as np

from gbdt_core.arrays import Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.search import MISSING
from gbdt_core.grow.records import count_of


@kernel
def start_split(f: int, last: int, gain: float, node: np.void) -> None:
    node["feature"], node["bin"], node["gain"] = f, last, gain
    node["left_gradient"] = node["left_hessian"] = 0
    for word in range(4):
        node["left_bins"][word] = 0


@kernel
def send_left(cells: Ints, b: int, node: np.void) -> None:
    node["left_bins"][b >> 6] |= np.uint64(1) << np.uint64(b & 63)
    node["left_gradient"] += cells[b, 0]
    node["left_hessian"] += cells[b, 1]


@kernel
def place_missing(cells: Ints, missing_left: bool, rules: np.void, node: np.void) -> None:
    """Where the node saw no missing value, later ones follow the heavier child."""
    if cells[MISSING, 1] == 0:
        n_left = count_of(node["left_hessian"], rules)
        missing_left = 2 * n_left >= count_of(node["hessian"], rules)
    if missing_left:
        send_left(cells, MISSING, node)
