"""The running scores of some rows, and their loss and derivatives."""

import numpy as np

from gbdt_core.arrays import Floats, Leaves
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sums import BLOCK, totals
from gbdt_core.compute.threads import Team
from gbdt_core.losses import Labels, Loss


class Scores:
    def __init__(self, labels: Labels, loss: Loss, base: Floats, team: Team) -> None:
        self._loss, self._team = loss, team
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
        self.gradients, self.hessians = np.empty_like(self.raw), np.empty_like(self.raw)
        # For each block: its weight, its loss, then each output's |gradients| and hessians.
        self.block_sums = np.zeros((-(-len(labels) // BLOCK), 2 + 2 * len(base)))

    def derive(self) -> "Totals":
        """Bring the gradients and hessians up to date with the scores."""
        self._team.share(self._derive_blocks, len(self.block_sums), at_least=2)
        return Totals(self.block_sums)

    def add(self, output: int, leaves: Leaves, values: Floats) -> None:
        raw = self.raw[output]
        self._team.share(lambda a, b: _add(leaves[a:b], values, raw[a:b]), len(raw), 16 * BLOCK)

    def _derive_blocks(self, first: int, stop: int) -> None:
        buffer = np.empty(BLOCK)
        for block in range(first, stop):
            start = block * BLOCK
            losses = buffer[: len(self.y) - start]
            self._loss.derive(self.y, self.raw, start, self.gradients, self.hessians, losses)
            sums = self.block_sums[block]
            _weigh_and_sum(self._weight, start, self.gradients, self.hessians, losses, sums)


class Totals:
    def __init__(self, block_sums: Floats) -> None:
        weight, loss, *self._sums = totals(block_sums)
        self.mean_loss = loss / weight

    def of(self, output: int) -> tuple[float, float]:
        """The sums of one output's absolute gradients and of its hessians."""
        return self._sums[2 * output], self._sums[2 * output + 1]


@kernel
def _add(leaves: Leaves, values: Floats, raw: Floats) -> None:
    for row in range(len(raw)):
        raw[row] += values[leaves[row]]


@kernel
def _weigh_and_sum(
    weight: Floats, start: int, gradients: Floats, hessians: Floats, losses: Floats, sums: Floats
) -> None:
    stop = start + len(losses)
    weight = weight[start:stop]
    _multiply(losses, weight)
    sums[0] = _absolute_sum(weight) if len(weight) else len(losses)
    sums[1] = _absolute_sum(losses)
    for output in range(len(gradients)):
        for position, part in enumerate((gradients[output], hessians[output])):
            _multiply(part[start:stop], weight)
            sums[2 + 2 * output + position] = _absolute_sum(part[start:stop])


@kernel
def _multiply(numbers: Floats, factors: Floats) -> None:
    for i in range(len(factors)):
        numbers[i] *= factors[i]


@kernel
def _absolute_sum(numbers: Floats) -> float:
    """In four strands, so that one addition need not wait for the last."""
    a = b = c = d = 0.0
    for i in range(len(numbers) // 4):
        a, b = a + abs(numbers[4 * i]), b + abs(numbers[4 * i + 1])
        c, d = c + abs(numbers[4 * i + 2]), d + abs(numbers[4 * i + 3])
    for x in numbers[len(numbers) // 4 * 4 :]:
        a += abs(x)
    return (a + b) + (c + d)
