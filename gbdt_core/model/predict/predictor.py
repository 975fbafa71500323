"""Choose between walk and replay, allocate the answer, and share the rows among threads."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.matrix import FlatMatrix, flatten
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.features import Features
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.predict.replay import MAX_LEAVES, Lanes, block_buffers, plan_lanes, replay
from gbdt_core.model.predict.walk import ABREAST, plan_paths, walk

MIN_REPLAY_ROWS = 32
_ROWS_PER_THREAD = 4096
_CHUNK_CELLS = 1 << 17  # inputs are computed this many at a time, so that they stay in the cache
_NO_PARTS = np.empty((0, 0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class Predictor:
    """Scores encoded rows [row, column]. It may be called from several threads at once."""

    def __init__(self, forest: Forest) -> None:
        self._n_columns = max((max(t.sources) + 1 for t in forest.features.transforms), default=0)
        self._forest = forest = (
            forest if forest.features.is_identity else forest.without_unused_inputs()
        )
        self._paths = plan_paths(forest)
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
        features, raw = self._forest.features, np.zeros((n_rows, self._n_outputs))
        if n_rows < MIN_REPLAY_ROWS:
            self._walk(flatten(features.transform(values)), n_trees, raw, parts, leaves)
            return raw
        score = self._replay if self._can_replay else self._walk

        def score_columns(start: int, stop: int) -> None:
            cells, row_step, column_step = flatten(values)
            inputs = cells[start * row_step :], row_step, column_step
            score(inputs, n_trees, raw[start:stop], parts[start:stop], leaves[start:stop])

        def score_transformed(start: int, stop: int) -> None:
            step = (1 + _CHUNK_CELLS // (len(features) + 1) // 1024) * 1024
            for first in range(start, stop, step):
                rows = slice(first, min(first + step, stop))
                inputs = flatten(features.transform(values[rows]))
                score(inputs, n_trees, raw[rows], parts[rows], leaves[rows])

        is_dense = values.flags.c_contiguous or values.flags.f_contiguous
        work = score_columns if features.is_identity and is_dense else score_transformed
        run_in_chunks(work, n_rows, n_threads, _ROWS_PER_THREAD)
        return raw

    def _walk(self, inputs: FlatMatrix, n_trees: int, *answers: NDArray[Any]) -> None:
        scratch = np.zeros(ABREAST + 1 + len(self._paths.n_levels))
        walk(*self._paths, *inputs, n_trees, scratch, *answers)

    def _replay(self, inputs: FlatMatrix, n_trees: int, *answers: NDArray[Any]) -> None:
        buffers = block_buffers(self._lanes, self._n_outputs)
        replay(self._lanes, *inputs, n_trees, *buffers, *answers)


def warm_up() -> None:
    """Compile the prediction kernels, or load them from the cache."""
    features = Features([CalendarPart(0, "hour"), LevelLookup(0, np.zeros(1))])
    features.transform(np.zeros((1, 1)))
    leaf = np.zeros(1, NODE)
    leaf["input"] = -1
    predictor = Predictor(Forest.from_trees(features, np.zeros(1), [leaf], np.zeros(0, np.uint8)))
    for n_rows in (1, MIN_REPLAY_ROWS):
        predictor.score(np.zeros((n_rows, 1)))
