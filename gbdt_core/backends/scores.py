"""The running scores of one partition's rows, and their gradients. Both backends keep these."""

import math
from typing import Any

import numpy as np

from gbdt_core.boosting import Gradients
from gbdt_core.compute.arrays import Floats, Ints, Leaves, Records, RowNumbers
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sums import BLOCK, totals
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Targets
from gbdt_core.errors import GBDTError
from gbdt_core.metrics.registry import loss_metric
from gbdt_core.objectives import GRADIENTS, Loss
from gbdt_core.tree.columns import Columns
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import GradientSums
from gbdt_core.tree.partition import find_leaves

_LANES = 16
_BLOCKS_PER_CALL = 8  # threads that came back for each block would queue for the GIL


class RunningScores:
    """The scores [output, row] so far of rows that have the bins `columns`."""

    def __init__(
        self,
        columns: Columns,
        targets: Targets,
        objective: Loss,
        base: Floats,
        pool: ThreadPool,
    ) -> None:
        self._columns = columns.for_another_thread()
        self._objective = objective
        self._pool = pool
        self.targets, self.scores, self.origin = objective.start(targets, base)
        self.gradients = np.empty(self.scores.shape, GRADIENTS)  # weighted
        weight = np.zeros(0) if targets.weight is None else targets.weight
        self._weight = np.require(weight, float, ["C", "W"])
        n_blocks = math.ceil(len(targets) / BLOCK)
        self._block_sums = np.zeros((n_blocks, 2 + 3 * len(base)))

    def update_gradients(self) -> Floats:
        """Update `gradients`, and return their sums [block, column] for `total_gradients`."""
        if self._objective.rows_are_independent:
            self._pool.run_in_chunks(self._update_in_steps, len(self._block_sums), min_chunk=2)
        else:
            losses = np.empty(len(self.targets))
            arrays = self.scores, self.gradients, losses
            self._objective.gradients_of_all(self.targets, *arrays, self._pool)
            _weigh_and_sum(self._weight, 0, self.gradients, losses, self._block_sums)
        return self._block_sums

    def raw(self) -> Floats:
        """Return the raw scores [row, output] so far."""
        return self.scores.T + self.origin

    def add(self, tree: Tree, output: int, leaves: Leaves | None = None) -> None:
        """Add a tree to one output's scores. The rows' `leaves` are found if they are not given."""
        scores = self.scores[output]
        row_leaves = self.find_leaves(tree) if leaves is None else leaves

        def add_to_chunk(start: int, stop: int) -> None:
            _add(row_leaves[start:stop], tree.values, scores[start:stop])

        self._pool.run_in_chunks(add_to_chunk, len(scores), 16 * BLOCK)

    def find_leaves(self, tree: Tree) -> Leaves:
        """Return the leaf [row] that each row ends in."""
        n_rows = len(self.targets)
        leaves = np.empty(n_rows, np.uint16)
        order = np.empty((2, n_rows), np.uint32)
        spans = np.empty((len(tree.nodes), 3), np.int64)
        _find_all_leaves(tree.nodes, self._columns, order, spans, leaves)
        return leaves

    def _update_in_steps(self, first: int, stop: int) -> None:
        for block in range(first, stop, _BLOCKS_PER_CALL):
            self._update_blocks(block, min(block + _BLOCKS_PER_CALL, stop))

    def _update_blocks(self, first: int, stop: int) -> None:
        start = first * BLOCK
        losses = np.empty(min(stop * BLOCK, len(self.targets)) - start)
        self._objective.gradients(self.targets, self.scores, start, self.gradients, losses)
        _weigh_and_sum(self._weight, start, self.gradients, losses, self._block_sums[first:stop])


def total_gradients(objective: Loss, train: Floats, validation: Floats | None = None) -> Gradients:
    """Add up the sums [block, column] of all the training rows and all the validation rows.

    A block's columns are its weight, its loss, and then each output's `GradientSums`.
    """
    weight, loss, *sums = totals(train)
    if not loss / weight < 1e300:
        raise GBDTError(
            "diverged",
            "The loss has grown past what a number can hold. "
            "Lower learning_rate, or rescale the target and the offset.",
        )
    reported = loss_metric(objective.metric).formula
    validation_loss = None
    if validation is not None:
        held_out_weight, held_out_loss = totals(validation[:, :2])
        validation_loss = reported(held_out_loss / held_out_weight)
    by_output = [GradientSums(*sums[k : k + 3]) for k in range(0, len(sums), 3)]
    return Gradients(by_output, reported(loss / weight), validation_loss)


@kernel
def _find_all_leaves(
    nodes: Records, columns: Columns, order: RowNumbers, spans: Ints, leaves: Leaves
) -> None:
    for row in range(len(leaves)):
        order[0, row] = row
    start: Any = np.int64(0)  # typed, since Numba would compile the callee again for a literal
    find_leaves(nodes, columns, start, order, spans, leaves)


@kernel
def _add(leaves: Leaves, values: Floats, scores: Floats) -> None:
    for row in range(len(scores)):
        scores[row] += values[leaves[row]]


@kernel
def _weigh_and_sum(
    weight: Floats, start: int, gradients: Records, losses: Floats, sums: Floats
) -> None:
    """Fill `sums[block]` for the rows from `start`. An empty `weight` stands for ones."""
    for block in range(len(sums)):
        first = start + block * BLOCK
        block_losses = losses[block * BLOCK :][:BLOCK]
        weights = weight[first:][: len(block_losses)]
        for i in range(len(weights)):
            block_losses[i] *= weights[i]
        sums[block, 0] = sum(_sums(weights)[:2]) if len(weights) else len(block_losses)
        sums[block, 1] = sum(_sums(block_losses)[:2])
        for output in range(len(gradients)):
            pairs = gradients[output][first:][: len(block_losses)].view(np.float64)
            for i in range(len(weights)):
                pairs[2 * i] *= weights[i]
                pairs[2 * i + 1] *= weights[i]
            for k, total in enumerate(_sums(pairs)):
                sums[block, 2 + 3 * output + k] = total


@kernel
def _sums(numbers: Floats) -> tuple[float, float, float]:
    """Sum the absolute values at even places, those at odd places, and the squares at even places.

    There are several running sums side by side, so that no addition waits for the one before.
    """
    sizes = on_stack(_LANES, np.float64)
    squares = on_stack(_LANES, np.float64)
    for k in range(_LANES):
        sizes[k] = squares[k] = 0.0
    n_whole = len(numbers) // _LANES
    for i in range(n_whole):
        for k in range(_LANES):
            sizes[k] += abs(numbers[_LANES * i + k])
            squares[k] += numbers[_LANES * i + k] ** 2
    for k, number in enumerate(numbers[_LANES * n_whole :]):
        sizes[k] += abs(number)
        squares[k] += number**2
    even = odd = squared = 0.0
    for k in range(0, _LANES, 2):
        even += sizes[k]
        odd += sizes[k + 1]
        squared += squares[k]
    return even, odd, squared
