"""The running scores of some rows, and their loss and derivatives."""

import numpy as np

from gbdt_core.compute.arrays import Floats, Leaves, Records
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sums import BLOCK, totals
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.objectives import DERIVATIVES, Labels, Objective
from gbdt_core.tree.params import GradientSums

_STRANDS = 16
_STRIDE = 8  # blocks to a call: threads that came back for each would queue for the GIL


class Scores:
    def __init__(self, labels: Labels, loss: Objective, base: Floats, pool: ThreadPool) -> None:
        self._loss, self._team = loss, pool
        # Where a shift changes nothing, the base is taken off the target instead of being added
        # to the scores. A target far from zero then keeps all its digits.
        self.shift = float(base[0]) if loss.link in ("identity", "sort") else 0.0
        self.y = np.ascontiguousarray(labels.y - self.shift)
        self.weight = labels.weight
        self._weight = (
            np.zeros(0) if labels.weight is None else np.require(labels.weight, float, ["C", "W"])
        )
        self.raw = np.repeat(base[:, None] - self.shift, len(labels), axis=1)
        if labels.offset is not None:
            self.raw += labels.offset
        self.derivatives = np.empty(self.raw.shape, DERIVATIVES)
        # For each block: its weight, its loss, then each output's `GradientSums`.
        self.block_sums = np.zeros((-(-len(labels) // BLOCK), 2 + 3 * len(base)))

    def derive(self) -> "Totals":
        """Bring the derivatives up to date with the scores."""
        self._team.run_in_chunks(self._derive_blocks, len(self.block_sums), min_chunk=2)
        return Totals(self.block_sums)

    def add(self, output: int, leaves: Leaves, values: Floats) -> None:
        raw = self.raw[output]
        self._team.run_in_chunks(
            lambda a, b: _add(leaves[a:b], values, raw[a:b]), len(raw), 16 * BLOCK
        )

    def _derive_blocks(self, first: int, stop: int) -> None:
        buffer = np.empty(min(_STRIDE, stop - first) * BLOCK)
        for block in range(first, stop, _STRIDE):
            start, sums = block * BLOCK, self.block_sums[block:stop][:_STRIDE]
            losses = buffer[: min(len(sums) * BLOCK, len(self.y) - start)]
            self._loss.derive(self.y, self.raw, start, self.derivatives, losses)
            _weigh_and_sum(self._weight, start, self.derivatives, losses, sums)


class Totals:
    def __init__(self, block_sums: Floats) -> None:
        weight, loss, *self._sums = totals(block_sums)
        self.mean_loss = loss / weight

    def of(self, output: int) -> GradientSums:
        return GradientSums(*self._sums[3 * output : 3 * output + 3])


@kernel
def _add(leaves: Leaves, values: Floats, raw: Floats) -> None:
    for row in range(len(raw)):
        raw[row] += values[leaves[row]]


@kernel
def _weigh_and_sum(
    weight: Floats, start: int, derivatives: Records, losses: Floats, sums: Floats
) -> None:
    """Fill `sums[block]` for the rows from `start`. An empty `weight` stands for ones."""
    for block in range(len(sums)):
        first, mine = start + block * BLOCK, losses[block * BLOCK :][:BLOCK]
        weights = weight[first:][: len(mine)]
        for i in range(len(weights)):
            mine[i] *= weights[i]
        sums[block, 0] = sum(_sums(weights)[:2]) if len(weights) else len(mine)
        sums[block, 1] = sum(_sums(mine)[:2])
        for output in range(len(derivatives)):
            both = derivatives[output][first:][: len(mine)].view(np.float64)
            for i in range(len(weights)):
                both[2 * i] *= weights[i]
                both[2 * i + 1] *= weights[i]
            for k, total in enumerate(_sums(both)):
                sums[block, 2 + 3 * output + k] = total


@kernel
def _sums(numbers: Floats) -> tuple[float, float, float]:
    """Of the sizes at even places, of those at odd places, and of the squares at even places.

    They are taken in strands, so that no addition waits for the last.
    """
    sizes, squares = on_stack(_STRANDS, np.float64), on_stack(_STRANDS, np.float64)
    for k in range(_STRANDS):
        sizes[k] = squares[k] = 0.0
    n_whole = len(numbers) // _STRANDS
    for i in range(n_whole):
        for k in range(_STRANDS):
            sizes[k] += abs(numbers[_STRANDS * i + k])
            squares[k] += numbers[_STRANDS * i + k] ** 2
    for k, number in enumerate(numbers[_STRANDS * n_whole :]):
        sizes[k] += abs(number)
        squares[k] += number**2
    even = odd = squared = 0.0
    for k in range(0, _STRANDS, 2):
        even, odd, squared = even + sizes[k], odd + sizes[k + 1], squared + squares[k]
    return even, odd, squared
