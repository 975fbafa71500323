"""Choose between walk and replay, allocate the answer, and share the rows among threads."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.matrix import flatten
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.inputs import Input
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.predict.replay import MAX_LEAVES, Lanes, block_buffers, plan_lanes, replay
from gbdt_core.model.predict.walk import ABREAST, plan_paths, walk

MIN_REPLAY_ROWS = 32
_ROWS_PER_THREAD = 4096
_NO_PARTS = np.empty((0, 0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class Predictor:
    """Scores encoded rows [row, column]. It may be called from several threads at once."""

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self._paths = plan_paths(forest)
        self._n_columns = max((item.source + 1 for item in forest.inputs), default=0)
        self._n_outputs, self._n_rounds = forest.n_outputs, forest.n_rounds
        self._can_replay = bool((np.diff(forest.tree_starts) < 2 * MAX_LEAVES).all())

    @cached_property
    def _lanes(self) -> Lanes:
        return plan_lanes(self._forest)

    def score(
        self,
        values: Floats,
        n_rounds: int | None = None,
        contributions: bool = False,
        n_threads: int = 1,
        offset: Floats | None = None,
    ) -> tuple[Floats, Floats | None]:
        """Raw scores [row, output], and if asked for each tree's part [row, output, round]."""
        n_rounds = self._n_rounds if n_rounds is None else min(n_rounds, self._n_rounds)
        parts = np.empty((len(values), self._n_outputs, n_rounds)) if contributions else _NO_PARTS
        raw = self._run(values, n_rounds * self._n_outputs, parts, _NO_LEAVES, n_threads)
        raw += self._forest.base
        if offset is not None:
            raw += offset[:, None]
        return raw, parts if contributions else None

    def leaves(self, values: Floats) -> NDArray[np.int32]:
        """The leaf [row, tree] that each row ends in, counted from its tree's root."""
        leaves = np.empty((len(values), self._forest.n_trees), np.int32)
        self._run(values, self._forest.n_trees, _NO_PARTS, leaves, n_threads=1)
        return leaves

    def _run(
        self, values: Floats, n_trees: int, parts: Floats, leaves: NDArray[np.int32], n_threads: int
    ) -> Floats:
        n_rows, n_columns = values.shape
        if n_columns < self._n_columns:
            raise ValueError(f"The forest reads {self._n_columns} columns, not {n_columns}.")
        cells, raw = flatten(values), np.zeros((n_rows, self._n_outputs))

        def score_rows(start: int, stop: int) -> None:
            if n_rows >= MIN_REPLAY_ROWS and self._can_replay:
                buffers = block_buffers(self._lanes, self._n_outputs)
                replay(self._lanes, *cells, start, stop, n_trees, *buffers, raw, parts, leaves)
            else:
                scratch = np.zeros(ABREAST + 1 + len(self._forest.inputs))
                walk(*self._paths, *cells, start, stop, n_trees, scratch, raw, parts, leaves)

        if n_threads == 1 or n_rows < 2 * _ROWS_PER_THREAD:
            score_rows(0, n_rows)
        else:
            with ThreadPool(n_threads) as pool:
                pool.run_in_chunks(score_rows, n_rows, _ROWS_PER_THREAD)
        return raw


def warm_up() -> None:
    """Compile the prediction kernels, or load them from the cache."""
    leaf = np.zeros(1, NODE)
    leaf["input"] = -1
    predictor = Predictor(Forest.from_trees([Input(0)], np.zeros(1), [leaf], np.zeros(0, np.uint8)))
    for n_rows in (1, MIN_REPLAY_ROWS):
        predictor.score(np.zeros((n_rows, 1)))
