"""Raw scores that are computed chunk by chunk, since rows times classes may not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Targets

CHUNK_SCORES = 2**21


@dataclass(frozen=True, eq=False)
class RawScores:
    """A model's raw scores [row, output] for a table, computed when they are asked for."""

    compute: Callable[[Ints | slice], Floats]  # gives the scores of the rows at these positions
    n_rows: int
    n_outputs: int

    @property
    def is_one_chunk(self) -> bool:
        """Whether all the scores may be held at once, as one for each row always may."""
        return self.n_outputs == 1 or self.n_rows * self.n_outputs <= CHUNK_SCORES

    @cached_property
    def whole(self) -> Floats:
        """All the scores [row, output], which are then kept."""
        return self.compute(slice(None))

    def chunks(self, targets: Targets) -> Iterator[tuple[Targets, Floats]]:
        """Yield the targets and the scores [row, output] of each chunk of rows, in order."""
        if self.is_one_chunk:
            yield targets, self.whole
            return
        step = max(1, CHUNK_SCORES // self.n_outputs)
        for start in range(0, self.n_rows, step):
            rows = np.arange(start, min(start + step, self.n_rows))
            yield targets.take(rows), self.compute(rows)

    def take(self, rows: Ints) -> "RawScores":
        """Return the scores of the rows at these positions."""
        compute = self.whole.__getitem__ if self.is_one_chunk else self.compute
        return RawScores(lambda part: compute(rows[part]), len(rows), self.n_outputs)
